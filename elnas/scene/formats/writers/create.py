"""Writes rasters strip by strip, in the format that the suffix names."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.formats.writers.write_envi import ENVI_SUFFIXES, envi_files

RADIUS_KEY = "elnas_radius"  # notes that a map carries
SPLIT_KEY = "elnas_trained_on"

# What GDAL, QGIS, ArcGIS and ENVI append to a raster's name for its overviews, statistics, mask
# and attribute table. They would apply these to any new file of that name.
SIDECARS = (".ovr", ".ovr.aux.xml", ".aux.xml", ".aux", ".msk", ".msk.ovr", ".vat.dbf", ".enp")


class MapFormat(NamedTuple):
    """A format that maps are written in."""

    suffixes: tuple[str, ...]
    writer: str  # `module:function` in this package, imported on first use since GDAL loads slowly
    files: Callable[[Path], list[Path]] = lambda path: [path]


MAP_FORMATS = (
    MapFormat((".tif", ".tiff"), "write_gdal:create_geotiff"),
    MapFormat(ENVI_SUFFIXES, "write_envi:create_envi", envi_files),
    MapFormat((".mat",), "write_arrays:create_mat"),
    MapFormat((".npy",), "write_arrays:create_npy"),
    MapFormat((".png",), "write_gdal:create_png"),
)
SUFFIXES = {suffix: entry for entry in MAP_FORMATS for suffix in entry.suffixes}


def output_files(path: Path) -> list[Path]:
    """Return the files that hold a raster of this name, the pixels first."""
    return _format_of(path).files(path)


def sidecar_files(path: Path) -> list[Path]:
    """Return the names under which GIS programs keep what they derive from this raster."""
    return [path.with_name(path.name + suffix) for suffix in SIDECARS]


@contextmanager
def create_raster(path: Path, raster: Raster, files: FileSet | None = None) -> Iterator[Append]:
    """Yield a function that appends rows. An old raster goes, with its overviews and statistics.

    Args:
        path: The raster's name. Its suffix names the format.
        raster: Its grid, legend and notes.
        files: The set with which it gets its name. By default it does when the block succeeds.
    """
    create = pkgutil.resolve_name(f"{__package__}.{_format_of(path).writer}")
    with nullcontext(files) if files else FileSet() as file_set:
        file_set.remove(sidecar_files(output_files(path)[0]))
        with create(path, raster, file_set) as append:
            yield append


def write_raster(
    path: Path, raster: Raster, values: np.ndarray, files: FileSet | None = None
) -> None:
    """Write `[rows, cols]` values at once; see `create_raster`."""
    with create_raster(path, raster, files) as append:
        append(values.astype(raster.dtype))


def _format_of(path: Path) -> MapFormat:
    if path.suffix.lower() not in SUFFIXES:
        raise ElnasError(f"{path}: the suffix names the format, one of {', '.join(SUFFIXES)}.")
    return SUFFIXES[path.suffix.lower()]
