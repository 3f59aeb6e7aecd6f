"""The pixels that a brush, a polygon or the wand selects. Points are (column, row) pairs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rasterio.features import rasterize

Point = tuple[float, float]

WAND_DISTANCES = (0.03, 3.0)  # RMS between features, at the lowest and the highest tolerance


class Selection(NamedTuple):
    """A mask over the window of a scene whose first pixel is at (top, left)."""

    top: int
    left: int
    mask: np.ndarray


def brush(points: Sequence[Point], size: int, shape: tuple[int, int]) -> Selection:
    """Select what a round brush of this diameter covers along a path.

    The points are snapped to the pixel grid, so that a click gives the same shape anywhere.
    """
    path = np.floor(points) + 0.5 if size % 2 else np.round(points)
    radius = size / 2
    rows, cols = _bounds(path, radius, shape)
    mask = np.zeros((len(rows), len(cols)), bool)
    for start, end in pairwise([path[0], *path]):
        down, across = _bounds(np.array([start, end]), radius, shape)
        if not (down and across):
            continue
        x = np.array(across) + 0.5 - start[0]
        y = np.array(down)[:, None] + 0.5 - start[1]
        dx, dy = end - start
        along = np.clip((x * dx + y * dy) / (dx**2 + dy**2 or 1), 0, 1)
        covered = np.hypot(x - along * dx, y - along * dy) <= radius
        mask[down.start - rows.start :, across.start - cols.start :][: len(y), : len(x)] |= covered
    return Selection(rows.start, cols.start, mask)


def polygon(points: Sequence[Point], shape: tuple[int, int]) -> Selection:
    """Select the pixels whose centres lie inside a polygon."""
    rows, cols = _bounds(np.array(points), 0, shape)
    mask = np.zeros((len(rows), len(cols)), np.uint8)
    if mask.size:
        ring = (np.array([*points, points[0]]) - (cols.start, rows.start)).tolist()
        rasterize([{"type": "Polygon", "coordinates": [ring]}], out=mask)
    return Selection(rows.start, cols.start, mask > 0)


def similar(
    features: np.ndarray, valid: np.ndarray, seed: tuple[int, int], tolerance: int, connected: bool
) -> np.ndarray:
    """Return the mask of the pixels whose features are close to those of the seed pixel.

    Args:
        features: `[features, rows, cols]`.
        valid: The pixels that have data.
        seed: Its row and column in these arrays.
        tolerance: From 0 to 100, on a logarithmic scale between `WAND_DISTANCES`.
        connected: Keep only the pixels that are joined to the seed.
    """
    from scipy import ndimage

    lowest, highest = WAND_DISTANCES
    limit = lowest * (highest / lowest) ** (tolerance / 100)
    squares = sum((plane - plane[seed]) ** 2 for plane in features)
    mask = valid & valid[seed] & (squares <= len(features) * limit**2)
    if not connected:
        return mask
    regions, _ = ndimage.label(mask)
    return mask & (regions == regions[seed])


def _bounds(points: np.ndarray, margin: float, shape: tuple[int, int]) -> tuple[range, range]:
    """Return the scene's rows and columns within a margin of the points' bounding box."""
    first = np.clip(np.floor(points.min(0) - margin)[::-1], 0, shape).astype(int)
    last = np.clip(np.ceil(points.max(0) + margin)[::-1], 0, shape).astype(int)
    return range(first[0], last[0]), range(first[1], last[1])
