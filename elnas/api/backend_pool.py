"""Keeps a model's back ends open between calls."""

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from elnas.runtime.backends.base import Backend


class BackendPool:
    """Gives each call a back end of its own, so that threads and streams can share a model.

    Args:
        open_backend: Opens one more back end, for a job of so many stored values.
    """

    def __init__(self, open_backend: Callable[[float], Backend]) -> None:
        self._open_backend = open_backend
        self._idle: list[Backend] = []
        self._largest_job = 0.0  # that a back end has been chosen for
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def backend(self, values: float = math.inf) -> Iterator[Backend]:
        """Yield an idle back end, or a new one if all are in use.

        For a job much larger than any before it, CPU back ends are closed and chosen again.
        """
        if values > 2 * self._largest_job:
            self._largest_job = values
            if all(backend.device == "CPU" for backend in self._idle):
                self.close()
        try:
            backend = self._idle.pop()
        except IndexError:
            backend = self._open_backend(self._largest_job)
        try:
            yield backend
        finally:
            self._idle.append(backend)

    def close(self) -> None:
        """Free the idle back ends. A later call opens one again."""
        _close_all(self._idle)


def _close_all(backends: list[Backend]) -> None:
    while backends:
        backends.pop().close()
