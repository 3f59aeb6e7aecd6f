"""From raw lines on a pipe to class lines on another."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from elnas.errors import ElnasError
from elnas.files import write_atomic
from elnas.pipeline.infer import OutputOptions, map_notes
from elnas.pipeline.outputs import claim_outputs, summary_path
from elnas.progress import log
from elnas.runtime.latency import choose_batch
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import Sensor
from elnas.runtime.streaming import stream_strips
from elnas.runtime.summary import Summary, Tally
from elnas.scene.formats.raster import Raster
from elnas.scene.formats.write_envi import ENVI_SUFFIXES, record_envi
from elnas.scene.lines import LineReader
from elnas.scene.opening import input_files
from elnas.scene.options import ReadOptions

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
REPEAT_SECONDS = 1.0  # signals this close are one request: `timeout`, for one, sends two


def infer_stream(
    mapper: Mapper,
    header: Path | str,
    source: BinaryIO,
    sink: BinaryIO,
    record: Path | str | None = None,
    read: ReadOptions | None = None,
    sensor: Sensor | None = None,
    gap_seconds: float | None = None,
    overwrite: bool = False,
) -> Summary:
    """Write and flush each line's ids as soon as they are known, and return the stream's summary.

    SIGTERM and Ctrl-C end the stream as its end would: the lines in hand are given out first.

    Args:
        mapper: The model.
        header: The ENVI header that describes the lines.
        source: The pipe or file that brings raw lines.
        sink: Where the ids go.
        record: An ENVI map in which the ids are also kept, with the summary beside it.
        read: The lines' scale, nodata value or references.
        sensor: The batch size, or the latency from which it follows.
        gap_seconds: A pause this long is a gap, which no window spans.
        overwrite: Whether to replace an existing recording.
    """
    reader = LineReader(header)
    read = read or ReadOptions()
    recording = Path(record) if record else None
    if recording and recording.suffix.lower() not in ENVI_SUFFIXES:
        raise ElnasError(f"A stream is recorded as ENVI, which can grow: name {record} .img.")
    outputs = OutputOptions().files(recording) if recording else []
    inputs = [file for name in (header, *read.references) for file in input_files(name)]
    grid = reader.meta.grid
    legend = mapper.legend
    with claim_outputs(outputs, inputs, overwrite), ExitStack() as stack:
        binding = mapper.bind(reader.meta, read)
        batch = choose_batch(mapper, grid.cols, sensor or Sensor())
        stack.enter_context(_stopped_by_signals(reader.stop))
        log.info(
            f"Each line leaves as {grid.cols} {legend.dtype} ids, in batches of {batch} lines."
        )
        if recording:
            raster = Raster(grid, legend, map_notes(mapper.card, None, recording))
            append = stack.enter_context(record_envi(recording, raster))
        tally = Tally("stream", grid, legend, live=True)
        lines = reader.read(source.fileno(), gap_seconds)
        try:
            for strip in stream_strips(mapper, lines, binding, batch, reader):
                if recording:
                    append(strip.ids)
                tally.add(strip)
                _send(sink, strip.ids.tobytes(), reader)
        finally:
            summary = tally.finish()
            if recording and summary.rows:
                write_atomic(summary_path(recording), summary.as_text())
    if reader.is_stopped:
        log.info(f"Stopped after {summary.rows:,} lines.")
    elif not summary.rows:
        raise ElnasError("The stream ended before its first line.")
    return summary


def _send(sink: BinaryIO, ids: bytes, reader: LineReader) -> None:
    try:
        sink.write(ids)
        sink.flush()
    except BrokenPipeError:
        if not reader.is_stopped:  # Ctrl-C also ends the receiver; the recording still goes on
            raise


@contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on SIGTERM and Ctrl-C. If that hangs, a later signal has its usual effect."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first_time = math.inf

    def handle(number: int, _: object) -> None:
        nonlocal first_time
        first_time = min(first_time, time.monotonic())
        stop()
        if time.monotonic() - first_time > REPEAT_SECONDS:
            signal.signal(number, usual[signal.Signals(number)])
            signal.raise_signal(number)

    usual = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
