"""Raw sensor lines from a pipe, as an ENVI header describes them."""

import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.formats.envi.reader import read_header

BACKLOG_BYTES = 64 << 20  # read ahead, so that the sensor is not held up while a batch runs
CHUNK_BYTES = 64 << 10  # of short lines that are read at once, if they are there
PIPE_BYTES = 1 << 20
REFILL_SECONDS = 0.005  # the polling interval while the backlog is full
RECENT_LINES = 256  # a misalignment within this many lines of a pause is attributed to it
POLL_SECONDS = 0.05  # the polling interval for `stop`

FLUSH = np.zeros((0, 0))  # in place of a line: no more are coming for now


class Chunk(NamedTuple):
    """Bytes from the pipe: at least the rest of a line, unless the stream ends."""

    data: np.ndarray
    arrival: float
    is_last: bool = False
    resumes_at: int | None = None  # the first of them that came after a pause


class LineReader:
    """Reads a camera's lines from a pipe.

    Args:
        header_path: An ENVI header that gives width, bands, type, interleave and offset. Its line
            count is not used.

    Attributes:
        meta: The lines' metadata, as `classify_lines` takes it.
        is_bil: Whether a line comes band after band.
        is_stopped: Whether `stop` was called.
        arrival: When the last yielded line arrived, on the monotonic clock.
        is_lost: Set it while the lines are misaligned. The first byte after a pause then begins
            a line, as it does when the camera is started again.
    """

    def __init__(self, header_path: Path | str) -> None:
        header = read_header(Path(header_path))
        self.meta = header.metadata(1, (header.path,))
        self.is_bil = header.interleave != "bip"
        self.is_stopped = False
        self.is_lost = False
        self.arrival = 0.0
        self._offset = header.integer("header offset", 0)
        if header.interleave == "bsq" and self.meta.bands > 1:
            raise ElnasError(f"{header_path} says bsq, which has no whole lines; use bil or bip.")
        self._size = self.meta.grid.cols * self.meta.bands * self.meta.dtype.itemsize
        self._spare: list[bytearray] = []
        self._whole: deque[np.ndarray] = deque()  # lines that are not yielded yet
        self._part = np.zeros(0, np.uint8)  # and the bytes of the line after them
        self._chunk_bytes = max(CHUNK_BYTES // self._size, 1) * self._size
        self._received = 0  # bytes that have entered the queue
        self._taken = 0  # and left it
        self._origin = 0  # a byte at which a line begins
        self._resumption: int | None = None  # the first byte after the last pause

    @property
    def backlog(self) -> int:
        """How many lines have arrived and are not yielded yet."""
        return len(self._whole) + (len(self._part) + self._received - self._taken) // self._size

    def start_after_pause(self) -> int | None:
        """Return the byte of a line at which the camera resumed after a recent pause, if any."""
        recent = RECENT_LINES * self._size + self._chunk_bytes
        if self._resumption is None or self._taken - self._resumption > recent:
            return None
        return (self._resumption - self._origin) % self._size

    def stop(self) -> None:
        """End the stream after the lines that have arrived. A signal handler may call this."""
        self.is_stopped = True

    def read(
        self, descriptor: int, gap_seconds: float | None = None, flush_seconds: float | None = None
    ) -> Iterator[np.ndarray | None]:
        """Yield `[cols, bands]` lines, and None where none came for `gap_seconds`.

        With `flush_seconds`, `FLUSH` comes after a pause that long, and before any gap or end.
        """
        queue: SimpleQueue[Chunk | OSError] = SimpleQueue()
        self._received = self._taken = self._origin = 0
        self._whole.clear()
        self._part = self._part[:0]
        abandoned = threading.Event()
        pause = min(gap_seconds or np.inf, flush_seconds or np.inf)
        arguments = descriptor, queue, abandoned, pause / 2
        threading.Thread(target=self._read_ahead, args=arguments, daemon=True).start()
        try:
            yield from self._lines(
                self._chunks(queue, min(POLL_SECONDS, pause)), gap_seconds or np.inf, flush_seconds
            )
        finally:
            abandoned.set()

    def unread(self, lines: Sequence[np.ndarray], first_byte: int) -> None:
        """Push back the last yielded lines, and split them again starting at this byte."""
        whole = [line.ravel("K").view(np.uint8) for line in (*lines, *self._whole)]
        data = np.concatenate([*whole, self._part])[first_byte:]
        self._whole.clear()
        self._part = self._part[:0]
        self._cut(data)

    def _lines(
        self, chunks: Iterator[Chunk | float], gap_seconds: float, flush_seconds: float | None
    ) -> Iterator[np.ndarray | None]:
        flushes = flush_seconds is not None
        pause = min(gap_seconds, flush_seconds or np.inf)
        waited = 0.0
        restarts = False
        for chunk in chunks:
            if isinstance(chunk, Chunk):
                self._add(chunk, restarts)
                yield from self._drain(flushes=False)
                waited = 0.0
                restarts = False
                continue
            if waited < pause <= chunk:
                yield from self._drain(flushes)
                restarts = self.is_lost
            if waited < gap_seconds <= chunk or (restarts and self.is_lost):
                yield None
            waited = chunk
        yield from self._drain(flushes)
        if len(self._part) and not self.is_stopped:  # Ctrl-C also stops the camera, mid-line
            raise ElnasError(
                f"The stream ended after {self._taken // self._size} whole lines and "
                f"{len(self._part):,} of the next one's {self._size:,} bytes. If it was not cut, "
                f"check {self.meta.files[0]}."
            )

    def _drain(self, flushes: bool) -> Iterator[np.ndarray]:
        """Yield the whole lines. The consumer may `unread` some, even after `FLUSH`."""
        while True:
            while self._whole:
                yield self._whole.popleft()
            if flushes:
                yield FLUSH
            if not self._whole:
                return

    def _add(self, chunk: Chunk, restarts: bool) -> None:
        self.arrival = chunk.arrival
        if chunk.resumes_at is not None:
            self._resumption = self._taken + chunk.resumes_at
        self._taken += len(chunk.data)
        if restarts:
            self._cut(chunk.data[chunk.resumes_at :])
        elif len(self._part):
            self._cut(np.concatenate([self._part, chunk.data]))
        elif len(chunk.data) == self._size:
            self._whole.extend(self._as_lines(chunk.data))
        else:
            self._cut(chunk.data)

    def _cut(self, data: np.ndarray) -> None:
        """Split the newest bytes, which begin with a line. Later chunks will end where lines do."""
        count = len(data) // self._size
        whole = data[: count * self._size].copy()  # which aligns its values
        self._whole.extend(self._as_lines(whole))
        self._part = data[count * self._size :]
        self._origin = self._taken - len(self._part)

    def _as_lines(self, data: np.ndarray) -> np.ndarray:
        values = data.view(self.meta.dtype)
        if self.is_bil:
            return values.reshape(-1, self.meta.bands, self.meta.grid.cols).swapaxes(1, 2)
        return values.reshape(-1, self.meta.grid.cols, self.meta.bands)

    def _chunks(
        self, queue: "SimpleQueue[Chunk | OSError]", poll: float
    ) -> Iterator[Chunk | float]:
        """Yield what the pipe brings, and while it brings nothing, the seconds so far."""
        waiting_since = time.monotonic()
        left = None  # chunks, once the stream is stopped
        while left != 0:
            if self.is_stopped and left is None:
                time.sleep(POLL_SECONDS)  # for what is still in the pipe
                left = queue.qsize()
                continue
            try:
                chunk = queue.get(timeout=poll)
            except Empty:
                yield time.monotonic() - waiting_since
                continue
            if isinstance(chunk, OSError):
                count = self._taken // self._size
                raise ElnasError(f"The stream failed after {count} lines: {chunk}") from chunk
            yield chunk
            if chunk.is_last:
                return
            waiting_since = time.monotonic()
            left = left and left - 1

    def _new_buffer(self) -> np.ndarray:
        """Return a buffer for a chunk. Fresh memory is slow, so released buffers are reused."""
        memory = self._spare.pop() if self._spare else bytearray(self._chunk_bytes)
        buffer = np.frombuffer(memory, np.uint8)  # every view of it keeps this array alive
        weakref.finalize(buffer, self._spare.append, memory)
        return buffer

    def _read_ahead(
        self,
        descriptor: int,
        queue: "SimpleQueue[Chunk | OSError]",
        abandoned: threading.Event,
        pause: float,
    ) -> None:
        most_chunks = max(BACKLOG_BYTES // self._chunk_bytes, 2)
        _widen_pipe(descriptor)
        try:
            skip = self._offset
            while skip and (skipped := len(os.read(descriptor, min(skip, PIPE_BYTES)))):
                skip -= skipped
            with open(descriptor, "rb", buffering=0, closefd=False) as pipe:
                while not abandoned.is_set():
                    if queue.qsize() >= most_chunks:
                        time.sleep(REFILL_SECONDS)
                        continue
                    begun = (self._received - self._origin) % self._size
                    buffer = self._new_buffer()[: self._chunk_bytes - begun]
                    chunk = _fill(pipe, buffer, self._size - begun, pause)
                    self._received += len(chunk.data)
                    queue.put(chunk)
                    if chunk.is_last:
                        return
        except OSError as error:
            queue.put(error)


def _fill(pipe: FileIO, buffer: np.ndarray, least: int, pause: float) -> Chunk:
    """Read at least `least` bytes, unless the stream ends. A wait beyond `pause` is recorded."""
    filled = 0
    resumes_at = None
    now = time.monotonic()
    while filled < least and (count := pipe.readinto(buffer[filled:].data)):
        before = now
        now = time.monotonic()
        if now - before > pause:
            resumes_at = filled
        filled += count
    return Chunk(buffer[:filled], now, filled < least, resumes_at)


def _widen_pipe(descriptor: int) -> None:
    """Let a pipe hold whole lines. At its usual 64 KiB, both ends wait several times for each."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # it is not a pipe, or the system's limit is lower
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
