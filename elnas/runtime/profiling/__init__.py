"""Measures a model on this device: latency, rate, where the time goes, memory and power."""

import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from elnas.records import Frozen, Record
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import Sensor
from elnas.runtime.profiling import power
from elnas.runtime.profiling.latency import Replay, replay, synthetic_binding, synthetic_lines
from elnas.scene.base import Scene
from elnas.scene.formats.writers.create import Raster, create_raster
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding

TILES = (16, 32, 64, 128, 256)
WARM_UP_RUNS = 3
SYNTHETIC_BYTES = 96 << 20


class TileTiming(Frozen):
    """The latency and rate of the back end alone, on one lane, at one tile size."""

    tile: int
    runs: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    pixels_per_second: float


class Profile(Record):
    """The results of `elnas profile`."""

    noun: ClassVar[str] = "profile"
    format: Literal["elnas-profile"] = "elnas-profile"
    version: Literal[1] = 1

    backend: str
    device: str
    lanes: int
    precision: str
    multiply_adds: int  # of the model that was measured, as in its card
    bytes_per_pixel: int
    warm_up_ms: float  # the first run
    tiles: tuple[TileTiming, ...]
    default_tile: int
    pixels_per_second: float  # from a file to a GeoTIFF, on all lanes
    stage_seconds: dict[str, float]  # for a megapixel, summed over the threads
    layer_ms: dict[str, float]  # for a tile of the default size
    peak_memory_mb: float | None  # resident, of the process
    power_mode: str | None
    watts: float | None
    joules_per_megapixel: float | None
    sensor: Replay | None


def profile_backend(
    backend: Backend,
    seconds: float = 1.0,
    scene: Path | str | None = None,
    read: ReadOptions | None = None,
    width: int | None = None,
    sensor: Sensor | None = None,
) -> Profile:
    """Return a model's speed, memory and power on this device.

    Args:
        backend: The loaded model.
        seconds: About how long each measurement takes.
        scene: The file to map; by default a synthetic one.
        read: The read options for that file.
        width: The sensor's pixels per line.
        sensor: With a line rate, a stream is replayed at that rate too.
    """
    card = backend.card
    default = backend.tile_size()
    warm_up = _tile_seconds(backend, default, 0, warm_up=0)[0]
    sizes = {backend.tile_size(size) for size in TILES[: 3 if card.mode == "patch" else None]}
    with Mapper(backend) as mapper, tempfile.TemporaryDirectory() as folder:
        path = scene or _synthetic_file(mapper, Path(folder), width or 1024)
        layout = read if scene else ReadOptions(layout="bands-last")
        with open_scene(path, layout, bands=card.bands.counts) as source:
            meta = source.meta
            binding = mapper.bind(meta, read) if scene else synthetic_binding(mapper, meta)
            if not binding.checked:
                binding.check_scene(source)
            with power.sampled_watts() as readings:
                rate, stages = _end_to_end(mapper, source, binding, Path(folder), seconds)
        peak = _peak_megabytes()
        replayed = None
        if sensor and (sensor.line_rate or sensor.max_latency):
            replayed = replay(mapper, width or meta.grid.cols, sensor, 3 * seconds)
    tiles = tuple(_time_tile(backend, size, seconds) for size in sorted(sizes | {default}))
    side = 2 * card.radius + (default if card.mode == "dense" else 1)
    layers = backend.layer_seconds(
        synthetic_pixels(card.bands, (1, side, side, len(card.bands.used)))
    )
    watts = float(np.mean(readings)) if readings else None
    return Profile(
        backend=backend.name,
        device=backend.device,
        lanes=backend.workers,
        precision=backend.precision,
        multiply_adds=card.multiply_adds,
        bytes_per_pixel=card.bytes_per_pixel,
        warm_up_ms=1e3 * warm_up,
        tiles=tiles,
        default_tile=default,
        pixels_per_second=rate,
        stage_seconds=stages,
        layer_ms={name: 1e3 * value for name, value in layers.items()},
        peak_memory_mb=peak,
        power_mode=power.power_mode(),
        watts=watts,
        joules_per_megapixel=watts and 1e6 * watts / rate,
        sensor=replayed,
    )


def _peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _tile_seconds(backend: Backend, tile: int, seconds: float, warm_up: int) -> list[float]:
    """Return the time of each run of one tile, for about `seconds` after the warm-up runs."""
    bands = backend.card.bands
    side = tile + 2 * backend.card.radius
    pixels = synthetic_pixels(bands, (1, side, side, len(bands.used)))
    times = list[float]()
    while len(times) <= warm_up or sum(times[warm_up:]) < seconds:
        start = time.perf_counter()
        backend.run(pixels)
        times.append(time.perf_counter() - start)
    return times[warm_up:]


def _time_tile(backend: Backend, tile: int, seconds: float) -> TileTiming:
    times = _tile_seconds(backend, tile, seconds, WARM_UP_RUNS)
    p50, p95, p99 = 1e3 * np.percentile(times, [50, 95, 99])
    rate = 1e3 * tile**2 / p50
    return TileTiming(
        tile=tile, runs=len(times), p50_ms=p50, p95_ms=p95, p99_ms=p99, pixels_per_second=rate
    )


def _synthetic_file(mapper: Mapper, folder: Path, cols: int) -> Path:
    bands = mapper.card.bands
    rows = max(SYNTHETIC_BYTES // (4 * bands.count * cols), 1)
    rows = min(rows, 16 if mapper.card.mode == "patch" else 1024)
    lines = synthetic_lines(bands, 8, cols)[1]
    with (folder / "scene.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, cols, bands.count)}
        np.lib.format.write_array_header_1_0(file, header)
        for row in range(rows):
            file.write(lines[row % 8].tobytes())
    return folder / "scene.npy"


def _end_to_end(
    mapper: Mapper, scene: Scene, binding: Binding, folder: Path, seconds: float
) -> tuple[float, dict[str, float]]:
    """Return the pixels per second from file to GeoTIFF, and each step's seconds per megapixel."""
    pixels = 0
    waiting = 0.0
    mapper.backend.seconds.clear()
    start = time.perf_counter()
    while not pixels or time.perf_counter() - start < seconds:
        with create_raster(folder / "map.tif", Raster(scene.grid, mapper.legend)) as append:
            mark = time.perf_counter()
            for strip in mapper.strips(scene, binding):
                waiting += time.perf_counter() - mark
                append(strip.ids)
                mark = time.perf_counter()
        pixels += scene.grid.rows * scene.grid.cols
    elapsed = time.perf_counter() - start
    convert = mapper.backend.seconds["convert"]
    copy = mapper.backend.seconds["copy"]
    stages = {
        "read": mapper.seconds["decode"] + convert,
        "copy": copy,
        "compute": max(mapper.seconds["run"] - convert - copy, 0),
        "write": elapsed - waiting,
    }
    return pixels / elapsed, {name: 1e6 * value / pixels for name, value in stages.items()}
