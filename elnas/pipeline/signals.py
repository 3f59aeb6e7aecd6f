"""The signals that stop a stream, and the one that reloads it."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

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
            signal.signal(number, usual[signal.Signals(number)])
            signal.raise_signal(number)

    usual = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextmanager
def reloaded_by_hangups(reload: Callable[[], None]) -> Iterator[None]:
    """Call `reload` after each SIGHUP, in another thread, so that the lines keep flowing."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGHUP"):
        yield
        return
    requests: SimpleQueue[bool] = SimpleQueue()  # unlike a lock, it is safe in a signal handler

    def serve() -> None:
        while all([requests.get(), *(requests.get() for _ in range(requests.qsize()))]):
            reload()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    usual = signal.signal(signal.SIGHUP, lambda *_: requests.put(True))
    try:
        yield
    finally:
        requests.put(False)
        thread.join()
        signal.signal(signal.SIGHUP, usual)
