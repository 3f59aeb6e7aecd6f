"""Raw sensor lines from a pipe, as an ENVI header describes them."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, Queue

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.formats.envi import read_header

BACKLOG_BYTES = 64 << 20  # read ahead, so that the sensor is not held up while a batch runs
PIPE_BYTES = 1 << 20


class LineReader:
    """The header gives width, bands, type, interleave and offset. Its line count is not used."""

    def __init__(self, header_path: Path) -> None:
        header = read_header(header_path)
        self.meta = header.metadata(1, (header_path,))
        self._interleave, self._offset = header.interleave, header.integer("header offset", 0)
        if self._interleave == "bsq" and self.meta.bands > 1:
            raise ElnasError(f"{header_path} says bsq, which has no whole lines; use bil or bip.")
        self._size = self.meta.grid.cols * self.meta.bands * self.meta.dtype.itemsize

    def read(
        self, descriptor: int, gap_seconds: float | None = None
    ) -> Iterator[np.ndarray | None]:
        """Yield `[cols, bands]` lines, and None where none came for `gap_seconds`."""
        queue: Queue[np.ndarray | OSError] = Queue(max(BACKLOG_BYTES // self._size, 2))
        threading.Thread(target=self._pump, args=(descriptor, queue), daemon=True).start()
        count, shape = 0, (self.meta.grid.cols, self.meta.bands)
        while True:
            try:
                data = queue.get(timeout=gap_seconds)
            except Empty:
                yield None
                continue
            if isinstance(data, OSError):
                raise ElnasError(f"The stream failed after {count} lines: {data}") from data
            if not len(data):
                return
            if len(data) < self._size:
                raise ElnasError(
                    f"The stream ended after {count} whole lines and {len(data):,} of the next "
                    f"one's {self._size:,} bytes. If it was not cut, check {self.meta.files[0]}."
                )
            count += 1
            order = "C" if self._interleave == "bip" else "F"
            yield data.view(self.meta.dtype).reshape(shape, order=order)  # type: ignore[call-overload]

    def _pump(self, descriptor: int, queue: "Queue[np.ndarray | OSError]") -> None:
        try:
            skip = self._offset
            while skip and (skipped := len(os.read(descriptor, min(skip, PIPE_BYTES)))):
                skip -= skipped
            with open(descriptor, "rb", buffering=0, closefd=False) as pipe:
                while True:
                    line, filled = np.empty(self._size, np.uint8), 0
                    while filled < self._size and (count := pipe.readinto(line[filled:].data)):
                        filled += count
                    queue.put(line[:filled])
                    if filled < self._size:
                        return
        except OSError as error:
            queue.put(error)
