"""Writes rasters strip by strip, in the format that the suffix names."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.formats.writers.write_envi import ENVI_SUFFIXES, envi_files

RADIUS_KEY = "elnas_radius"  # tags of a map
SPLIT_KEY = "elnas_trained_on"

# What GDAL, QGIS, ArcGIS and ENVI append to a raster's name for its overviews, statistics, mask
# and attribute table. They would apply these to any new file of that name.
SIDECARS = (".ovr", ".ovr.aux.xml", ".aux.xml", ".aux", ".msk", ".msk.ovr", ".vat.dbf", ".enp")


# The writer for each suffix, as `module:function`. It is imported on use, since GDAL loads slowly.
SUFFIXES = {
    **dict.fromkeys((".tif", ".tiff"), "write_gdal:create_geotiff"),
    **dict.fromkeys(ENVI_SUFFIXES, "write_envi:create_envi"),
    ".mat": "write_arrays:create_mat",
    ".npy": "write_arrays:create_npy",
    ".png": "write_gdal:create_png",
}


def output_files(path: Path) -> list[Path]:
    """Return the files that hold a raster of this name, the pixels first."""
    if path.suffix.lower() not in SUFFIXES:
        raise ElnasError(f"{path}: the suffix names the format, one of {', '.join(SUFFIXES)}.")
    return envi_files(path) if path.suffix.lower() in ENVI_SUFFIXES else [path]


def sidecar_files(path: Path) -> list[Path]:
    """Return the paths of the sidecar files that GIS programs may create for this raster."""
    return [path.with_name(path.name + suffix) for suffix in SIDECARS]


@contextmanager
def create_raster(path: Path, raster: Raster, files: FileSet | None = None) -> Iterator[Append]:
    """Yield a function that appends rows. An old raster is replaced, with its sidecar files.

    The raster is committed along with `files`, or by default when the block succeeds.
    """
    sidecars = sidecar_files(output_files(path)[0])
    create = pkgutil.resolve_name(f"{__package__}.{SUFFIXES[path.suffix.lower()]}")
    with nullcontext(files) if files else FileSet() as file_set:
        file_set.remove(sidecars)
        with create(path, raster, file_set) as append:
            yield append


def write_raster(
    path: Path, raster: Raster, values: np.ndarray, files: FileSet | None = None
) -> None:
    """Write `[rows, cols]` values at once; see `create_raster`."""
    with create_raster(path, raster, files) as append:
        append(values.astype(raster.dtype))
