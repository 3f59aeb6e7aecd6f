"""Raw sensor lines from a pipe, as an ENVI header describes them."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.formats.envi import read_header

BACKLOG_BYTES = 64 << 20  # read ahead, so that the sensor is not held up while a batch runs
PIPE_BYTES = 1 << 20
REFILL_SECONDS = 0.005  # between looks at a full backlog, which is then filled up in one go
POLL_SECONDS = 0.05  # between looks at whether the stream was stopped

Chunk = np.ndarray | OSError  # a line's bytes, fewer at the end of the stream, or why it failed


class LineReader:
    """Reads a camera's lines from a pipe.

    Args:
        header_path: An ENVI header that gives width, bands, type, interleave and offset. Its line
            count is not used.

    Attributes:
        meta: The lines' metadata, as `classify_lines` takes it.
        is_stopped: Whether `stop` was called.
    """

    def __init__(self, header_path: Path | str) -> None:
        header = read_header(Path(header_path))
        self.meta = header.metadata(1, (header.path,))
        self.is_stopped = False
        self._interleave = header.interleave
        self._offset = header.integer("header offset", 0)
        if self._interleave == "bsq" and self.meta.bands > 1:
            raise ElnasError(f"{header_path} says bsq, which has no whole lines; use bil or bip.")
        self._size = self.meta.grid.cols * self.meta.bands * self.meta.dtype.itemsize
        self._queue: SimpleQueue[Chunk] = SimpleQueue()
        self._spare: list[bytearray] = []

    @property
    def has_backlog(self) -> bool:
        """Whether the next line, or the stream's end, has arrived already."""
        return not self._queue.empty()

    def stop(self) -> None:
        """End the stream after the lines that have arrived. A signal handler may call this."""
        self.is_stopped = True

    def read(
        self, descriptor: int, gap_seconds: float | None = None
    ) -> Iterator[np.ndarray | None]:
        """Yield `[cols, bands]` lines, and None where none came for `gap_seconds`."""
        queue = self._queue = SimpleQueue()
        abandoned = threading.Event()
        arguments = descriptor, queue, abandoned
        threading.Thread(target=self._read_ahead, args=arguments, daemon=True).start()
        try:
            yield from self._lines(self._chunks(queue, gap_seconds))
        finally:
            abandoned.set()

    def _lines(self, chunks: Iterator[Chunk | None]) -> Iterator[np.ndarray | None]:
        count = 0
        for chunk in chunks:
            if chunk is None:
                yield None
            elif isinstance(chunk, OSError):
                raise ElnasError(f"The stream failed after {count} lines: {chunk}") from chunk
            elif len(chunk) == self._size:
                count += 1
                yield self._as_line(chunk)
            elif not len(chunk) or self.is_stopped:  # Ctrl-C also stops the camera, mid-line
                return
            else:
                raise ElnasError(
                    f"The stream ended after {count} whole lines and {len(chunk):,} of the next "
                    f"one's {self._size:,} bytes. If it was not cut, check {self.meta.files[0]}."
                )

    def _as_line(self, chunk: np.ndarray) -> np.ndarray:
        values = chunk.view(self.meta.dtype)
        if self._interleave == "bip":
            return values.reshape(-1, self.meta.bands)
        return values.reshape(self.meta.bands, -1).T

    def _chunks(
        self, queue: "SimpleQueue[Chunk]", gap_seconds: float | None
    ) -> Iterator[Chunk | None]:
        """Yield what the pipe brings, and None for each gap, until the stream is stopped."""
        poll = min(POLL_SECONDS, gap_seconds or POLL_SECONDS)
        waiting_since = time.monotonic()
        while not self.is_stopped:
            chunk: Chunk | None
            try:
                chunk = queue.get(timeout=poll)
            except Empty:
                if gap_seconds is None or time.monotonic() - waiting_since < gap_seconds:
                    continue
                chunk = None
            yield chunk
            waiting_since = time.monotonic()
        time.sleep(POLL_SECONDS)  # for what is still in the pipe
        for _ in range(queue.qsize()):
            yield queue.get()

    def _new_line(self) -> np.ndarray:
        """Return room for a line. Fresh memory is slow, so that of dropped lines is used again."""
        memory = self._spare.pop() if self._spare else bytearray(self._size)
        line = np.frombuffer(memory, np.uint8)  # every view of it keeps this array alive
        weakref.finalize(line, self._spare.append, memory)
        return line

    def _read_ahead(
        self, descriptor: int, queue: "SimpleQueue[Chunk]", abandoned: threading.Event
    ) -> None:
        most_lines = max(BACKLOG_BYTES // self._size, 2)
        _widen_pipe(descriptor)
        try:
            skip = self._offset
            while skip and (skipped := len(os.read(descriptor, min(skip, PIPE_BYTES)))):
                skip -= skipped
            with open(descriptor, "rb", buffering=0, closefd=False) as pipe:
                while not abandoned.is_set():
                    if queue.qsize() >= most_lines:
                        time.sleep(REFILL_SECONDS)
                        continue
                    line = self._new_line()
                    filled = 0
                    while filled < self._size and (count := pipe.readinto(line[filled:].data)):
                        filled += count
                    queue.put(line[:filled])
                    if filled < self._size:
                        return
        except OSError as error:
            queue.put(error)


def _widen_pipe(descriptor: int) -> None:
    """Let a pipe hold whole lines. At its usual 64 KiB, both ends wait several times for each."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # it is no pipe, or the system's limit is lower
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
