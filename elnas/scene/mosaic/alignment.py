"""Whether two georeferenced grids share their pixels."""

import numpy as np

from elnas.scene.base import Grid
from elnas.scene.georeferencing import to_crs

MAX_DRIFT = 0.1  # pixels, between two grids that count as aligned


def aligned_corner(grid: Grid, other: Grid) -> tuple[int, int] | None:
    """Return the row and column of `other` at the grid's first pixel, if their pixels coincide."""
    assert grid.transform is not None and other.transform is not None
    if grid.crs and other.crs and not same_crs(other, grid):
        return None
    shift = ~other.transform * grid.transform
    top, left = round(shift.f), round(shift.c)
    for col, row in ((0, 0), (grid.cols, 0), (0, grid.rows), (grid.cols, grid.rows)):
        there_col, there_row = shift * (col, row)
        if max(abs(there_col - col - left), abs(there_row - row - top)) >= MAX_DRIFT:
            return None
    return top, left


def same_crs(first: Grid, second: Grid) -> bool:
    """Compare two CRSs by where they put a corner; ENVI and GeoTIFF spell one CRS differently."""
    if first.crs == second.crs or first.transform is None:
        return True
    x, y = to_crs(first, 0, 0, second.crs)[:, 0]
    return bool(np.abs(~first.transform * (x, y)).max() < MAX_DRIFT)
