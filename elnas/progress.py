"""Progress bars and log messages, on stderr."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import length_hint
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("elnas")

PROGRESS_VARIABLE = "ELNAS_PROGRESS"  # if it is set, progress goes to a pipe as lines of text


class _StderrHandler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time, which progress bars and tests replace."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed stderr must not stop the work
            print(self.format(record), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    """Print the library's log messages on stderr, as the commands do."""
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)


def track(
    items: Iterable[T],
    description: str,
    total: int | None = None,
    size: Callable[[T], int] = lambda item: 1,
) -> Iterator[T]:
    """Yield the items, under a progress bar if stderr is a terminal.

    Each item advances the bar by its `size`, towards `total` or else the number of items.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and os.environ.get(PROGRESS_VARIABLE):
        yield from _track_in_lines(items, description, total or length_hint(items), size)
        return
    if not (is_main and sys.stderr.isatty()):
        yield from items
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total or length_hint(items))
        for item in items:
            yield item
            bar.advance(task, size(item))


def _track_in_lines(
    items: Iterable[T], description: str, total: int, size: Callable[[T], int]
) -> Iterator[T]:
    """Log `description: 42%` whenever the percentage changes. Worker processes log no notes."""
    done, shown = 0, None
    for item in items:
        if (percent := min(100 * done // max(total, 1), 100)) != shown:
            log.info(f"{description}: {percent}%")
            shown = percent
        yield item
        done += size(item)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what this thread logs during the block."""
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        log.removeFilter(is_from_elsewhere)
