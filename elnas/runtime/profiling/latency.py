"""Stream latency: picks the batch size for a limit, and measures delay in a replay."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.records import Frozen
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.options import Sensor
from elnas.runtime.streaming import DEFAULT_BATCH, stream_strips
from elnas.scene.base import Grid, Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.schema import Bands
from elnas.scene.values.binding import Binding

BATCHES = (1, 2, 4, 8, 16, 32, 64, 128)
SLACK = 1.5  # on a batch's measured time, for jitter


class Replay(Frozen):
    """The results of replaying lines at a sensor's rate."""

    width: int
    line_rate: float
    batch: int
    margin: float  # the device's sustained rate divided by the sensor's
    keeps_up: bool
    delay_p50_ms: float
    delay_p99_ms: float
    backlog_lines: int  # the peak number that had arrived but were not yet read


def choose_batch(mapper: Mapper, cols: int, sensor: Sensor) -> int:
    """Return the largest batch size whose measured latency is within the limit.

    A batch's first line waits for the rest of the batch, `radius` more lines, and the model.
    """
    if sensor.max_latency is None:
        return sensor.batch or DEFAULT_BATCH
    if sensor.batch or sensor.line_rate is None:
        raise ElnasError(
            Option("max_latency"),
            " needs ",
            Option("line_rate"),
            ", and takes the place of ",
            Option("batch"),
            ".",
        )
    best = None
    delays = []
    for batch in BATCHES:
        seconds = SLACK * batch_seconds(mapper, cols, batch)
        delay = (batch - 1 + mapper.card.radius) / sensor.line_rate + seconds
        if seconds <= SLACK * batch / sensor.line_rate:
            delays.append(delay)
            best = batch if delay <= sensor.max_latency else best
        if delay > sensor.max_latency and delays:
            break
    if best is None:
        reason = (
            f"the shortest delay is {min(delays):.3g} s" if delays else "it cannot keep up at all"
        )
        raise ElnasError(
            f"This device cannot give classes within {sensor.max_latency} s at {sensor.line_rate} "
            f"lines a second of {cols} pixels: {reason}. Use a smaller radius or a faster model."
        )
    return best


def batch_seconds(mapper: Mapper, cols: int, batch: int) -> float:
    """Return the measured time that one batch of lines takes."""
    radius = mapper.card.radius
    bands = mapper.card.bands
    meta, lines = synthetic_lines(bands, batch + 2 * radius, cols)
    recipe = synthetic_binding(mapper, meta).recipe
    scene = Excerpt.of_lines(meta, lines)
    times = []
    with closing(Sweeps(mapper.backend)) as sweeps:
        for _ in range(4):
            start = time.perf_counter()
            mapper.map_lines(scene, slice(radius, radius + batch), recipe, sweeps)
            times.append(time.perf_counter() - start)
            sweeps.drop_rows(batch)  # as if the same lines were the next ones
    return float(np.median(times[1:]))


def replay(mapper: Mapper, cols: int, sensor: Sensor, seconds: float) -> Replay:
    """Feed synthetic lines at the sensor's rate, and time each from arrival to output."""
    if (rate := sensor.line_rate) is None:
        raise ElnasError("A replay needs ", Option("line_rate"), ".")
    batch = choose_batch(mapper, cols, sensor)
    margin = batch / batch_seconds(mapper, cols, batch) / rate
    meta, lines = synthetic_lines(mapper.card.bands, 16, cols)
    count = max(round(seconds * rate * min(margin, 1)), 2 * (batch + mapper.card.radius))
    backlog = [0.0]
    delays = []
    start = time.perf_counter()

    def paced() -> Iterator[np.ndarray]:
        for index, line in enumerate(islice(cycle(lines), count)):
            early = start + index / rate - time.perf_counter()
            time.sleep(max(early, 0))
            backlog.append(-early * rate)
            yield line

    for strip in stream_strips(mapper, paced(), synthetic_binding(mapper, meta), batch):
        arrivals = start + (strip.top + np.arange(len(strip.ids))) / rate
        delays.append(1e3 * (time.perf_counter() - arrivals))
    p50, p99 = np.percentile(np.concatenate(delays), [50, 99])
    settled_backlog = max(backlog[len(backlog) // 2 :])  # the first lines also set the stream up
    return Replay(
        width=cols,
        line_rate=rate,
        batch=batch,
        margin=margin,
        keeps_up=margin > 1 and settled_backlog <= 2 * batch + 0.02 * rate,
        delay_p50_ms=p50,
        delay_p99_ms=p99,
        backlog_lines=int(max(backlog)),
    )


def synthetic_lines(bands: Bands, rows: int, cols: int) -> tuple[Metadata, np.ndarray]:
    """Return metadata and `[rows, cols, bands]` float32 BIL lines of the model's sensor."""
    lines = np.zeros((rows, bands.count, cols), np.float32).swapaxes(1, 2)
    lines[:, :, list(bands.used)] = synthetic_pixels(bands, (1, rows, cols, len(bands.used)))[0]
    return Metadata(Grid(rows, cols), bands.count, lines.dtype, (Path("synthetic lines"),)), lines


def synthetic_binding(mapper: Mapper, meta: Metadata) -> Binding:
    """Return a binding for synthetic lines, which need neither references nor checks."""
    bands = mapper.card.bands.model_copy(update={"calibrated": False})
    binding = Binding(bands, meta, ReadOptions())
    binding.checked = True
    return binding
