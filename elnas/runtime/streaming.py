"""From a push-broom sensor's lines to lines of classes."""

from collections.abc import Iterable, Iterator

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.mapper import Mapper, Strip
from elnas.runtime.sweeps import Sweeps
from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.values.binding import PROBE_ROWS, Binding, Probe

GAP = None  # in place of a line: no window spans this point
DEFAULT_BATCH = 32
MAX_BATCH_BYTES = 1 << 30
SPARE_BYTES = 16 << 20  # for mapped lines, so that the ones still needed are seldom moved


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
    mapper: Mapper, lines: Iterable[np.ndarray | None], binding: Binding, batch: int
) -> Iterator[Strip]:
    """Yield the map of `classify_lines` a batch at a time."""
    held = _HeldLines(mapper, binding, batch)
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


class _HeldLines:
    """The lines that wait for their classes, after the `radius` lines that came before them."""

    def __init__(self, mapper: Mapper, binding: Binding, batch: int) -> None:
        meta = binding.meta
        self._mapper = mapper
        self._binding = binding
        self._meta = meta
        self._batch = batch
        self._radius = mapper.card.radius
        shape = batch + 2 * self._radius, meta.grid.cols, meta.bands
        line_bytes = meta.grid.cols * meta.bands * meta.dtype.itemsize
        if shape[0] * line_bytes > MAX_BATCH_BYTES:
            raise ElnasError(f"{shape[0]} lines of {shape[1:]} exceed 1 GiB. Lower --batch.")
        spare = min(8 * self._radius, SPARE_BYTES // line_bytes)
        self._capacity = max(batch, spare) + 2 * self._radius
        self._sweeps = Sweeps(mapper.backend)
        self._lines: np.ndarray | None = None
        self._count = 0  # lines in the buffer
        self._done = 0  # of those, the ones that are mapped and kept as context
        self._given = 0  # lines mapped since the start

    def add(self, line: np.ndarray) -> list[Strip]:
        """Take a line in, and return the batch that it completes, if any."""
        expected = self._meta.grid.cols, self._meta.bands
        if line.shape != expected or not np.can_cast(line.dtype, self._meta.dtype):
            raise ElnasError(
                f"A line has the shape {line.shape} and the type {line.dtype}; expected "
                f"{expected} (columns, bands) and {self._meta.dtype}."
            )
        if self._lines is None:  # in the line's own memory order, so that a copy is one move
            shape = self._capacity, *expected
            self._lines = np.empty(shape, self._meta.dtype)
            if line.strides[0] < line.strides[1]:
                self._lines = self._lines.reshape(shape[0], *expected[::-1]).swapaxes(1, 2)
        self._lines[self._count] = line
        self._count += 1
        if self._count - self._done < self._batch + self._radius:
            return []
        strips = self._map(self._count - self._radius)
        self._done = self._count - self._radius
        if self._count + self._batch > self._capacity:
            dropped = max(self._count - 2 * self._radius, 0)
            self._lines[: self._count - dropped] = self._lines[dropped : self._count]
            self._count -= dropped
            self._done -= dropped
            self._sweeps.drop_rows(dropped)
        return strips

    def end(self) -> list[Strip]:
        """Return all waiting lines, mapped as the bottom of a scene."""
        strips = self._map(self._count)
        self._count = self._done = 0
        self._sweeps.restart()
        return strips

    def _map(self, stop: int) -> list[Strip]:
        if self._lines is None or stop == self._done:
            return []
        lines = self._lines[: self._count]
        if not self._binding.checked:
            newest = lines[self._done :][-PROBE_ROWS:]
            self._binding.check([Probe(newest, slice(0, self._meta.grid.cols))])
            if self._binding.doubt and self._given == 0:
                log.warning(
                    "The first lines are far darker than the model's. Is the shutter closed?"
                )
        scene = Excerpt.of_lines(self._meta, lines)
        rows = slice(self._done, stop)
        strip = self._mapper.map_lines(scene, rows, self._binding.converter, self._sweeps)
        strip.top = self._given
        self._given += len(strip.ids)
        return [strip]
