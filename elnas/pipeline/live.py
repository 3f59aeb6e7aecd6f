"""From raw lines on a pipe to class lines on another."""

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from elnas.errors import ElnasError
from elnas.files import check_outputs, write_atomic
from elnas.pipeline.infer import map_notes
from elnas.pipeline.outputs import summary_path
from elnas.progress import log
from elnas.runtime.latency import choose_batch
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import Sensor
from elnas.runtime.streaming import stream_strips
from elnas.runtime.summary import Summary, Tally
from elnas.scene.formats.raster import Raster
from elnas.scene.formats.write_envi import ENVI_SUFFIXES, record_envi
from elnas.scene.formats.writing import output_files
from elnas.scene.lines import LineReader
from elnas.scene.opening import input_files
from elnas.scene.options import ReadOptions


def infer_stream(
    mapper: Mapper,
    header: Path,
    source: BinaryIO,
    sink: BinaryIO,
    record: Path | None = None,
    read: ReadOptions | None = None,
    sensor: Sensor | None = None,
    gap_seconds: float | None = None,
    overwrite: bool = False,
) -> Summary:
    """Write and flush each line's ids as soon as they are known, and record them as ENVI."""
    reader, read, legend = LineReader(header), read or ReadOptions(), mapper.legend
    if record:
        if record.suffix.lower() not in ENVI_SUFFIXES:
            raise ElnasError(f"A stream is recorded as ENVI, which can grow: name {record} .img.")
        inputs = [file for name in (header, *read.references) for file in input_files(name)]
        check_outputs(output_files(record), inputs, overwrite)
        check_outputs([summary_path(record)], inputs, overwrite=True)
    binding, grid = mapper.bind(reader.meta, read), reader.meta.grid
    batch = choose_batch(mapper, grid.cols, sensor or Sensor())
    log.info(f"Each line leaves as {grid.cols} {legend.dtype} ids, in batches of {batch} lines.")
    tally, lines = (
        Tally("stream", grid, legend, live=True),
        reader.read(source.fileno(), gap_seconds),
    )
    with ExitStack() as stack:
        if record:
            raster = Raster(grid, legend, map_notes(mapper.card))
            append = stack.enter_context(record_envi(record, raster))
        try:
            for strip in stream_strips(mapper, lines, binding, batch):
                if record:
                    append(strip.ids)
                tally.add(strip)
                sink.write(strip.ids.tobytes())
                sink.flush()
        finally:
            summary = tally.finish()
            if record and summary.rows:
                write_atomic(summary_path(record), summary.as_text())
    if not summary.rows:
        raise ElnasError("The stream ended before its first line.")
    return summary
