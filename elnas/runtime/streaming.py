"""From a push-broom sensor's lines to lines of classes."""

from collections.abc import Iterable, Iterator

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.mapper import Mapper, Strip
from elnas.runtime.sweeps import Sweeps
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.lines import BACKLOG_BYTES, LineReader
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import PROBE_ROWS, Binding, Probe

GAP = None  # in place of a line: no window spans this point
DEFAULT_BATCH = 32
CATCH_UP_LINES = 16  # that are classified together if they are all there, whatever the batch
MAX_BATCH_BYTES = 1 << 30
PROBE_PIXELS = 1024  # as many as settle most files; checking them holds the stream up


def classify_lines(
    mapper: Mapper,
    lines: Iterable[np.ndarray | None],
    meta: Metadata,
    read: ReadOptions | None = None,
    batch: int = DEFAULT_BATCH,
) -> Iterator[np.ndarray]:
    """Yield `[cols]` class ids for each `[cols, bands]` line, at most radius + batch lines later.

    Lines are copied as they come, so the source may reuse its buffer. If it raises an
    `ElnasError` or `KeyboardInterrupt`, the lines before that are given out first.

    Args:
        mapper: The model.
        lines: The sensor's lines, with `GAP` wherever the recording pauses.
        meta: Their width, bands, type and wavelengths.
        read: Their scale, nodata value or references.
        batch: How many lines are classified together.
    """
    for strip in stream_strips(mapper, lines, mapper.bind(meta, read), batch):
        yield from strip.ids


def stream_strips(
    mapper: Mapper,
    lines: Iterable[np.ndarray | None],
    binding: Binding,
    batch: int,
    reader: LineReader | None = None,
) -> Iterator[Strip]:
    """Yield the map of `classify_lines` a batch at a time.

    If the lines come from a `reader`, they need no copying, and a stream that has fallen behind
    catches up by taking several batches at once.
    """
    held = _HeldLines(mapper, binding, batch, reader)
    source = iter(lines)
    while True:
        try:
            line = next(source)
        except StopIteration:
            break
        except (ElnasError, KeyboardInterrupt):
            yield from held.end()
            raise
        yield from held.end() if line is GAP else held.add(line)
    yield from held.end()
    if binding.doubt and not binding.checked:
        raise binding.doubt


class _Stretch(Scene):
    """The lines since the last gap, as a scene that has forgotten all but the latest."""

    def __init__(self, meta: Metadata) -> None:
        self.meta = meta
        self.lines: list[np.ndarray] = []
        self._forgotten = 0

    @property
    def grid(self) -> Grid:
        return Grid(self._forgotten + len(self.lines), self.meta.grid.cols)

    def keep_last(self, count: int) -> None:
        surplus = max(len(self.lines) - count, 0)
        del self.lines[:surplus]
        self._forgotten += surplus

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        lines = self.lines[rows.start - self._forgotten : rows.stop - self._forgotten]
        if len(lines) == 1:
            return lines[0][None, cols]
        if lines[0].strides[0] < lines[0].strides[1]:  # BIL stays BIL, so that a copy is plain
            return np.stack([line[cols].T for line in lines]).swapaxes(1, 2)
        return np.stack([line[cols] for line in lines])

    def close(self) -> None:
        """It holds no file."""


class _HeldLines:
    """The lines that wait for their classes, after the `radius` lines that came before them."""

    def __init__(
        self, mapper: Mapper, binding: Binding, batch: int, reader: LineReader | None
    ) -> None:
        meta = binding.meta
        self._mapper = mapper
        self._binding = binding
        self._meta = meta
        self._batch = batch
        self._reader = reader
        self._radius = mapper.card.radius
        shape = batch + 2 * self._radius, meta.grid.cols, meta.bands
        line_bytes = meta.grid.cols * meta.bands * meta.dtype.itemsize
        if shape[0] * line_bytes > MAX_BATCH_BYTES:
            raise ElnasError(f"{shape[0]} lines of {shape[1:]} exceed 1 GiB. Lower --batch.")
        self._most_lines = min(CATCH_UP_LINES, BACKLOG_BYTES // line_bytes)
        self._sweeps = Sweeps(mapper.backend)
        self._stretch = _Stretch(meta)
        self._done = 0  # lines of the stretch that are mapped
        self._given = 0  # lines mapped since the start

    def add(self, line: np.ndarray) -> list[Strip]:
        """Take a line in, and return the batch that it completes, if any."""
        expected = self._meta.grid.cols, self._meta.bands
        if line.shape != expected or not np.can_cast(line.dtype, self._meta.dtype):
            raise ElnasError(
                f"A line has the shape {line.shape} and the type {line.dtype}; expected "
                f"{expected} (columns, bands) and {self._meta.dtype}."
            )
        self._stretch.lines.append(line.astype(self._meta.dtype, copy=self._reader is None))
        ready = self._stretch.grid.rows - self._radius - self._done
        is_behind = self._reader is not None and self._reader.has_backlog
        if ready < self._batch or (is_behind and ready < self._most_lines):
            return []
        left = ready % self._batch
        strips = self._map(self._done + ready - left)
        self._stretch.keep_last(left + 2 * self._radius)
        return strips

    def end(self) -> list[Strip]:
        """Return all waiting lines, mapped as the bottom of a scene."""
        strips = self._map(self._stretch.grid.rows)
        self._stretch = _Stretch(self._meta)
        self._done = 0
        self._sweeps.restart()
        return strips

    def _map(self, stop: int) -> list[Strip]:
        if stop == self._done:
            return []
        if not self._binding.checked:
            self._check_newest()
        rows = slice(self._done, stop)
        strip = self._mapper.map_lines(self._stretch, rows, self._binding.converter, self._sweeps)
        strip.top = self._given
        self._done = stop
        self._given += len(strip.ids)
        return [strip]

    def _check_newest(self) -> None:
        count = min(-(-PROBE_PIXELS // self._meta.grid.cols), PROBE_ROWS)
        first = max(self._done, self._stretch.grid.rows - count)
        newest = self._stretch.read(slice(first, None))
        self._binding.check([Probe(newest, slice(0, self._meta.grid.cols))])
        if self._binding.doubt and self._given == 0:
            log.warning("The first lines are far darker than the model's. Is the shutter closed?")
