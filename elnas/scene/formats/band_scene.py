"""One scene from a file for each band, on the grid of the finest."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import wavelengths_in_names
from elnas.scene.base import Grid, Scene, spectral_fields
from elnas.scene.formats.band_files import unexplained
from elnas.scene.formats.band_products import with_product_units
from elnas.scene.formats.stacks import StackedScene

MAX_SHIFT_PIXELS = 2  # of the coarser band; cropping moves each band's edges to its own pixels
MAX_SHIFT_SHARE = 0.05  # of the scene's size; bands that were mosaicked apart differ a little
EDGE = 1e-6  # pixels; a centre on the edge between two pixels belongs to the second


class _Upsampled(Scene):
    """A band on a finer grid with parallel axes, by nearest neighbour. NaN lies outside it."""

    def __init__(self, band: Scene, grid: Grid) -> None:
        self._band = band
        self.owned = [band]
        self.meta = replace(band.meta, grid=grid)
        step_y, step_x, top, left = _placement(band.grid, grid)
        self._rows = np.floor(top + step_y * (np.arange(grid.rows) + 0.5) + EDGE).astype(int)
        self._cols = np.floor(left + step_x * (np.arange(grid.cols) + 0.5) + EDGE).astype(int)

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        down = self._rows[rows].clip(0, self._band.grid.rows - 1)
        across = self._cols[cols].clip(0, self._band.grid.cols - 1)
        window = self._band.read(slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1))
        values = window.take(across - across[0], 1).take(down - down[0], 0)
        is_inside = np.outer(down == self._rows[rows], across == self._cols[cols])
        if is_inside.all():
            return values
        return np.where(is_inside[:, :, None], values, np.float32("nan"))


def join_bands(folder: Path, bands: Mapping[str, Scene]) -> Scene:
    """Return open files of one band each, by band name, as one scene that owns them."""
    finest = max(bands.values(), key=lambda band: band.grid.rows * band.grid.cols)
    for band in bands.values():
        if band.meta.bands != 1:
            raise ElnasError(
                f"{band.path} has {band.meta.bands} bands, and the other files of {folder} have "
                "one each. Move it away."
            )
        if not covers_same_area(band.grid, finest.grid):
            raise ElnasError(
                f"{band.path.name} ({_described(band.grid)}) does not cover the same area as "
                f"{finest.path.name} ({_described(finest.grid)}), so they are not bands of one "
                f"scene. Move one out of {folder}, or put both on one grid with gdalwarp."
            )
    parts = [
        band if band.grid == finest.grid else _Upsampled(band, finest.grid)
        for band in bands.values()
    ]
    names = [f"band_{name}" if name.isdecimal() else name for name in bands]
    scene = StackedScene(parts, names)
    scene.block = finest.block
    files = (folder, *(file for band in bands.values() for file in band.meta.files))
    meta = replace(scene.meta, files=files, names={}, colors={})
    if meta.wavelengths is None:
        centres = [float(found[1]) for name in names if (found := re.match(r"([\d.]+).?nm", name))]
        meta = replace(meta, **(spectral_fields(centres, (), "nm") or wavelengths_in_names(names)))
    if others := unexplained(folder, (band.path for band in bands.values())):
        listing = ", ".join(path.name for path in others[:5])
        note = f"{len(others)} of its rasters are not named like the bands, and not read: {listing}"
        meta = replace(meta, notes=(*meta.notes, note))
    scene.meta = with_product_units(meta)
    return scene


def covers_same_area(band: Grid, finest: Grid) -> bool:
    """Return whether two grids have about one extent. Bare ones must differ by a whole factor."""
    if band.transform is None or finest.transform is None:
        factor = round(finest.rows / band.rows)
        has_same_shape = (factor * band.rows, factor * band.cols) == finest.shape
        return has_same_shape and band.transform == finest.transform
    shift = ~band.transform * finest.transform
    if band.crs != finest.crs or max(abs(shift.b), abs(shift.d)) > EDGE:
        return False
    corners = np.array([shift * (0, 0), shift * (finest.cols, finest.rows)])
    size = np.array([band.cols, band.rows])
    limit = np.clip(MAX_SHIFT_SHARE * size, MAX_SHIFT_PIXELS, None)
    return bool((np.abs(corners - [(0, 0), size]) < np.minimum(limit, size)).all())


def _placement(band: Grid, finest: Grid) -> tuple[float, float, float, float]:
    """Return the height and width of a fine pixel and the fine grid's corner, in band pixels."""
    if band.transform is None:
        return band.rows / finest.rows, band.cols / finest.cols, 0, 0
    shift = ~band.transform * finest.transform
    return shift.e, shift.a, shift.f, shift.c


def _described(grid: Grid) -> str:
    size = f"{grid.rows} x {grid.cols} pixels"
    if grid.transform is None:
        return f"{size}, not georeferenced"
    return f"{size} from {grid.transform.c:.8g}, {grid.transform.f:.8g} in {grid.crs or 'no CRS'}"
