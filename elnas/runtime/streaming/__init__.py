"""Classifies a push-broom sensor's lines as they arrive."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.options import Fault
from elnas.runtime.streaming.buffer import LineBuffer
from elnas.runtime.streaming.faults.detector import Diagnosis, FaultDetector
from elnas.runtime.streaming.reload import BoundModel, PendingReload
from elnas.scene.base import Metadata
from elnas.scene.lines import BACKLOG_BYTES, FLUSH, LineReader
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding

GAP = None  # in place of a line: the model never looks across a gap
DEFAULT_BATCH = 32
CATCH_UP_LINES = 64  # mapped together if they have all arrived, whatever the batch size
MAX_BATCH_BYTES = 1 << 30

Event = Strip | BoundModel | None  # the next lines, the model that maps from here on, or `GAP`


def classify_lines(
    mapper: Mapper,
    lines: Iterable[np.ndarray | None],
    meta: Metadata,
    read: ReadOptions | None = None,
    batch: int = DEFAULT_BATCH,
) -> Iterator[np.ndarray]:
    """Yield `[cols]` class ids for each `[cols, bands]` line, radius + batch lines later at most.

    Faulty lines are nodata, and a line that may start a fault waits for up to three more. Lines
    are copied on arrival, so the source may reuse its buffer. If the source raises `ElnasError` or
    `KeyboardInterrupt`, the lines before that are yielded first.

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
    events = LineStream(BoundModel(mapper, binding), batch).events(lines)
    return (event for event in events if isinstance(event, Strip))


