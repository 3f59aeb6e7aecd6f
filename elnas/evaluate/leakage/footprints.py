"""Projects pixels to longitude and latitude, and onto another scene's grid."""

from typing import Any

import numpy as np

from elnas.runtime.model.card import Footprint
from elnas.scene.base import Grid
from elnas.scene.georeferencing import DEGREES, to_crs

WHOLE_EARTH = (-180.0, -90.0, 180.0, 90.0)


def footprint(grid: Grid, mask: np.ndarray, radius: int) -> Footprint | None:
    """Return the bounding box in degrees of the windows around `mask`, or None without a CRS."""
    if not (grid.crs and grid.transform and mask.any()):
        return None
    rows = np.flatnonzero(mask.any(1))
    cols = np.flatnonzero(mask.any(0))
    margin = radius + 0.49  # just inside the outer pixels, so that boxes that abut do not meet
    outline = box_outline(rows[0] - margin, cols[0] - margin, rows[-1] + margin, cols[-1] + margin)
    longitudes, latitudes = to_crs(grid, outline[:, 0] + 0.5, outline[:, 1] + 0.5, DEGREES)
    if not np.isfinite([longitudes, latitudes]).all():
        return WHOLE_EARTH
    return longitudes.min(), latitudes.min(), longitudes.max(), latitudes.max()


def intersects(boxes: Footprint | np.ndarray, box: Footprint | np.ndarray) -> Any:
    """Return whether `box` intersects each of the `[..., 4]` footprints."""
    boxes = np.asarray(boxes)
    return ((boxes[..., :2] < box[2:]) & (boxes[..., 2:] > box[:2])).all(-1)


def box_outline(top: float, left: float, bottom: float, right: float) -> np.ndarray:
    """Return a lattice of points over a box, dense enough to reproject its outline."""
    rows, cols = np.meshgrid(np.linspace(top, bottom, 5), np.linspace(left, right, 5))
    return np.column_stack([rows.ravel(), cols.ravel()])


def reproject(places: np.ndarray, grid: Grid, other: Grid) -> np.ndarray:
    """Return where the centres of these pixels of `grid` lie on `other`, as fractional pixels."""
    assert other.transform is not None
    cols, rows = ~other.transform * tuple(
        to_crs(grid, places[:, 0] + 0.5, places[:, 1] + 0.5, other.crs)
    )
    return np.column_stack([rows, cols]) - 0.5
