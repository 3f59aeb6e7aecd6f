"""Large inputs on disk: scenes tiled from Indian Pines, and synthetic label maps."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import rasterio
from rasterio.windows import Window

from benchmarks import common
from elnas.files import atomic
from elnas.scene.base import Grid
from elnas.scene.formats.envi.reader import AXES
from elnas.scene.formats.gdal.reader import gdal
from elnas.scene.formats.writers.create import create_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.colors import default_color
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.scene.schema import ClassInfo

COLS = 1024
BANDS = 200
STRIP = 256
CLASSES = 16
FIELD = (70, 110)  # rows and columns
ERROR_RATE = 0.1
TIFF_LAYOUTS: dict[str, dict[str, object]] = {
    "tif": {},
    "blocks.tif": {"tiled": True},
    "tiled.tif": {"tiled": True, "compress": "zstd", "zstd_level": 1},
}


def strips(rows: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first row and the values of each strip of a scene of this length."""
    cube = np.load(common.scene_files("indian_pines")[0])
    wide = cube[:, np.arange(COLS) % cube.shape[1]]
    for top in range(0, rows, STRIP):
        yield top, wide[np.arange(top, min(top + STRIP, rows)) % len(cube)]


def write_scene(folder: Path, kind: str, rows: int) -> Path:
    """Write a scene, and return its path.

    `kind` is bsq, bil, bip, tif (strips), blocks.tif, tiled.tif (compressed blocks) or
    mat (v7.3).
    """
    path = folder / f"scene-{rows}.{kind}"
    with atomic(path) as draft:
        if kind in AXES:
            _write_envi(draft, Path(f"{path}.hdr"), kind, rows)
        elif kind == "mat":
            _write_mat(draft, rows)
        else:
            _write_tiff(draft, rows, TIFF_LAYOUTS[kind])
    return path


def write_references(folder: Path, dead: int = 0) -> ReadOptions:
    """Write captures that give each element a gain near 1 and an offset; so many are dead."""
    rng = np.random.default_rng(0)
    dark = rng.uniform(0, 2, (4, COLS, BANDS))
    response = rng.uniform(0.999, 1.001, dark.shape)
    response.reshape(4, -1)[:, rng.permutation(COLS * BANDS)[:dead]] = 0
    paths = {name: folder / f"{name}-{dead}.npy" for name in ("dark", "white")}
    np.save(paths["dark"], dark)
    np.save(paths["white"], dark + response)
    return ReadOptions.model_validate(paths)


def write_label_maps(folder: Path, side: int) -> None:
    """Write `labels.tif` of rectangular fields, noisy `a.tif` and `b.tif`, and a confidence."""
    rng = np.random.default_rng(0)
    ids = range(1, CLASSES + 1)
    legend = Legend(tuple(ClassInfo(id=i, name=f"crop {i}", color=default_color(i)) for i in ids))
    fields = rng.choice(ids, (side // FIELD[0] + 1, side // FIELD[1] + 1)).astype(np.uint8)
    grid = Grid(side, side)
    with ExitStack() as stack:
        append_labels, *append_maps = (
            stack.enter_context(create_raster(folder / f"{name}.tif", Raster(grid, legend)))
            for name in ("labels", "a", "b")
        )
        append_confidence = stack.enter_context(
            create_raster(folder / "confidence.tif", Raster(grid))
        )
        for top in range(0, side, STRIP):
            rows, cols = np.ogrid[top : min(top + STRIP, side), :side]
            labels = fields[rows // FIELD[0], cols // FIELD[1]]
            append_labels(labels)
            for append in append_maps:
                is_wrong = rng.random(labels.shape, np.float32) < ERROR_RATE
                append(np.where(is_wrong, labels % CLASSES + 1, labels))
            append_confidence(rng.random(labels.shape, np.float32).round(1))


def _write_envi(path: Path, header: Path, interleave: str, rows: int) -> None:
    axes = AXES[interleave]
    shape = tuple((rows, COLS, BANDS)[axes.index(axis)] for axis in range(3))
    stored = np.memmap(path, "<u2", "w+", shape=shape)
    for top, values in strips(rows):
        stored.transpose(axes)[top : top + STRIP] = values
    fields = f"samples = {COLS}\nlines = {rows}\nbands = {BANDS}\ninterleave = {interleave}\n"
    header.write_text(f"ENVI\n{fields}data type = 12\nbyte order = 0\n")


def _write_mat(path: Path, rows: int) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        data = file.create_dataset("cube", (BANDS, COLS, rows), "<u2", chunks=(BANDS, 16, 16))
        data.attrs["MATLAB_class"] = np.bytes_("uint16")
        for top, values in strips(rows):
            data[:, :, top : top + STRIP] = values.T
    with path.open("rb+") as header:
        header.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


def _write_tiff(path: Path, rows: int, layout: dict[str, object]) -> None:
    size = {"height": rows, "width": COLS, "count": BANDS, "dtype": "uint16"}
    with gdal(), rasterio.open(path, "w", "GTiff", bigtiff="yes", **size, **layout) as file:
        for top, values in strips(rows):
            file.write(values.transpose(2, 0, 1), window=Window(0, top, COLS, len(values)))
