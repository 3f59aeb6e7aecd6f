"""Where georeferenced pixels lie on the Earth, and on another scene's grid."""

import numpy as np

from elnas.runtime.model.card import Footprint
from elnas.scene.base import Grid

WHOLE_EARTH = (-180.0, -90.0, 180.0, 90.0)


def footprint(grid: Grid, mask: np.ndarray, radius: int) -> Footprint | None:
    """Return the box in degrees that holds the windows around `mask`, or None without a place."""
    if not (grid.crs and grid.transform and mask.any()):
        return None
    from rasterio.crs import CRS

    rows = np.flatnonzero(mask.any(1))
    cols = np.flatnonzero(mask.any(0))
    margin = radius + 0.49  # just inside the outer pixels, so that boxes that abut do not meet
    outline = box_outline(rows[0] - margin, cols[0] - margin, rows[-1] + margin, cols[-1] + margin)
    longitudes, latitudes = _to_crs(outline, grid, CRS.from_string("OGC:CRS84"))
    if not np.isfinite([longitudes, latitudes]).all():
        return WHOLE_EARTH
    return longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max()


def boxes_meet(first: Footprint | None, second: Footprint | None) -> bool:
    """Return whether two footprints share ground."""
    if first is None or second is None:
        return False
    return all(first[low] < second[low + 2] and second[low] < first[low + 2] for low in (0, 1))


def box_outline(top: float, left: float, bottom: float, right: float) -> np.ndarray:
    """Return enough rows and columns of a box to follow its edges into another CRS."""
    rows, cols = np.meshgrid(np.linspace(top, bottom, 5), np.linspace(left, right, 5))
    return np.column_stack([rows.ravel(), cols.ravel()])


def reproject(places: np.ndarray, grid: Grid, other: Grid) -> np.ndarray:
    """Return where the centres of these pixels of `grid` lie on `other`, as fractional pixels."""
    assert other.transform is not None
    cols, rows = ~other.transform * _to_crs(places, grid, other.crs)
    return np.column_stack([rows, cols]) - 0.5


def _to_crs(places: np.ndarray, grid: Grid, crs: object) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of the pixels' centres in `crs`, or NaN where it cannot hold them."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    assert grid.transform is not None
    x, y = grid.transform * (places[:, 1] + 0.5, places[:, 0] + 0.5)
    try:
        if grid.crs != crs:
            x, y = transform(grid.crs, crs, x, y)
    except CPLE_BaseError:
        return np.full(len(places), np.nan), np.full(len(places), np.nan)
    return np.asarray(x), np.asarray(y)
