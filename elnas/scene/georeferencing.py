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
