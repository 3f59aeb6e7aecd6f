"""A running stream's reports: fault messages and status records."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from elnas.progress import log
from elnas.runtime.clock import utc_stamps
from elnas.runtime.mapping.counts import SPECIAL, column_names, widened
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.options import Fault, WatchOptions
from elnas.runtime.streaming import LineStream
from elnas.scene.labels.legend import Legend

VERSION = 1
SILENT_SECONDS = 0.9  # without a line, so that with polling it is noticed within a second
SILENT_LINES = 5  # that a slow camera may miss instead
POLL_SECONDS = 0.05
LONG_SLIP = 64  # lines, after which the user is told to restart the camera
MESSAGES = {
    "slip": "bytes were dropped or inserted, so the lines are out of step",
    "frozen": "the camera is frozen, and repeats one line",
    "blank": "the camera seems dead, and sends blank lines",
    "lamp": "the lines are too dark to map: the lamp has failed, or the shutter is closed",
}

StatusRecord = dict[str, Any]
WriteStatus = Callable[[list[StatusRecord]], object]


def silent_seconds(line_rate: float | None) -> float:
    """Return the seconds without a line after which a camera at this rate counts as silent."""
    return max(SILENT_SECONDS, SILENT_LINES / line_rate) if line_rate else SILENT_SECONDS


class Monitor:
    """Counts a stream's output, and reports from its own thread, even if the stream is stuck.

    Attributes:
        objects: The number of object records written, if objects are on.
        count_lost: A callback that returns how many records each side output has lost.
    """

    _counts: np.ndarray  # these three cover the current interval
    _novel: int
    _delay: float

    def __init__(self, stream: LineStream, options: WatchOptions, silence: float) -> None:
        self.objects: int | None = None
        self.count_lost: Callable[[], dict[str, int]] = lambda: {"objects": 0, "status": 0}
        self._stream = stream
        self._interval = options.status_seconds
        self._silence = np.inf if "silent" in options.ignored else silence
        self._legend = stream.model.mapper.legend
        self._lock = threading.RLock()
        self._records: SimpleQueue[StatusRecord | None] | None = None
        self._fault: Fault | None = None
        self._is_silent = False
        self._faulty_lines: Counter[str] = Counter()
        self._lines = self._fault_start = self._reloads = 0
        self._start_interval()

    def add(self, strip: Strip) -> None:
        """Count a strip that was sent, and report a fault's start and end."""
        assert strip.arrivals is not None
        lines = len(strip.ids)
        with self._lock:
            self._lines += lines
            self._counts += strip.counts
            self._novel += int(strip.novel.sum())
            self._delay = max(self._delay, time.monotonic() - float(strip.arrivals[0]))
            if strip.fault:
                self._faulty_lines[strip.fault] += lines
            if strip.fault != self._fault:
                self._change_fault(strip)
        if self._stream.needs_restart and strip.top < self._fault_start + LONG_SLIP <= self._lines:
            log.warning(
                "The start of the lines is uncertain, so they stay nodata. Restart the "
                "camera: after a pause of a second, its first byte begins a line."
            )

    def note_reload(self, legend: Legend) -> None:
        """Switch to a `merged` legend."""
        with self._lock:
            self._legend = legend
            self._counts = widened(self._counts, legend)
            self._reloads += 1

    @contextmanager
    def reporting(self, writers: list[WriteStatus]) -> Iterator[None]:
        """During the block, detect silence and pass each status record to the writers."""
        records = self._records = SimpleQueue()
        thread = threading.Thread(target=self._report, args=(records, writers), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._queue_record()
            records.put(None)
            thread.join(timeout=5)  # a stuck reader must not block the exit

    def _change_fault(self, strip: Strip) -> None:
        if strip.fault:
            log.warning(
                f"From line {strip.top} on, {MESSAGES[strip.fault]}. They are sent as nodata."
            )
        else:
            lines = strip.top - self._fault_start
            log.warning(f"From line {strip.top} on, the lines are healthy again, after {lines:,}.")
        self._fault = strip.fault
        self._fault_start = strip.top
        self._queue_record()

    def _report(
        self, records: "SimpleQueue[StatusRecord | None]", writers: list[WriteStatus]
    ) -> None:
        due = time.monotonic() + self._interval
        while True:
            self._check_silence()
            if (now := time.monotonic()) >= due:
                due = max(due + self._interval, now)
                self._queue_record()
            try:
                record = records.get(timeout=min(POLL_SECONDS, due - now))
            except Empty:
                continue
            if record is None:
                return
            for write in list(writers):
                try:
                    write([record])
                except Exception as error:  # a user's callback must not silence the others
                    log.warning(f"The status cannot be written, but the stream goes on: {error!r}")
                    writers.remove(write)

    def _check_silence(self) -> None:
        since = self._stream.waiting_since
        is_silent = since is not None and time.monotonic() - since > self._silence
        if is_silent == self._is_silent or not self._stream.lines_in:
            return
        self._is_silent = is_silent
        if is_silent:
            log.warning(f"The camera is silent after {self._stream.lines_in:,} lines.")
        else:
            log.warning("The camera sends lines again.")
        self._queue_record()

    def _start_interval(self) -> None:
        self._start = time.monotonic()
        self._first_line = self._lines
        self._counts = np.zeros(len(self._legend.values), np.int64)
        self._novel = 0
        self._delay = 0.0

    def _queue_record(self) -> None:
        """Close the current interval with a record."""
        if self._records is None:
            return
        with self._lock:
            self._records.put(self._record())
            self._start_interval()

    def _record(self) -> StatusRecord:
        now = time.monotonic()
        seconds = max(now - self._start, 1e-9)
        lines = self._lines - self._first_line
        lines_in = max(self._stream.lines_in, self._lines)
        pixels = max(int(self._counts.sum()), 1)
        *shares, unknown, nodata = (self._counts / pixels).round(6).tolist()
        return {
            "format": "elnas-status",
            "version": VERSION,
            "time": utc_stamps(np.array([now]))[0],
            "model": self._stream.model.mapper.backend.model_id,
            "seconds": round(seconds, 4),
            "fault": "silent" if self._is_silent else self._fault,
            "lines_in": lines_in,
            "lines_out": self._lines,
            "rate": round(lines / seconds, 1),
            "delay_ms": round(1e3 * self._delay, 2) if lines else None,
            "backlog": lines_in - self._lines,
            "nodata_share": nodata,
            "unknown_share": unknown,
            "novel_share": round(self._novel / max(int(self._counts[:-1].sum()), 1), 6),
            "shares": dict(zip(column_names(self._legend)[:-SPECIAL], shares, strict=True)),
            "faulty_lines": dict(self._faulty_lines),
            "dim_lines": self._stream.detector.dim_lines,
            "objects": self.objects,
            "lost_records": self.count_lost(),
            "reloads": self._reloads,
            "refused_reloads": self._stream.offers.refusals,
        }
