"""Keeps a back end's sweeps between strips, so that each goes on where it stopped."""

import threading
from typing import NamedTuple

import numpy as np

from elnas.runtime.backends.base import Backend, Prediction, Sweep, SweepingBackend
from elnas.scene.base import Scene
from elnas.scene.values.conversion import Converter

KEPT_BYTES = 96 << 20
MOST_KEPT = 256


class _Idle(NamedTuple):
    sweep: Sweep
    converter: Converter
    cols: slice
    next_row: int | None


class Sweeps:
    """The sweeps of one scene or stream, for any number of threads.

    A tile takes the sweep that has just mapped the lines above it. If that is still at work, or
    was not kept, the tile starts another, which costs 2 × radius lines more and gives the same map.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._idle: list[_Idle] = []
        self._lock = threading.Lock()

    def map(
        self, scene: Scene, converter: Converter, rows: slice, cols: slice
    ) -> tuple[Prediction, np.ndarray]:
        """Return a tile's outputs, and which of its pixels are invalid."""
        assert isinstance(self._backend, SweepingBackend)
        idle = self._take(converter, rows, cols)
        sweep = idle.sweep if idle else self._backend.start_sweep(scene, converter, cols)
        found = sweep.map(scene, rows, continues=idle is not None and idle.next_row == rows.start)
        with self._lock:
            kept_bytes = sum(other.sweep.nbytes for other in self._idle)
            if len(self._idle) < MOST_KEPT and kept_bytes < KEPT_BYTES:
                self._idle.append(_Idle(sweep, converter, cols, rows.stop))
        return found

    def drop_rows(self, count: int) -> None:
        """Move all rows up by so many, as a timing does to map the same lines as the next ones."""
        self._idle = [
            idle if idle.next_row is None else idle._replace(next_row=idle.next_row - count)
            for idle in self._idle
        ]

    def restart(self) -> None:
        """Note that the next rows have nothing to do with those so far."""
        self._idle = [idle._replace(next_row=None) for idle in self._idle]

    def _take(self, converter: Converter, rows: slice, cols: slice) -> _Idle | None:
        """Remove and return the idle sweep of these columns that suits best, if there is one."""
        with self._lock:
            self._idle = [idle for idle in self._idle if idle.converter is converter]
            places = [i for i, idle in enumerate(self._idle) if idle.cols == cols]
            if not places:
                return None
            return self._idle.pop(max(places, key=lambda i: self._idle[i].next_row == rows.start))
