"""What cloud-optimised output costs, against a plain tiled GeoTIFF that GDAL writes.

Rates are from a file to a GeoTIFF, by CPU time. The small model reads 13 bands of Indian Pines and
trains only briefly, so its map is noisy and slow to compress. Memory is the peak of a process that
only writes, 100,000 columns wide.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import rasterio
from rasterio.windows import Window

from benchmarks import common, files, memory
from elnas.files import FileSet
from elnas.scene.base import Grid
from elnas.scene.formats.writers import write_gdal
from elnas.scene.formats.writers.cog import BLOCK
from elnas.scene.formats.writers.create import create_raster
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.georeferencing import gdal
from elnas.scene.labels.legend import Legend
from elnas.scene.schema import ClassInfo

WRITERS = ("plain", "optimised")
BAND_STEP = 16
SIDE = 1280  # of the small model's scene
CHIP = 64
CHIPS = 30  # in a round
WIDE = 100_000
WIDE_ROWS = (1024, 4096)
STRIP = 32
ROUNDS = 5


@contextmanager
def create_plain(path: Path, raster: Raster, file_set: FileSet) -> Iterator[Append]:
    """Write tiles in whole rows, without overviews or a check of the result."""
    grid = raster.grid
    size = {"height": grid.rows, "width": grid.cols, "count": raster.bands, "dtype": raster.dtype}
    storage = {"interleave": "band"} if raster.band_names else {"compress": "deflate", "zlevel": 1}
    buffer = np.empty((raster.bands, min(BLOCK, grid.rows), grid.cols), raster.dtype)
    lines = 0

    def append(rows: np.ndarray) -> None:
        nonlocal lines
        for row in np.atleast_3d(rows):
            buffer[:, lines % BLOCK] = row.T
            lines += 1
            if lines % BLOCK == 0 or lines == grid.rows:
                held = (lines - 1) % BLOCK + 1
                file.write(buffer[:, :held], window=Window(0, lines - held, grid.cols, held))

    draft = file_set.draft(path)
    with gdal(), rasterio.open(draft, "w", "GTiff", tiled=True, **size, **storage) as file:
        file.update_tags(**raster.tags)
        if raster.legend:
            file.write_colormap(1, {key: item.color for key, item in raster.legend.entries.items()})
            file_set.write(Path(f"{path}.aux.xml"), write_gdal.category_names(raster.legend))
        yield append


def using(writer: str) -> AbstractContextManager[Any]:
    """Return a block in which elnas writes its GeoTIFFs with this one of `WRITERS`."""
    if writer == "plain":
        return mock.patch.object(write_gdal, "create_geotiff", create_plain)
    return nullcontext()


def small_model(cube: np.ndarray, folder: Path) -> bytes:
    """Return a network of the search's smallest size, for this cube of Indian Pines."""
    from benchmarks import stages
    from elnas.network.genotype import Front, Genotype
    from elnas.pipeline.data import Sources
    from elnas.pipeline.fitting.label_loading import load_dataset

    np.save(scene := folder / "training.npy", cube)
    dataset = load_dataset(Sources(scene=scene, labels=common.scene_files("indian_pines")[1]))
    genotype = Genotype(radius=0, front=Front(components=3), width=8, node_width=1)
    return stages.exported(dataset, genotype, effort=0.05)


def print_rates(folder: Path) -> None:
    from benchmarks.cuda import DEFAULT_MODEL
    from benchmarks.timing import end_to_end, repeated
    from elnas.pipeline.output.map_files import OutputOptions
    from elnas.runtime.backends.native.backend import NativeBackend
    from elnas.runtime.mapper import Mapper
    from elnas.runtime.model.onnx_file import OnnxFile

    cube = np.load(common.scene_files("indian_pines")[0])[..., ::BAND_STEP]
    small = Mapper(NativeBackend(OnnxFile(small_model(cube, folder), "The small model")))
    large = Mapper(NativeBackend(OnnxFile(DEFAULT_MODEL.read_bytes(), DEFAULT_MODEL)))
    margin = (0, SIDE - len(cube))
    np.save(scene := folder / "scene.npy", np.pad(cube, (margin, margin, (0, 0)), "symmetric"))
    np.save(chip := folder / "chip.npy", cube[:CHIP, :CHIP])
    bil = files.write_scene(folder, "bil", 384)
    cost = f"{small.card.multiply_adds} multiply-adds"
    cases = {
        f"13 bands, {cost}": end_to_end(small, scene),
        "with `--confidence`": end_to_end(small, scene, outputs=OutputOptions(confidence=True)),
        f"on {CHIP}×{CHIP} chips": repeated(end_to_end(small, chip), CHIPS, CHIP**2),
        "200 bands, default model": end_to_end(large, bil),
        "with `--probabilities`": end_to_end(large, bil, outputs=OutputOptions(probabilities=True)),
    }
    table = []
    for name, work in cases.items():
        rates = np.empty((ROUNDS, len(WRITERS)))
        for turn, column in np.ndindex(rates.shape):
            with using(WRITERS[column]):
                start = time.process_time()
                rates[turn, column] = work() / (time.process_time() - start) / 1e6
        plain, optimised = np.median(rates, 0)
        table.append([name, f"{plain:.2f}", f"{optimised:.2f}", f"{optimised / plain:.2f}"])
    common.print_table(["Million pixels a CPU-second", "Plain", "Optimised", "Ratio"], table)


def write_wide(writer: str, rows: int, path: Path) -> None:
    """Write a map of two classes in stripes."""
    legend = Legend(tuple(ClassInfo(id=i, name=str(i), color=(i, i, i)) for i in (1, 2)))
    strip = np.resize(legend.values[:2].repeat(37), (STRIP, WIDE))
    with using(writer), create_raster(path, Raster(Grid(rows, WIDE), legend)) as append:
        for _ in range(rows // STRIP):
            append(strip)


def print_memory(folder: Path) -> None:
    table = []
    for rows in WIDE_ROWS:
        commands = (["--write", writer, str(rows), str(folder / "wide.tif")] for writer in WRITERS)
        peaks = [memory.measure("benchmarks.geotiff", words, ".")[0] for words in commands]
        table.append([f"{rows:,}×{WIDE:,}", *(f"{peak:.0f}" for peak in peaks)])
    common.print_table(["Peak MB", "Plain", "Optimised"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    if child := parser.parse_args().write:
        write_wide(child[0], int(child[1]), Path(child[2]))
        return
    with tempfile.TemporaryDirectory() as folder:
        print_rates(Path(folder))
        print_memory(Path(folder))


if __name__ == "__main__":
    main()