class LineStream:
    """Checks lines for faults, and maps the healthy ones in batches.

    Args:
        reader: The source of the lines, if it is a pipe. Lines then need no copying, a stream that
            has fallen behind maps several batches at once, and a slip can be reframed.
        scores: The layers to keep, of "confidence" and "novelty".
        ignored: The faults not to check for.

    Attributes:
        offers: The model that waits to take over, if any.
        waiting_since: When the wait for the next line began; None while it is not waiting.
    """

    def __init__(
        self,
        model: BoundModel,
        batch: int,
        reader: LineReader | None = None,
        scores: tuple[str, ...] = (),
        ignored: Collection[str] = (),
    ) -> None:
        meta = self._meta = model.binding.meta
        shape = batch + 2 * model.mapper.card.radius, meta.grid.cols, meta.bands
        line_bytes = meta.grid.cols * meta.bands * meta.dtype.itemsize
        if shape[0] * line_bytes > MAX_BATCH_BYTES:
            raise ElnasError(
                f"{shape[0]} lines of {shape[1:]} exceed 1 GiB. Lower ", Option("batch"), "."
            )
        self.model = model
        self.offers = PendingReload()
        self.waiting_since: float | None = None
        self._batch = batch
        self._reader = reader
        self._scores = scores
        self._max_lines = min(CATCH_UP_LINES, BACKLOG_BYTES // line_bytes)
        self.detector = FaultDetector(model, reader, ignored)
        self._buffer = LineBuffer(meta, model.mapper)
        self._unchecked: list[np.ndarray] = []
        self._arrivals: deque[float] = deque()  # of the lines not yet sent
        self._faults: deque[Fault | None] = deque()  # of the buffered lines, which may be fill
        self._lines_out = 0

    @property
    def lines_in(self) -> int:
        """How many lines have arrived."""
        return self._lines_out + len(self._arrivals) + (self._reader.backlog if self._reader else 0)

    @property
    def needs_restart(self) -> bool:
        """Whether a pipe has slipped, and the start of its lines has not been found."""
        return bool(self._reader and self.detector.slips.framing)

    def events(self, lines: Iterable[np.ndarray | None]) -> Iterator[Event]:
        """Yield the map of these lines, its gaps, and each model as it takes over."""
        with self._buffer:
            yield from self._events(iter(lines))

    def close(self) -> None:
        """Free the current model and any pending one."""
        self._buffer.close()
        self.offers.close()
        self.model.close()

    def _events(self, source: Iterator[np.ndarray | None]) -> Iterator[Event]:
        while True:
            self.waiting_since = self.waiting_since or time.monotonic()
            try:
                line = next(source)
            except StopIteration:
                break
            except (ElnasError, KeyboardInterrupt):
                yield from self._end()
                raise
            if line is GAP:
                yield from self._end()
                self.detector.slips.framing = None
                self._tell_reader()
                yield GAP
            elif line is FLUSH:
                yield from self._diagnose(is_last=True)
                yield from self._map(self._buffer.waiting - self.model.mapper.card.radius)
            elif self._take(line):
                yield from self._diagnose(is_last=False)
                ready = max(self._buffer.waiting - self.model.mapper.card.radius, 0)
                yield from self._map(ready - ready % self._batch)
        self.waiting_since = None
        yield from self._end()
        if self.model.binding.deferred_error and not self.model.binding.checked:
            raise self.model.binding.deferred_error

    def _take(self, line: np.ndarray) -> bool:
        """Queue a line, and return whether it may complete a batch."""
        expected = self._meta.grid.cols, self._meta.bands
        if line.shape != expected or not np.can_cast(line.dtype, self._meta.dtype):
            raise ElnasError(
                f"A line has the shape {line.shape} and the type {line.dtype}; expected "
                f"{expected} (columns, bands) and {self._meta.dtype}."
            )
        reader = self._reader
        self.waiting_since = None
        self._unchecked.append(line.astype(self._meta.dtype, copy=reader is None))
        self._arrivals.append(reader.arrival if reader else time.monotonic())
        ready = len(self._arrivals) - self.model.mapper.card.radius
        if ready < self._batch:
            return False
        return ready >= self._max_lines or reader is None or not reader.backlog

    def _end(self) -> Iterator[Event]:
        """Yield all waiting lines, mapped as the bottom of a scene."""
        yield from self._diagnose(is_last=True)
        yield from self._end_stretch()

    def _end_stretch(self) -> Iterator[Strip]:
        yield from self._map(self._buffer.waiting)
        self._buffer.restart()

    def _diagnose(self, is_last: bool) -> Iterator[Event]:
        """Buffer the healthy lines for the model, and yield the faulty ones as nodata."""
        if self.offers and self._unchecked and self.detector.fault != "slip":
            is_healthy = self.detector.fault is None
            if model := self.offers.suitable(self._unchecked, self._lines_out, is_healthy):
                yield self._take_over(model)
        faulty: list[np.ndarray] = []
        fault = None
        while self._unchecked and (diagnosis := self.detector.diagnose(self._unchecked, is_last)):
            is_mapped = diagnosis.is_fill or not diagnosis.fault
            if faulty and (is_mapped or diagnosis.fault != fault):
                yield self._blank(faulty, fault)
                faulty = []
            fault = diagnosis.fault
            if diagnosis.taints_previous and self._buffer.waiting:
                faulty += self._buffer.newest(1)
                self._buffer.drop_last()
                self._faults.pop()
            lines = self._next_lines(diagnosis)
            if is_mapped:
                self._buffer.extend(lines)
                self._faults.extend([fault] * len(lines))
            else:
                yield from self._end_stretch()
                faulty += lines
        if faulty:
            yield self._blank(faulty, fault)
        self._tell_reader()

    def _tell_reader(self) -> None:
        if self._reader:
            self._reader.is_lost = self.needs_restart

    def _next_lines(self, diagnosis: Diagnosis) -> list[np.ndarray]:
        """Remove the diagnosed lines from the queue, and return those that get an output line."""
        lines = self._unchecked
        count = diagnosis.lines
        self._unchecked = lines[count:]
        if self._reader and diagnosis.next_start is not None:
            were_dropped = diagnosis.next_start > lines[0].nbytes // 2  # else bytes were inserted
            count = int(were_dropped)
            self._reader.unread(lines, diagnosis.next_start)
            self._unchecked = []
            for _ in lines[count:]:
                self._arrivals.pop()
        return lines[:count]

    def _take_over(self, model: BoundModel) -> BoundModel:
        self._buffer.set_mapper(model.mapper)
        self.model.close()
        self.model = model
        self.detector.set_model(model)
        log.info(f"The reloaded model and references take over at line {self._lines_out}.")
        return model

    def _map(self, count: int) -> Iterator[Strip]:
        """Map this many buffered lines, with one strip for each run of fill or of data."""
        if count > 0 and not (self.model.binding.checked or self.detector.is_in_shadow):
            self._check(self._buffer.newest(self._buffer.waiting))
        for fault, run in groupby([self._faults.popleft() for _ in range(count)]):
            strip = self._buffer.map(len(list(run)), self.model.binding.recipe, self._scores)
            yield self._numbered(strip, fault)

    def _blank(self, lines: list[np.ndarray], fault: Fault | None) -> Strip:
        if fault == "lamp" and not (self.model.binding.checked or self._lines_out):
            self._check(lines)
        rows = slice(0, len(lines))
        strip = Strip(self.model.mapper.legend, rows, self._meta.grid.cols, self._scores)
        strip.store_nodata(rows, slice(None))
        return self._numbered(strip, fault)

    def _numbered(self, strip: Strip, fault: Fault | None) -> Strip:
        strip.top = self._lines_out
        strip.fault = fault
        strip.arrivals = np.array([self._arrivals.popleft() for _ in range(len(strip.ids))])
        self._lines_out += len(strip.ids)
        return strip

    def _check(self, lines: list[np.ndarray]) -> None:
        """Raise if the lines are not in the model's units."""
        self.model.check(lines)
        if self.model.binding.deferred_error and self._lines_out == 0:
            log.warning("The first lines are far darker than the model's. Is the shutter closed?")
