"""Caches a back end's sweeps between strips, so that each continues where it stopped."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elnas.closing import closing_on_error
from elnas.runtime.backends.base import Backend, Outputs, Sweep
from elnas.scene.base import Scene
from elnas.scene.mosaic.padding import PaddedScene, Padding
from elnas.scene.values.conversion import reflect
from elnas.scene.values.recipe import Recipe

KEPT_BYTES = 96 << 20
MAX_KEPT = 256


@dataclass(eq=False)
class _Idle:
    sweep: Sweep
    recipe: Recipe
    cols: slice
    next_row: float  # -inf after a restart


class Sweeps:
    """The sweeps of one scene or stream. Thread-safe; the caller closes it.

    A tile reuses the sweep that mapped the lines just above it. If that is busy or was evicted, the
    tile starts another, which costs 2 × radius extra lines and gives the same map. Beyond its edges
    the scene is mirrored, or continues in its `padding`.
    """

    def __init__(
        self, backend: Backend, probabilities: bool = False, padding: Padding | None = None
    ) -> None:
        self._backend = backend
        self._padding = padding
        self.probabilities = probabilities
        self._idle: list[_Idle] = []
        self._lock = threading.Lock()

    def map(self, scene: Scene, recipe: Recipe, rows: slice, cols: slice) -> Outputs:
        """Return a tile's outputs."""
        radius = self._backend.card.radius
        if self._padding:
            scene = PaddedScene(scene, self._padding)
            rows, cols = self._padding.window(rows, cols)
        if idle := self._take(recipe, rows, cols):
            sweep = idle.sweep
        else:
            columns = reflect(cols.start - radius, cols.stop + radius, scene.grid.cols)
            sweep = self._backend.open_sweep(recipe, columns, self.probabilities)
        continues = idle is not None and idle.next_row == rows.start and sweep.keeps_lines
        top = rows.start + radius if continues else rows.start - radius
        with closing_on_error(sweep):
            found = sweep.run(*read_lines(scene, top, rows.stop + radius, sweep.window), continues)
        self._keep(_Idle(sweep, recipe, cols, rows.stop), rows)
        return found

    def drop_rows(self, count: int) -> None:
        """Shift all row numbers up, so that a benchmark can feed the same lines as new ones."""
        for idle in self._idle:
            idle.next_row -= count

    def restart(self) -> None:
        """Note that the next rows do not continue the earlier ones."""
        for idle in self._idle:
            idle.next_row = -np.inf

    def close(self) -> None:
        """Free the sweeps. Later tiles start new ones."""
        with self._lock:
            self._close_where(lambda idle: True)

    def _take(self, recipe: Recipe, rows: slice, cols: slice) -> _Idle | None:
        """Remove and return an idle sweep of these columns, preferably one that stopped here."""
        with self._lock:
            self._close_where(lambda idle: idle.recipe is not recipe)
            places = [i for i, idle in enumerate(self._idle) if idle.cols == cols]
            if not places:
                return None
            return self._idle.pop(max(places, key=lambda i: self._idle[i].next_row == rows.start))

    def _keep(self, done: _Idle, rows: slice) -> None:
        """Cache a sweep. If the cache is full, first evict the sweeps that fell behind."""
        with self._lock:
            if self._is_full():
                self._close_where(lambda idle: idle.next_row < rows.start)
            if self._is_full():
                done.sweep.close()
            else:
                self._idle.append(done)

    def _is_full(self) -> bool:
        kept_bytes = sum(idle.sweep.nbytes for idle in self._idle)
        return len(self._idle) >= MAX_KEPT or kept_bytes >= KEPT_BYTES

    def _close_where(self, is_stale: Callable[[_Idle], bool]) -> None:
        for idle in list(filter(is_stale, self._idle)):
            self._idle.remove(idle)
            idle.sweep.close()


def read_lines(scene: Scene, top: int, stop: int, cols: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return stored values and each line's row in them. Lines outside the scene are mirrored."""
    if top >= 0 and stop <= scene.grid.rows:
        return scene.read(slice(top, stop), cols), np.arange(stop - top)
    rows = reflect(top, stop, scene.grid.rows)
    first = int(rows.min())
    return scene.read(slice(first, int(rows.max()) + 1), cols), rows - first
