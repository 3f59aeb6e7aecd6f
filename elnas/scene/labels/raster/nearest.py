"""Takes ids from a raster in any CRS and of any size, by nearest neighbour."""

from dataclasses import replace

import numpy as np

from elnas.progress import log
from elnas.scene.base import Grid, Scene, reading_errors
from elnas.scene.georeferencing import gdal, to_crs
from elnas.scene.labels.raster.id_raster import (
    UNLABELLED,
    IdRaster,
    NoOverlapError,
    NotAlignedError,
)

MAX_WINDOW_PIXELS = 1 << 23  # of the raster, read at once
PROBES = 17  # along each side of a window; they find its place in the raster
MARGIN = 0.01  # of the window's size, for the curvature between probes
ANY_CRS = "EPSG:3857"  # GDAL needs one, and does nothing if both sides have the same


class NearestIds:
    """Like `IdRaster`, for a georeferenced raster whose pixels are not aligned with the grid's."""

    def __init__(self, raster: Scene, grid: Grid, keep_zero: bool = False) -> None:
        self._path = raster.path
        self._ids = IdRaster(raster, raster.grid, keep_zero)
        self._own = replace(raster.grid, crs=raster.grid.crs or grid.crs or ANY_CRS)
        self._grid = replace(grid, crs=grid.crs or self._own.crs)
        if not _size(*self._window(slice(0, grid.rows), slice(0, grid.cols))):
            raise NoOverlapError.of(raster)

    def __getitem__(self, rows: slice) -> np.ndarray:
        with gdal(), reading_errors(self._path):
            return self._read(rows, slice(0, self._grid.cols))

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        from rasterio import Affine, warp

        ids = np.full((rows.stop - rows.start, cols.stop - cols.start), UNLABELLED, np.int32)
        down, across = self._window(rows, cols)
        if _size(down, across) > MAX_WINDOW_PIXELS:
            if ids.shape[0] > ids.shape[1]:
                return np.vstack([self._read(half, cols) for half in _halves(rows)])
            return np.hstack([self._read(rows, half) for half in _halves(cols)])
        if _size(down, across):
            warp.reproject(
                self._ids.read(down, across),
                ids,
                src_transform=self._own.transform * Affine.translation(across.start, down.start),
                src_crs=self._own.crs,
                dst_transform=self._grid.transform * Affine.translation(cols.start, rows.start),
                dst_crs=self._grid.crs,
                init_dest_nodata=False,
            )
        return ids

    def _window(self, rows: slice, cols: slice) -> tuple[slice, slice]:
        """Return the raster's rows and columns around the centres of these pixels of the grid."""
        assert self._own.transform is not None
        centres = [np.linspace(part.start + 0.5, part.stop - 0.5, PROBES) for part in (rows, cols)]
        down, across = np.meshgrid(*centres)
        x, y = to_crs(self._grid, down, across, self._own.crs)
        places = np.column_stack((~self._own.transform * (x, y))[::-1])
        places = places[np.isfinite(places).all(1)]
        if not len(places):
            return slice(0, 0), slice(0, 0)
        margin = 1 + MARGIN * np.ptp(places, axis=0)
        ends = np.floor([places.min(0) - margin, places.max(0) + margin + 1])
        (top, left), (bottom, right) = ends.clip(0, self._own.shape).astype(int).tolist()
        return slice(top, bottom), slice(left, right)


def ids_on(raster: Scene, grid: Grid, keep_zero: bool = False) -> IdRaster | NearestIds:
    """Return a reader of the raster's ids on the grid, which resamples them if it must."""
    try:
        return IdRaster(raster, grid, keep_zero)
    except NotAlignedError:
        if raster.grid.transform is None or grid.transform is None:
            raise
    reader = NearestIds(raster, grid, keep_zero)
    log.info(f"{raster.path} has another grid than the scene, and is taken by nearest neighbour.")
    return reader


def _size(rows: slice, cols: slice) -> int:
    return (rows.stop - rows.start) * (cols.stop - cols.start)


def _halves(part: slice) -> tuple[slice, slice]:
    middle = (part.start + part.stop) // 2
    return slice(part.start, middle), slice(middle, part.stop)
