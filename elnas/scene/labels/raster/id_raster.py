"""Reads a one-band raster of ids onto a scene's grid, a strip at a time."""

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.mosaic.alignment import aligned_corner, same_crs
from elnas.scene.mosaic.boxes import Box

UNLABELLED = -1
MAX_ID = 2**31 - 3  # leaves room for a map's nodata and "unknown"
CHANNELS = np.array([1 << 16, 1 << 8, 1], np.int32)


class NotAlignedError(ElnasError):
    """A raster is not aligned with the target grid."""


class NoOverlapError(ElnasError):
    """A georeferenced raster lies wholly outside the target grid."""

    @classmethod
    def of(cls, raster: Scene) -> "NoOverlapError":
        """Return the error for this raster."""
        return cls(
            f"{raster.path} does not overlap the scene. Check that it belongs to this scene, and "
            "that both have the right CRS."
        )


class PackedColors(Scene):
    """An RGB picture as one band of 0xRRGGBB. What is transparent is `UNLABELLED`."""

    def __init__(self, picture: Scene) -> None:
        self._picture = picture
        self.owned = [picture]
        self.meta = Metadata(picture.grid, 1, np.dtype(np.int32), picture.meta.files)

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        values = self._picture.read(rows, cols)
        packed = np.nan_to_num(values[:, :, :3]).astype(np.int32) @ CHANNELS
        packed[np.isnan(values[:, :, 0]) | (values[:, :, 3:] == 0).any(2)] = UNLABELLED
        return packed[:, :, None]


class IdRaster:
    """An open raster of whole numbers. `raster[rows]` gives int32 ids on the grid.

    Nodata, NaN, negative values and what lies outside the raster are `UNLABELLED`. If both the
    raster and the grid are georeferenced, their extents may differ. With `keep_zero`, 0 is a value
    even if it is the file's nodata.
    """

    def __init__(self, raster: Scene, grid: Grid, keep_zero: bool = False) -> None:
        self.meta = raster.meta
        self.shape = grid.shape
        self._raster = raster
        self._corner = _corner_on(raster, grid)
        self._nodata = None if keep_zero and raster.meta.nodata == 0 else raster.meta.nodata

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.read(rows, slice(0, self.shape[1]))

    def read(self, rows: slice, cols: slice) -> np.ndarray:
        """Return the ids in a window of the grid."""
        ids = np.full((rows.stop - rows.start, cols.stop - cols.start), UNLABELLED, np.int32)
        top = self._corner[0] + rows.start
        left = self._corner[1] + cols.start
        down = slice(max(top, 0), min(top + ids.shape[0], self.meta.grid.rows))
        across = slice(max(left, 0), min(left + ids.shape[1], self.meta.grid.cols))
        if down.start < down.stop and across.start < across.stop:
            values = self._raster.read(down, across)[:, :, 0]
            place = ids[
                down.start - top : down.stop - top, across.start - left : across.stop - left
            ]
            np.copyto(place, values, casting="unsafe", where=self._holds_id(values))
        return ids

    def _holds_id(self, values: np.ndarray) -> np.ndarray:
        holds_id = (values >= 0) & np.isfinite(values)
        if self._nodata is not None:
            holds_id &= values != self._nodata
        if values.dtype.kind == "f" or values.dtype.itemsize >= 4:
            kept = values[holds_id].astype(np.float64)
            if len(wrong := kept[(kept != np.floor(kept)) | (kept > MAX_ID)]):
                raise ElnasError(
                    f"{self._raster.path} holds the value {wrong[0]}; ids are whole numbers below "
                    "2^31."
                )
        return holds_id


def _corner_on(raster: Scene, grid: Grid) -> tuple[int, int]:
    """Return the raster's row and column at the grid's first pixel."""
    own = raster.grid
    advice = "Resample it to that grid, with gdalwarp -r near or QGIS's Align Rasters."
    if own.transform is None or grid.transform is None:
        if own.shape == grid.shape:
            return 0, 0
        reason = "they are not both georeferenced"
        if own.shape == grid.shape[::-1]:
            advice = "Its rows and columns may be swapped: transpose it."
        else:
            advice = "Make it again on the scene as it is, or georeference both."
    elif corner := aligned_corner(grid, own):
        if not (Box.at(corner, grid.shape) & Box.at((0, 0), own.shape)).pixels:
            raise NoOverlapError.of(raster)
        return corner
    elif own.crs and grid.crs and not same_crs(own, grid):
        reason = f"its CRS is {own.crs}, not {grid.crs}"
    else:
        reason = "their pixels are not aligned"
    raise NotAlignedError(
        f"{raster.path} has the shape {own.shape} and should lie on a grid of {grid.shape}, but "
        f"{reason}. {advice}"
    )
