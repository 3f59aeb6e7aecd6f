"""Progress bars and notes, on stderr."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("elnas")


def log_to_stderr() -> None:
    """Print the library's notes and warnings on stderr, as the commands do."""
    log.handlers = [logging.StreamHandler(sys.stderr)]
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
    if not sys.stderr.isatty() or threading.current_thread() is not threading.main_thread():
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
