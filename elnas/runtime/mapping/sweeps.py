"""Keeps a back end's sweeps between strips, so that each goes on where it stopped."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from elnas.runtime.backends.base import Backend, Outputs, Sweep
from elnas.scene.base import Scene
from elnas.scene.values.conversion import reflect
from elnas.scene.values.recipe import Recipe

KEPT_BYTES = 96 << 20
MOST_KEPT = 256


class _Idle(NamedTuple):
    sweep: Sweep
    recipe: Recipe
    cols: slice
    next_row: int | None


class Sweeps:
    """The sweeps of one scene or stream, for any number of threads. Close it in the end.

    A tile takes the sweep that has just mapped the lines above it. If that is still at work, or
    was not kept, the tile starts another, which costs 2 × radius lines more and gives the same map.
    """

    def __init__(self, backend: Backend, probabilities: bool = False) -> None:
        self._backend = backend
        self.probabilities = probabilities
        self._idle: list[_Idle] = []
        self._lock = threading.Lock()

    def map(self, scene: Scene, recipe: Recipe, rows: slice, cols: slice) -> Outputs:
        """Return a tile's outputs."""
        radius = self._backend.card.radius
        if idle := self._take(recipe, rows, cols):
            sweep = idle.sweep
        else:
            columns = reflect(cols.start - radius, cols.stop + radius, scene.grid.cols)
            sweep = self._backend.open_sweep(recipe, columns, self.probabilities)
        continues = idle is not None and idle.next_row == rows.start and sweep.keeps_lines
        top = rows.start + radius if continues else rows.start - radius
        try:
            found = sweep.run(*read_lines(scene, top, rows.stop + radius, sweep.window), continues)
        except BaseException:
            sweep.close()
            raise
        self._keep(_Idle(sweep, recipe, cols, rows.stop), rows)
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

    def close(self) -> None:
        """Free the sweeps. Later tiles start new ones."""
        with self._lock:
            self._close_where(lambda idle: True)

    def _take(self, recipe: Recipe, rows: slice, cols: slice) -> _Idle | None:
        """Remove and return the idle sweep of these columns that suits best, if there is one."""
        with self._lock:
            self._close_where(lambda idle: idle.recipe is not recipe)
            places = [i for i, idle in enumerate(self._idle) if idle.cols == cols]
            if not places:
                return None
            return self._idle.pop(max(places, key=lambda i: self._idle[i].next_row == rows.start))

    def _keep(self, done: _Idle, rows: slice) -> None:
        """Keep a sweep that has mapped these rows, if need be in place of those left behind."""
        with self._lock:
            if self._is_full():
                self._close_where(lambda idle: (idle.next_row or 0) < rows.start)
            if self._is_full():
                done.sweep.close()
            else:
                self._idle.append(done)

    def _is_full(self) -> bool:
        kept_bytes = sum(idle.sweep.nbytes for idle in self._idle)
        return len(self._idle) >= MOST_KEPT or kept_bytes >= KEPT_BYTES

    def _close_where(self, is_useless: Callable[[_Idle], bool]) -> None:
        useless = list(filter(is_useless, self._idle))
        if useless:
            self._idle = [idle for idle in self._idle if not is_useless(idle)]
        for idle in useless:
            idle.sweep.close()


def read_lines(scene: Scene, top: int, stop: int, cols: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return stored values, and each line's row in them. Beyond the scene, lines are mirrored."""
    if top >= 0 and stop <= scene.grid.rows:
        return scene.read(slice(top, stop), cols), np.arange(stop - top)
    rows = reflect(top, stop, scene.grid.rows)
    first = int(rows.min())
    return scene.read(slice(first, int(rows.max()) + 1), cols), rows - first
