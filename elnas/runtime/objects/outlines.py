"""The outlines of objects along their pixels' edges, as GeoJSON geometries."""

from typing import Any

import numpy as np

from elnas.runtime.objects.finder import Objects
from elnas.scene.georeferencing import gdal

SHARED_ROWS = 512  # objects up to this high are traced on one canvas, and taller ones alone


def outlines(objects: Objects, transform: Any, connectivity: int) -> list[dict[str, Any]]:
    """Return each object's Polygon, or with a connectivity of 8 its MultiPolygon.

    The objects must have their runs. `transform` maps a column and row to output coordinates.
    Pixels that share only a corner go in different polygons, which keeps the geometry valid.
    """
    is_tall = objects.boxes[:, 2] - objects.boxes[:, 0] > SHARED_ROWS
    groups = [np.flatnonzero(~is_tall), *np.flatnonzero(is_tall)[:, None]]
    polygons: list[list[Any]] = [[] for _ in range(len(objects))]
    for group in filter(len, groups):
        for index, rings in _traced(objects.take(group), transform):
            polygons[group[index]].append(rings)
    if connectivity == 4:
        return [{"type": "Polygon", "coordinates": rings} for (rings,) in polygons]
    return [{"type": "MultiPolygon", "coordinates": parts} for parts in polygons]


def _traced(objects: Objects, transform: Any) -> list[tuple[int, Any]]:
    """Return the object index and the coordinates of each polygon."""
    from rasterio import Affine, features

    top, left = objects.boxes[:, :2].min(0)
    bottom, right = objects.boxes[:, 2:].max(0)
    owners, rows, lefts, rights = objects.runs
    kind = np.dtype(np.uint8 if len(objects) < 256 else np.int32)
    steps = np.zeros((bottom - top, right - left + 1), kind)
    steps[rows - top, lefts - left] = owners + 1
    steps[rows - top, rights - left] -= (owners + 1).astype(kind)
    canvas = np.cumsum(steps, axis=1, dtype=kind, out=steps)
    corner = transform * Affine.translation(left, top)
    with gdal():
        return [
            (int(value) - 1, shape["coordinates"])
            for shape, value in features.shapes(canvas, canvas > 0, 4, corner)
        ]
