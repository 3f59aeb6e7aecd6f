"""Classifies a sensor's lines as they arrive: the setup for any stream, and the one on pipes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from elnas.errors import ElnasError
from elnas.files import write_atomic
from elnas.pipeline.engines import open_backend
from elnas.pipeline.output.claims import claim_outputs, files_of, summary_path
from elnas.pipeline.output.map_files import OutputOptions, layer_raster, map_notes
from elnas.pipeline.output.mqtt.options import MqttOptions
from elnas.pipeline.output.record_files import RecordWriter, claimed_files
from elnas.pipeline.output.side_outputs import new_publisher, side_outputs
from elnas.pipeline.signals import HangupHandler, stopped_by_signals
from elnas.progress import log
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.mapping.summary import MapCounter, Summary
from elnas.runtime.model.provenance import DOUBT_KEY
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, Sensor, WatchOptions
from elnas.runtime.profiling.latency import choose_batch
from elnas.runtime.streaming import LineStream
from elnas.runtime.streaming.live_map import LiveMap
from elnas.runtime.streaming.reload import BoundModel, open_bound
from elnas.runtime.streaming.status import silent_seconds
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.formats.writers.write_envi import ENVI_SUFFIXES, record_envi
from elnas.scene.lines import LineReader
from elnas.scene.options import ReadOptions


def start_stream(
    model: BoundModel,
    sensor: Sensor,
    watching: WatchOptions,
    joining: ObjectOptions | None,
    confidence: bool,
    reader: LineReader | None = None,
) -> tuple[LiveMap, int]:
    """Return a live map with this model, and its batch size. With `joining`, it finds objects."""
    batch = choose_batch(model.mapper, model.binding.meta.grid.cols, sensor)
    scores = ("confidence",) if confidence or joining else ()
    stream = LineStream(model, batch, reader, scores, watching.ignored)
    return LiveMap(stream, watching, silent_seconds(sensor.line_rate), joining), batch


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
    *,
    confidence: bool = False,
    objects: Path | str | None = None,
    joining: ObjectOptions | None = None,
    status: Path | str | None = None,
    watching: WatchOptions | None = None,
    publishing: MqttOptions | None = None,
    engine: Path | str | None = None,
    running: EngineOptions | None = None,
    hangups: HangupHandler | None = None,
) -> Summary:
    """Write and flush each line's ids as soon as they are known, and return the stream's summary.

    SIGTERM and Ctrl-C end the stream cleanly: the buffered lines are written first.
    SIGHUP reloads the references and the `engine`.

    Args:
        mapper: The model.
        header: The ENVI header that describes the lines.
        source: The pipe or file that brings raw lines.
        sink: Where the ids go.
        record: An ENVI map in which the ids are also kept, with the summary beside it.
        read: The lines' scale, nodata value or references.
        sensor: The batch size, or the latency from which it follows.
        gap_seconds: A pause this long is a gap, which no window spans.
        overwrite: Whether to replace existing outputs.
        confidence: Whether a byte of confidence for each column follows each line's ids.
        objects: A file or pipe that gets a record for each object.
        joining: What the objects are, and which are rejected.
        status: A file or pipe that gets the status records, or "-" for stderr.
        watching: The time between those, and the fault checks to skip.
        publishing: A broker that also gets the objects and the status.
        engine: The file that `mapper` was loaded from.
        running: The device and the threads for a model that is reloaded from it.
        hangups: A SIGHUP handler that was installed before the model was loaded.
    """
    reader = LineReader(header)
    read = read or ReadOptions()
    sensor = sensor or Sensor()
    watching = watching or WatchOptions()
    recording, objects, status, engine = (
        Path(path) if path else None for path in (record, objects, status, engine)
    )
    if recording and recording.suffix.lower() not in ENVI_SUFFIXES:
        raise ElnasError(f"A stream is recorded as ENVI, which can grow: name {record} .img.")
    publisher = new_publisher(publishing)
    layers = OutputOptions(confidence=confidence)
    outputs = [*(layers.files(recording) if recording else []), *claimed_files(objects, status)]
    inputs = files_of(header, engine, *read.references)
    with claim_outputs(outputs, inputs, overwrite), ExitStack() as stack:
        model = BoundModel(mapper, mapper.bind(reader.meta, read))
        joining = (joining or ObjectOptions()) if objects or publisher else None
        live, batch = start_stream(model, sensor, watching, joining, confidence, reader)

        object_file = _open_records(objects, "objects", stack)
        status_file = _open_records(status, "status records", stack)
        stack.enter_context(stopped_by_signals(reader.stop))
        hangups = hangups or stack.enter_context(HangupHandler())
        stack.enter_context(hangups.calling(partial(_reload, live, read, engine, running)))
        keep = stack.enter_context(_recorder(live, recording, layers))
        write_objects = stack.enter_context(
            side_outputs(live.monitor, object_file, status_file, publisher)
        )
        cols = reader.meta.grid.cols
        more = f" and then {cols} bytes of confidence" if confidence else ""
        line = f"{cols} {mapper.legend.dtype} ids{more}"
        log.info(f"Each line leaves as {line}, in batches of {batch} lines.")

        counter = MapCounter("stream", reader.meta.grid, live.legend, live=True)
        lines = reader.read(source.fileno(), gap_seconds, silent_seconds(sensor.line_rate))
        try:
            with closing(live.strips(lines, write_objects)) as strips:
                for strip in strips:
                    keep(strip)
                    counter.set_legend(live.legend)
                    counter.add(strip)
                    _send(sink, _as_bytes(strip, confidence), reader)
        finally:
            summary = counter.finish()
            if recording and summary.rows:
                write_atomic(summary_path(recording), summary.as_text())
    if reader.is_stopped:
        log.info(f"Stopped after {summary.rows:,} lines.")
    elif not summary.rows:
        raise ElnasError("The stream ended before its first line.")
    return summary


def _open_records(path: Path | None, noun: str, stack: ExitStack) -> RecordWriter | None:
    return stack.enter_context(closing(RecordWriter(path, noun))) if path else None


def _reload(
    live: LiveMap, read: ReadOptions, engine: Path | None, running: EngineOptions | None
) -> None:
    """Read the model and the references again and queue them, or log why that failed."""
    mapper, binding, _ = live.stream.model
    try:
        if engine:
            live.offer(
                open_bound(open_backend(engine, running), mapper.options, binding.meta, read)
            )
        else:
            live.offer(BoundModel(mapper, mapper.bind(binding.meta, read)))
    except Exception as error:  # whatever a damaged file raises, the stream must continue
        live.stream.offers.refuse(error)


@contextmanager
def _recorder(
    live: LiveMap, recording: Path | None, outputs: OutputOptions
) -> Iterator[Callable[[Strip], None]]:
    """Yield a function that appends a strip to each of the recording's rasters.

    A failure ends the recording and not the stream. It is raised when the block ends.
    """
    first = live.stream.model
    failures: list[ElnasError] = []

    def describe(path: Path, layer: str) -> Raster:
        notes = map_notes(live.stream.model.mapper.card, None, path)
        if live.stream.model is not first:
            notes[DOUBT_KEY] = "The model was reloaded during the recording."
        return layer_raster(layer, first.binding.meta.grid, live.legend, notes)

    def keep(strip: Strip) -> None:
        try:
            for layer, append in writers:
                append(strip.scores.get(layer, strip.ids))
        except OSError as error:
            text = f"The recording {recording} ends before line {strip.top}: {error.strerror}."
            log.warning(f"{text} The stream goes on.")
            failures.append(ElnasError(text))
            writers.clear()

    with ExitStack() as stack:
        writers = []
        if recording:
            for path, layer in outputs.layers(recording).items():
                writer = record_envi(path, partial(describe, recording, layer))
                writers.append((layer, stack.enter_context(writer)))
        yield keep
    if failures:
        raise failures[0]


def _as_bytes(strip: Strip, has_confidence: bool) -> bytes:
    """Return the output bytes of each line: the ids, and then any confidence from 0 to 255."""
    if not has_confidence:
        return strip.ids.tobytes()
    levels = np.rint(255 * np.fmax(strip.scores["confidence"], 0)).astype(np.uint8)
    return np.hstack([strip.ids.view(np.uint8), levels]).tobytes()


def _send(sink: BinaryIO, ids: bytes, reader: LineReader) -> None:
    try:
        sink.write(ids)
        sink.flush()
    except BrokenPipeError:
        if not reader.is_stopped:  # Ctrl-C also ends the receiver; the recording continues
            raise
