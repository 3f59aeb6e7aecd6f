"""The GDAL environment and coordinate transforms. rasterio loads slowly, so only on use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from elnas.scene.base import Grid

DEGREES = "OGC:CRS84"  # longitude, then latitude
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 48 << 20,  # the default is 5% of the machine's memory
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # this path does not report a truncated file
}


@contextmanager
def gdal() -> Iterator[None]:
    """Run GDAL with `GDAL_OPTIONS`, and without the warning about missing georeferencing."""
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(**GDAL_OPTIONS):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield


def earth_crs(crs: Any) -> Any:
    """Return the CRS if it is projected or geographic, and None if it is local or missing."""
    return crs if crs and (crs.is_projected or crs.is_geographic) else None


def to_crs(grid: Grid, rows: Any, cols: Any, crs: Any) -> np.ndarray:
    """Return `[2, n]` x and y in `crs` of fractional pixel positions, with NaN where that fails."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    assert grid.transform is not None
    rows, cols = map(np.ravel, (rows, cols))
    points = np.array(grid.transform * (cols, rows))
    if grid.crs == crs:
        return points
    try:
        with gdal():
            points = np.array(transform(grid.crs, crs, *points))
    except CPLE_BaseError:
        return np.full(points.shape, np.nan)
    return np.where(np.isfinite(points), points, np.nan)


def pixel_area(grid: Grid, row: float) -> float:
    """Return the area in m² of the middle pixel of this row, or 0 without a CRS.

    It is measured in an equal-area projection, since Web Mercator and others inflate areas.
    """
    if grid.crs is None or grid.transform is None:
        return 0.0
    x, y = to_crs(grid, np.add(row, [0, 0, 1]), np.add(grid.cols / 2, [0, 1, 0]), "EPSG:6933")
    area = abs((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0]))
    return float(area) if np.isfinite(area) else 0.0
