"""Files of JSON lines that grow while a stream runs, for another program to follow."""

import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from elnas.errors import ElnasError
from elnas.progress import log

STDERR = Path("-")
QUEUED_BYTES = 8 << 20  # about 40,000 objects
NAMED_RUNS = 20  # of lost records
PATIENCE_SECONDS = 2.0  # to wait for a stalled reader once the stream has ended

Records = Iterable[dict[str, Any]]


def json_lines(records: Records) -> bytes:
    """Return each record as one line of JSON in UTF-8."""
    lines = (to_json(record, inf_nan_mode="null", bytes_mode="hex") + b"\n" for record in records)
    return b"".join(lines)


def is_channel(path: Path) -> bool:
    """Return whether records sent there replace nothing: it is stderr, a pipe or a device."""
    return path == STDERR or path.is_fifo() or path.is_char_device()


def claimed_files(*paths: Path | None) -> list[Path]:
    """Return the outputs that are regular files, and refuse a GeoPackage."""
    files = [path for path in paths if path and not is_channel(path)]
    for path in files:
        if path.suffix.lower() == ".gpkg":
            raise ElnasError(
                f"A stream is not georeferenced, so it cannot write {path}. Use .jsonl."
            )
    return files


class Losses:
    """Counts the records that an output has lost, and reports them by their numbers from 1.

    Args:
        output: What messages call the output.
        noun: What they call the records.
    """

    def __init__(self, output: object, noun: str) -> None:
        self.count = 0
        self._output = output
        self._noun = noun
        self._runs: list[list[int]] = []  # the first and the last number of each

    def add(self, numbers: list[int], reason: str) -> None:
        """Count these records, with a warning at the first."""
        if numbers and not self.count:
            log.warning(f"{self._output} loses {self._noun}, and the stream goes on: {reason}.")
        self.count += len(numbers)
        runs = self._runs
        for number in numbers:
            if runs and number == runs[-1][1] + 1:
                runs[-1][1] = number
            else:
                runs.append([number, number])
        del runs[NAMED_RUNS:]

    def report(self) -> None:
        """Warn of all that was lost, if anything."""
        if not self.count:
            return
        runs = sorted(self._runs)
        numbers = ", ".join(
            f"{first} to {last}" if last > first else f"{first}" for first, last in runs
        )
        if sum(last + 1 - first for first, last in runs) < self.count:
            numbers += " and later ones"
        log.warning(f"{self._output} has lost {self.count:,} of the {self._noun}: no. {numbers}.")


class RecordWriter:
    """Appends records from a thread of its own, so that the caller never waits for a reader.

    Records that cannot be written or queued are lost, and reported by their numbers from 1. An old
    file is emptied by the first `write`. It may be emptied again at any time, as log rotation
    does, and a pipe may get a new reader.

    Args:
        path: A file, a pipe, a device or `STDERR`.
        noun: What messages call the records.
    """

    def __init__(self, path: Path, noun: str) -> None:
        self._path = path
        self._losses = Losses(path, noun)
        self._is_channel = is_channel(path)
        self._is_new = not (self._is_channel or path.exists())
        self._file: int | None = None
        if not self._is_channel:  # opening a pipe waits for its reader
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._open()
        self._queue: deque[tuple[int, bytes]] = deque()  # a record stays here until it is written
        self._queued_bytes = self._count = 0
        self._changed = threading.Condition()
        self._is_started = self._is_closed = False

    @property
    def lost(self) -> int:
        """How many records have been lost."""
        return self._losses.count

    def write(self, records: Records) -> None:
        """Queue the records, as far as there is room."""
        with self._changed:
            if not self._is_started:
                self._start()
            for record in records:
                self._count += 1
                line = json_lines([record])
                if self._queued_bytes > QUEUED_BYTES:
                    self._losses.add([self._count], "its reader is too slow")
                    continue
                self._queue.append((self._count, line))
                self._queued_bytes += len(line)
                self._changed.notify_all()

    def flush(self) -> None:
        """Wait until all is written, or until the reader has stalled."""
        with self._changed:
            while self._queue:
                if not self._changed.wait(PATIENCE_SECONDS):
                    self._losses.add([number for number, _ in self._queue], "it is not being read")
                    self._queue.clear()
                    self._is_closed = True

    def close(self) -> None:
        """Write what is left, and report all that was lost."""
        self.flush()
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        if not self._is_started:
            self._close_file()
            if self._is_new:
                self._path.unlink(missing_ok=True)
        self._losses.report()

    def _start(self) -> None:
        if self._file is not None:
            os.ftruncate(self._file, 0)
        self._is_started = True
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while part := self._next_part():
            failure = None
            try:
                self._append(b"".join(line for _, line in part))
            except OSError as error:
                failure = error.strerror or str(error)
                self._close_file()
            with self._changed:
                if self._is_closed:
                    break
                for _ in part:
                    self._queued_bytes -= len(self._queue.popleft()[1])
                if failure:
                    self._losses.add([number for number, _ in part], failure)
                self._changed.notify_all()
        self._close_file()

    def _next_part(self) -> list[tuple[int, bytes]]:
        """Wait for records. A pipe gets no more at once than it can write atomically."""
        room = select.PIPE_BUF if self._is_channel else QUEUED_BYTES
        part: list[tuple[int, bytes]] = []
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            for number, line in self._queue:
                room -= len(line)
                if part and room < 0:
                    break
                part.append((number, line))
        return part

    def _append(self, lines: bytes) -> None:
        if self._path == STDERR:
            print(lines.decode(), end="", file=sys.stderr)
            return
        if self._file is None:
            self._file = self._open()
        written = 0
        try:
            while written < len(lines):
                written += os.write(self._file, lines[written:])
        except OSError:
            if written and not self._is_channel:  # a full disk leaves no half of a record
                os.ftruncate(self._file, max(os.fstat(self._file).st_size - written, 0))
            raise

    def _open(self) -> int:
        create = 0 if self._is_channel else os.O_CREAT
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | create, 0o666)

    def _close_file(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
