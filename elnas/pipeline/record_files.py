"""Files of JSON lines that grow while a stream runs, for another program to follow."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from elnas.errors import ElnasError

STDERR = Path("-")

Records = Iterable[dict[str, Any]]


def json_lines(records: Records) -> bytes:
    """Return each record as one line of JSON in UTF-8."""
    lines = (to_json(record, inf_nan_mode="null", bytes_mode="hex") + b"\n" for record in records)
    return b"".join(lines)


def is_channel(path: Path) -> bool:
    """Return whether records sent there replace nothing: it is stderr, a pipe or a device."""
    return path == STDERR or path.is_fifo() or path.is_char_device()


def claimed_files(*paths: Path | None) -> list[Path]:
    """Return those of these outputs that are files, and refuse one that is no file of records."""
    files = [path for path in paths if path and not is_channel(path)]
    for path in files:
        if path.suffix.lower() == ".gpkg":
            raise ElnasError(f"A stream has no place on Earth, and so no {path}. Name a .jsonl.")
    return files


@contextmanager
def growing_records(path: Path | None) -> Iterator[Callable[[Records], object]]:
    """Yield a function that appends records at once, or that drops them if there is no path.

    An old file is emptied by the first call. It may be emptied again at any time, as a rotation
    of logs does.
    """
    if path is None:
        yield lambda records: None
        return
    if path == STDERR:
        yield lambda records: print(json_lines(records).decode(), end="", file=sys.stderr)
        return
    is_new = not path.exists()
    is_old = not is_channel(path)
    path.parent.mkdir(parents=True, exist_ok=True)

    def append(records: Records) -> None:
        nonlocal is_new, is_old
        if is_old:
            os.ftruncate(file.fileno(), 0)
        is_new = is_old = False
        file.write(json_lines(records))
        file.flush()

    try:
        with path.open("ab") as file:
            yield append
    finally:
        if is_new:
            path.unlink(missing_ok=True)
