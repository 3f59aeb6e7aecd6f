"""From a push-broom sensor's lines to lines of classes."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.options import Fault
from elnas.runtime.streaming.buffer import HeldLines
from elnas.runtime.streaming.faults.layout import Layout
from elnas.runtime.streaming.faults.watch import Verdict, Watch
from elnas.runtime.streaming.reload import BoundModel, PendingReload
from elnas.scene.base import Metadata
from elnas.scene.lines import BACKLOG_BYTES, FLUSH, LineReader
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding

GAP = None  # in place of a line: no window spans this point
DEFAULT_BATCH = 32
CATCH_UP_LINES = 64  # that are classified together if they are all there, whatever the batch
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

    The lines of a fault are nodata, and one that may begin a fault waits for up to three more.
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
    events = LineStream(BoundModel(mapper, binding), batch).events(lines)
    return (event for event in events if isinstance(event, Strip))


class LineStream:
    """Passes lines through the watch for faults, and the healthy ones through a model.

    Args:
        model: The first model.
        batch: How many lines are classified together.
        reader: Where the lines come from. They then need no copying, a stream that has fallen
            behind takes several batches at once, and after a slip they can be cut anew.
        scores: The layers to keep, of "confidence" and "novelty".
        ignored: The faults not to look for.

    Attributes:
        offers: Models that are to take over.
        waiting_since: When it began to wait for the next line, while it does.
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
        self._most_lines = min(CATCH_UP_LINES, BACKLOG_BYTES // line_bytes)
        layout = Layout(*shape[1:], is_bil=reader.is_bil) if reader else None
        self._watch = Watch(model, layout, ignored)
        self._held = HeldLines(meta, model.mapper)
        self._unjudged: list[np.ndarray] = []
        self._arrivals: deque[float] = deque()  # of the lines that have not left
        self._faults: deque[Fault | None] = deque()  # of the held lines, some of which may be fill
        self._given = 0

    @property
    def lines_in(self) -> int:
        """How many lines have arrived."""
        return self._given + len(self._arrivals) + (self._reader.backlog if self._reader else 0)

    @property
    def dim_lines(self) -> int:
        """How many lines were mapped though they are darker than every class."""
        return self._watch.dim_lines

    @property
    def needs_restart(self) -> bool:
        """Whether a pipe's bytes have slipped, and the start of its lines has not been found."""
        return bool(self._reader and self._watch.slips.reading)

    def events(self, lines: Iterable[np.ndarray | None]) -> Iterator[Event]:
        """Yield the map of these lines, its gaps, and each model as it takes over."""
        with self._held:
            yield from self._events(iter(lines))

    def close(self) -> None:
        """Free the present model and those that were offered."""
        self._held.close()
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
                self._watch.slips.reading = None
                self._tell_reader()
                yield GAP
            elif line is FLUSH:
                yield from self._judge(is_last=True)
                yield from self._map(self._held.waiting - self.model.mapper.card.radius)
            elif self._take(line):
                yield from self._judge(is_last=False)
                ready = max(self._held.waiting - self.model.mapper.card.radius, 0)
                yield from self._map(ready - ready % self._batch)
        self.waiting_since = None
        yield from self._end()
        if self.model.binding.doubt and not self.model.binding.checked:
            raise self.model.binding.doubt

    def _take(self, line: np.ndarray) -> bool:
        """Take a line in, and return whether it may complete a batch."""
        expected = self._meta.grid.cols, self._meta.bands
        if line.shape != expected or not np.can_cast(line.dtype, self._meta.dtype):
            raise ElnasError(
                f"A line has the shape {line.shape} and the type {line.dtype}; expected "
                f"{expected} (columns, bands) and {self._meta.dtype}."
            )
        reader = self._reader
        self.waiting_since = None
        self._unjudged.append(line.astype(self._meta.dtype, copy=reader is None))
        self._arrivals.append(reader.arrival if reader else time.monotonic())
        ready = len(self._arrivals) - self.model.mapper.card.radius
        if ready < self._batch:
            return False
        return ready >= self._most_lines or reader is None or not reader.backlog

    def _end(self) -> Iterator[Event]:
        """Yield all waiting lines, mapped as the bottom of a scene."""
        yield from self._judge(is_last=True)
        yield from self._end_stretch()

    def _end_stretch(self) -> Iterator[Strip]:
        yield from self._map(self._held.waiting)
        self._held.restart()

    def _judge(self, is_last: bool) -> Iterator[Event]:
        """Hold the healthy lines for the model, and yield the others as nodata."""
        if self.offers and self._unjudged and self._watch.fault != "slip":
            is_healthy = self._watch.fault is None
            if model := self.offers.suitable(self._unjudged, self._given, is_healthy):
                yield self._take_over(model)
        if self._reader:
            self._watch.start_after_pause = self._reader.start_after_pause()
        faulty: list[np.ndarray] = []
        fault = None
        while self._unjudged and (verdict := self._watch.judge(self._unjudged, is_last)):
            is_mapped = verdict.is_fill or not verdict.fault
            if faulty and (is_mapped or verdict.fault != fault):
                yield self._blank(faulty, fault)
                faulty = []
            fault = verdict.fault
            if verdict.spoils_previous and self._held.waiting:
                faulty += self._held.newest(1)
                self._held.drop_last()
                self._faults.pop()
            lines = self._next_lines(verdict)
            if is_mapped:
                self._held.extend(lines)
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

    def _next_lines(self, verdict: Verdict) -> list[np.ndarray]:
        """Remove the judged lines from those that wait, and return the ones that count."""
        lines = self._unjudged
        count = verdict.lines
        self._unjudged = lines[count:]
        if self._reader and verdict.next_start is not None:
            were_dropped = verdict.next_start > lines[0].nbytes // 2  # else bytes were inserted
            count = int(were_dropped)
            self._reader.unread(lines, verdict.next_start)
            self._unjudged = []
            for _ in lines[count:]:
                self._arrivals.pop()
        return lines[:count]

    def _take_over(self, model: BoundModel) -> BoundModel:
        self._held.set_mapper(model.mapper)
        self.model.close()
        self.model = model
        self._watch.set_model(model)
        log.info(f"The reloaded model and references take over at line {self._given}.")
        return model

    def _map(self, count: int) -> Iterator[Strip]:
        """Yield the map of so many held lines, in one strip for each run of fill or of data."""
        if count > 0 and not (self.model.binding.checked or self._watch.is_in_shadow):
            self._check(self._held.newest(self._held.waiting))
        while count > 0:
            fault = self._faults.popleft()
            lines = 1
            while lines < count and self._faults[0] == fault:
                self._faults.popleft()
                lines += 1
            count -= lines
            strip = self._held.map(lines, self.model.binding.recipe, self._scores)
            yield self._numbered(strip, fault)

    def _blank(self, lines: list[np.ndarray], fault: Fault | None) -> Strip:
        if fault == "lamp" and not (self.model.binding.checked or self._given):
            self._check(lines)
        painter = self.model.mapper.painter
        strip = painter.blank_strip(len(lines), self._meta.grid.cols, self._scores)
        return self._numbered(strip, fault)

    def _numbered(self, strip: Strip, fault: Fault | None) -> Strip:
        strip.top = self._given
        strip.fault = fault
        strip.arrival = self._arrivals[0]
        for _ in range(len(strip.ids)):
            self._arrivals.popleft()
        self._given += len(strip.ids)
        return strip

    def _check(self, lines: list[np.ndarray]) -> None:
        """Refuse lines in other units than the model's."""
        self.model.check(lines)
        if self.model.binding.doubt and self._given == 0:
            log.warning("The first lines are far darker than the model's. Is the shutter closed?")
