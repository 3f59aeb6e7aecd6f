"""Large scenes on disk, tiled from Indian Pines."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import rasterio
from rasterio.windows import Window

from benchmarks import common
from elnas.files import atomic
from elnas.scene.formats.envi import AXES
from elnas.scene.formats.gdal import gdal

COLS = 1024
STRIP = 256


def strips(rows: int) -> Iterator[tuple[int, np.ndarray]]:
    cube = np.load(common.scene_files("indian_pines")[0])
    wide = cube[:, np.arange(COLS) % cube.shape[1]]
    for top in range(0, rows, STRIP):
        yield top, wide[np.arange(top, min(top + STRIP, rows)) % len(cube)]


def write_scene(folder: Path, kind: str, rows: int) -> Path:
    """`kind` is bsq, bil, bip, tif (strips), tiled.tif (compressed blocks) or mat (v7.3)."""
    path, shape = folder / f"scene-{rows}.{kind}", (rows, COLS, 200)
    with atomic(path) as draft:
        if kind in AXES:
            axes = AXES[kind]
            stored = np.memmap(
                draft, "<u2", "w+", shape=tuple(shape[axes.index(i)] for i in range(3))
            )
            for top, values in strips(rows):
                stored.transpose(axes)[top : top + STRIP] = values
            fields = f"samples = {COLS}\nlines = {rows}\nbands = 200\ninterleave = {kind}\n"
            Path(f"{path}.hdr").write_text(f"ENVI\n{fields}data type = 12\nbyte order = 0\n")
        elif kind == "mat":
            with h5py.File(draft, "w", userblock_size=512) as file:
                data = file.create_dataset("cube", shape[::-1], "<u2", chunks=(200, 16, 16))
                data.attrs["MATLAB_class"] = np.bytes_("uint16")
                for top, values in strips(rows):
                    data[:, :, top : top + STRIP] = values.T
            with draft.open("rb+") as header:
                header.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
        else:
            layout = {"tiled": True, "compress": "zstd", "zstd_level": 1} if kind != "tif" else {}
            size = {"height": rows, "width": COLS, "count": 200, "dtype": "uint16"}
            with (
                gdal(),
                rasterio.open(draft, "w", "GTiff", bigtiff="yes", **size, **layout) as file,
            ):
                for top, values in strips(rows):
                    file.write(values.transpose(2, 0, 1), window=Window(0, top, COLS, len(values)))
    return path
