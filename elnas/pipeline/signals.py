"""The signals that stop a stream, and the one that reloads it."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
REPEAT_SECONDS = 1.0  # signals this close are one request: `timeout`, for one, sends two


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on SIGTERM and Ctrl-C. If that hangs, a later signal has its usual effect."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first_time = math.inf

    def handle(number: int, _: object) -> None:
        nonlocal first_time
        first_time = min(first_time, time.monotonic())
        stop()
        if time.monotonic() - first_time > REPEAT_SECONDS:
            signal.signal(number, previous[signal.Signals(number)])
            signal.raise_signal(number)

    previous = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class HangupHandler:
    """Catches SIGHUP during a `with` block, and queues each one until `calling` handles it."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[bool] = SimpleQueue()  # unlike a lock, it is safe in a handler
        self._previous: Any = None

    def __enter__(self) -> "HangupHandler":
        if threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGHUP"):
            self._previous = signal.signal(signal.SIGHUP, lambda *_: self._requests.put(True))
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous is not None:
            signal.signal(signal.SIGHUP, self._previous)

    @contextmanager
    def calling(self, reload: Callable[[], None]) -> Iterator[None]:
        """Call `reload` after each SIGHUP, in another thread, so that the lines keep flowing."""
        requests = self._requests

        def serve() -> None:
            while all([requests.get(), *(requests.get() for _ in range(requests.qsize()))]):
                reload()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            requests.put(False)
            thread.join()
