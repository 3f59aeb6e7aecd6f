"""How the time of a batch with a mosaic grows with its number of chips, and what seams cost.

The chips are GeoTIFFs cut from a tiling of Indian Pines, and touch each other. Each time is that of
the whole command, and the median of its rounds.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio

from benchmarks import common
from benchmarks.common import print_table
from benchmarks.cuda import DEFAULT_MODEL
from elnas.scene.labels.reading import read_ids

PLACE = rasterio.Affine(20, 0, 500_000, 0, -20, 4_500_000)
COLUMNS = 50  # of chips


def write_window(path: Path, cube: np.ndarray, top: int, left: int, rows: int, cols: int) -> None:
    """Write a window of the endless tiling of the cube."""
    down = np.arange(top, top + rows) % cube.shape[0]
    across = np.arange(left, left + cols) % cube.shape[1]
    place = PLACE * rasterio.Affine.translation(left, top)
    with rasterio.open(
        path, "w", "GTiff", cols, rows, cube.shape[2], "EPSG:32616", place, cube.dtype
    ) as file:
        file.write(cube[np.ix_(down, across)].transpose(2, 0, 1))


def seconds_for(*arguments: object) -> float:
    command = [sys.executable, "-m", "elnas", "infer", "--engine", DEFAULT_MODEL, *arguments]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start


def measure(count: int, side: int, rounds: int, options: list[str]) -> list[float]:
    """Return the seconds of the batch, of running it again, and of the same pixels as one scene."""
    cube = np.load(common.scene_files("indian_pines")[0])
    columns = math.gcd(count, COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        chips, out, whole = (Path(name, part) for part in ("chips", "out", "whole.tif"))
        chips.mkdir()
        for row, col in np.ndindex(count // columns, columns):
            write_window(chips / f"{row}_{col}.tif", cube, row * side, col * side, side, side)
        write_window(whole, cube, 0, 0, count // columns * side, columns * side)
        batch = chips, "-o", out, "--mosaic", out / "all.tif", *options
        times = []
        for _ in range(rounds):
            shutil.rmtree(out, ignore_errors=True)
            first = seconds_for(*batch)
            times.append([first, seconds_for(*batch), seconds_for(whole, "-o", out / "one.tif")])
        if not np.array_equal(read_ids(out / "all.tif")[0], read_ids(out / "one.tif")[0]):
            raise SystemExit("The mosaic differs from the map of the whole scene.")
    return np.median(times, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--side", type=int, default=32, help="of a chip, in pixels")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    rows = []
    for count in given.chips:
        times = measure(count, given.side, given.rounds, ["--workers", str(given.workers)])
        rows.append([f"{count:,}", f"{1000 * times[0] / count:.1f}", *(f"{t:.1f}" for t in times)])
    print_table(["Chips", "ms a chip", "Batch, s", "Run again, s", "As one scene, s"], rows)


if __name__ == "__main__":
    main()
