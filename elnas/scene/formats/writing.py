"""Writes one-band rasters strip by strip, in the format that the suffix names."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import atomic
from elnas.scene.base import Grid
from elnas.scene.labels.legend import Legend

Append = Callable[[np.ndarray], object]  # takes the next rows, `[n, cols]`

ENVI_SUFFIXES = (".img", ".dat", ".hdr")
SUFFIXES = (".tif", ".tiff", *ENVI_SUFFIXES, ".mat", ".npy", ".png")
RADIUS_KEY, SPLIT_KEY = "elnas_radius", "elnas_trained_on"  # notes that a map carries
MAX_MAT_BYTES = 2**31 - 2**20


@dataclass(frozen=True)
class Raster:
    """A class map, or without a legend a layer of float32 scores with NaN as nodata."""

    grid: Grid
    legend: Legend | None = None
    notes: Mapping[str, str] = field(default_factory=dict)

    @property
    def dtype(self) -> np.dtype:
        return self.legend.dtype if self.legend else np.dtype(np.float32)

    @property
    def nodata(self) -> float:
        return self.legend.nodata if self.legend else float("nan")

    @property
    def tags(self) -> dict[str, str]:
        return {**self.notes, **(self.legend.tags if self.legend else {})}


def output_files(path: Path) -> list[Path]:
    """The files that hold a raster of this name, the pixels first."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ElnasError(f"{path}: the suffix names the format, one of {', '.join(SUFFIXES)}.")
    if suffix == ".hdr":
        return [path.with_suffix(".img"), path]
    return [path, path.with_suffix(".hdr")] if suffix in ENVI_SUFFIXES else [path]


def create_raster(path: Path, raster: Raster) -> AbstractContextManager[Append]:
    """The file gets its name when the block has appended every row and ended without error."""
    suffix = output_files(path)[0].suffix.lower()
    if suffix in ENVI_SUFFIXES:
        from elnas.scene.formats.write_envi import create_envi

        return create_envi(path, raster)
    if suffix in (".npy", ".mat"):
        return _create_npy(path, raster) if suffix == ".npy" else _create_mat(path, raster)
    from elnas.scene.formats.write_gdal import create_geotiff, create_png

    return create_png(path, raster) if suffix == ".png" else create_geotiff(path, raster)


def write_raster(path: Path, raster: Raster, values: np.ndarray) -> None:
    with create_raster(path, raster) as append:
        append(values.astype(raster.dtype))


@contextmanager
def _create_npy(path: Path, raster: Raster) -> Iterator[Append]:
    with atomic(path) as draft, draft.open("wb") as file:
        header = {"descr": raster.dtype.str, "fortran_order": False, "shape": raster.grid.shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda rows: file.write(rows.tobytes())


@contextmanager
def _create_mat(path: Path, raster: Raster) -> Iterator[Append]:
    """MAT files run down the columns, so the map is gathered in memory."""
    from scipy.io import savemat

    if raster.grid.rows * raster.grid.cols * raster.dtype.itemsize > MAX_MAT_BYTES:
        raise ElnasError(f"{path}: a MAT map holds up to 2 GiB. Write a .tif.")
    strips: list[np.ndarray] = []
    yield strips.append
    with atomic(path) as draft, draft.open("wb") as file:
        variables = {"map": np.concatenate(strips), "elnas": json.dumps(raster.tags)}
        savemat(file, variables, do_compression=True)
