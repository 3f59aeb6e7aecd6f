"""Lays georeferenced scenes out on one grid, and reads their rasters by windows of that grid."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio import Affine

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.georeferencing import pixel_area, to_crs
from elnas.scene.mosaic.alignment import aligned_corner
from elnas.scene.mosaic.boxes import Box

OUTLINE_POINTS = 21  # along each side of a scene that is reprojected
MAX_DISTORTION = 0.05  # of a pixel's area

ReadWindow = Callable[[slice, slice], np.ndarray]


class Piece(NamedTuple):
    """What one scene has of a window of the mosaic.

    Attributes:
        scene: The scene's path.
        target: Where the piece lies in the window.
        source: The scene's own pixels that it takes.
        picks: If it is resampled, each target pixel's row and column in `source`.
        mask: The target pixels that the piece fills.
    """

    scene: Path
    target: Box
    source: Box
    picks: tuple[np.ndarray, np.ndarray] | None
    mask: np.ndarray

    def values(self, read: ReadWindow) -> np.ndarray:
        """Return a raster of the scene at the target's pixels."""
        values = read(*self.source.slices)
        return values if self.picks is None else values[self.picks]

    def within(self, part: Box) -> "Piece | None":
        """Return the piece for a part of its window, or None if it fills nothing there."""
        shared = self.target & part
        own = shared.relative_to(self.target)
        if not (shared.pixels and self.mask[own.slices].any()):
            return None
        target = shared.relative_to(part)
        mask = self.mask[own.slices]
        if self.picks is None:
            corner = self.source.top + own.top, self.source.left + own.left
            return Piece(self.scene, target, Box.at(corner, own.shape), None, mask)
        rows = self.picks[0][own.slices] + self.source.top
        cols = self.picks[1][own.slices] + self.source.left
        return _resampled(self.scene, target, rows, cols, mask)

    def paste(self, values: np.ndarray, window: np.ndarray) -> None:
        """Copy `[rows, cols, bands]` values of the target into the window, under the mask."""
        np.copyto(window[self.target.slices], values, where=self.mask[:, :, None])


class Layout:
    """A grid that holds every scene, with the first one's CRS and the finest pixels in that CRS.

    Attributes:
        grid: The mosaic's grid.
        resampled: The scenes that are not aligned with it, and are taken by nearest neighbour.
    """

    def __init__(self, grids: Mapping[Path, Grid]) -> None:
        self._grids = grids
        self._paths = list(grids)
        crs = grids[self._paths[0]].crs
        lattice = min((grid for grid in grids.values() if grid.crs == crs), key=_pixel_size)
        corners = {path: aligned_corner(grid, lattice) for path, grid in grids.items()}
        self.resampled = {path for path, corner in corners.items() if corner is None}
        boxes = [
            Box.at(corner, grids[path].shape) if corner else _box_on(lattice, grids[path], path)
            for path, corner in corners.items()
        ]
        whole = Box.around(boxes)
        self._boxes = [box.relative_to(whole) for box in boxes]
        self._sides = np.array(self._boxes)
        transform = lattice.transform * Affine.translation(whole.left, whole.top)
        self.grid = Grid(*whole.shape, lattice.crs, transform)

    def covered_blocks(self, side: int) -> list[Box]:
        """Return the squares of this side in which any scene lies, row by row."""
        corners: set[tuple[int, int]] = set()
        for top, left, bottom, right in self._boxes:
            rows = range(top - top % side, bottom, side)
            cols = range(left - left % side, right, side)
            corners.update(product(rows, cols))
        whole = Box.at((0, 0), self.grid.shape)
        return [Box.at(corner, (side, side)) & whole for corner in sorted(corners)]

    def pieces(self, window: Box) -> Iterator[Piece]:
        """Yield the piece of each scene that reaches into the window, in the scenes' order."""
        reaches = (self._sides[:, :2] < window[2:]) & (self._sides[:, 2:] > window[:2])
        for index in np.flatnonzero(reaches.all(1)):
            path = self._paths[index]
            shared = self._boxes[index] & window
            target = shared.relative_to(window)
            if path not in self.resampled:
                source = shared.relative_to(self._boxes[index])
                yield Piece(path, target, source, None, np.ones(target.shape, bool))
                continue
            grid = self._grids[path]
            down, across = np.mgrid[shared.slices] + 0.5
            rows, cols = np.floor(_project(down, across, self.grid, grid))
            inside = (rows >= 0) & (rows < grid.rows) & (cols >= 0) & (cols < grid.cols)
            if inside.any():
                yield _resampled(path, target, rows, cols, inside)


def _resampled(
    scene: Path, target: Box, rows: np.ndarray, cols: np.ndarray, mask: np.ndarray
) -> Piece:
    """Return the piece whose masked pixels come from these rows and columns of the scene."""
    top, left = int(rows[mask].min()), int(cols[mask].min())
    source = Box(top, left, int(rows[mask].max()) + 1, int(cols[mask].max()) + 1)
    picks = np.where(mask, rows - top, 0).astype(int), np.where(mask, cols - left, 0).astype(int)
    return Piece(scene, target, source, picks, mask)


def _pixel_size(grid: Grid) -> float:
    assert grid.transform is not None
    return float(f"{abs(grid.transform.determinant):.4g}")  # rounding errors do not make it finer


def _project(rows: np.ndarray, cols: np.ndarray, grid: Grid, other: Grid) -> np.ndarray:
    """Return the rows and columns on `other` of fractional positions on `grid`."""
    assert other.transform is not None
    other_cols, other_rows = ~other.transform * tuple(to_crs(grid, rows, cols, other.crs))
    return np.reshape([other_rows, other_cols], (2, *rows.shape))


def _is_distorted(lattice: Grid, row: float, col: float) -> bool:
    """Return whether a projection's pixels cover another area at this place than at their own."""
    assert lattice.transform is not None
    if not (lattice.crs and lattice.crs.is_projected):
        return False
    there = Grid(1, 1, lattice.crs, lattice.transform * Affine.translation(col, row))
    return not math.isclose(pixel_area(there, 0), pixel_area(lattice, 0), rel_tol=MAX_DISTORTION)


def _box_on(lattice: Grid, grid: Grid, path: Path) -> Box:
    """Return the lattice's pixels whose centres may lie in the grid."""
    steps = np.linspace(0, 1, OUTLINE_POINTS)
    down, across = np.meshgrid(steps * grid.rows, steps * grid.cols)
    rows, cols = _project(down, across, grid, lattice)
    is_lost = not np.isfinite([rows, cols]).all()
    if is_lost or (grid.crs != lattice.crs and _is_distorted(lattice, rows.mean(), cols.mean())):
        raise ElnasError(
            f"{path} lies too far from the first scene to be joined in {lattice.crs}. Make a batch "
            "of each area."
        )
    top, left = round(rows.min()), round(cols.min())
    return Box(top, left, max(round(rows.max()), top + 1), max(round(cols.max()), left + 1))
