"""The native engine's sweep: its rings and scratch memory for lines of one width."""

import numpy as np

from elnas.runtime.backends.base import Outputs, Sweep
from elnas.runtime.backends.native.library import Kernels, aligned_zeros
from elnas.runtime.backends.native.schedule import Schedule
from elnas.runtime.backends.native.source import Reader
from elnas.scene.schema import MAX_RADIUS
from elnas.scene.values.recipe import Recipe

NO_PROBABILITIES = np.empty((0, 1, 1), np.float32)


class NativeSweep(Sweep):
    """Runs a plan on stored lines.

    Args:
        kernels: The engine.
        plan: The model.
        recipe: How stored values become the model's.
        columns: The stored column for each pixel of a line, with the rim on both sides.
        probabilities: Whether to give those too.

    Attributes:
        step_seconds: Set it to an array, and each step's time is added to that.
    """

    def __init__(
        self,
        kernels: Kernels,
        plan: Schedule,
        recipe: Recipe,
        columns: np.ndarray,
        probabilities: bool,
    ) -> None:
        sizes = plan.sizes
        self._kernels = kernels
        self._rim = 2 * sizes.radius
        self._width = len(columns) - self._rim
        self._probabilities = sizes.classes if probabilities else 0
        columns = np.append(columns, np.full(-len(columns) % sizes.block, columns[-1]))
        self._reader = Reader(recipe, columns, sizes.block, plan.centre)
        cache_lines = -(-(len(columns) + 2 * MAX_RADIUS) // 16) | 1  # odd, to use all cache sets
        scratch = aligned_zeros(sizes.scratch_size)
        rings = aligned_zeros(sizes.ring_rows, 16 * cache_lines)
        self._lines_done = np.zeros(1, np.int64)
        model = np.array(sizes, np.int32), plan.steps, plan.indices, plan.weights
        self._arrays = *model, scratch, rings, self._lines_done
        self.window = self._reader.window
        self.nbytes = scratch.nbytes + rings.nbytes + self._reader.nbytes
        self.step_seconds = np.empty(0)

    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        if not continues:
            self._lines_done[0] = 0
        silent = max(self._rim - int(self._lines_done[0]), 0)
        found = Outputs.empty((max(len(rows) - silent, 0), self._width), self._probabilities)
        results = *found.prediction, found["invalid"], found.get("probabilities", NO_PROBABILITIES)
        source = self._reader.source(stored, rows)
        self._kernels.run("classify", (*source, *self._arrays, *results, self.step_seconds))
        return found
