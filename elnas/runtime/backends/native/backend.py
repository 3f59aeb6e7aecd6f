"""The native back end."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from elnas.runtime.backends.base import WIDEST_SWEEP, Backend
from elnas.runtime.backends.lowering import lower, lowering_obstacle
from elnas.runtime.backends.native.library import NOT_BUILT, Kernels, available_kernels
from elnas.runtime.backends.native.schedule import make_plan
from elnas.runtime.backends.native.sweep import NativeSweep
from elnas.runtime.model.card import Precision
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.values.recipe import Recipe

NARROWEST_SWEEP = 128  # columns; a narrower one is mostly rim
RING_BYTES = 4 << 20  # of a sweep, unless that would make it too narrow
TIMED_RUNS = 5


def obstacle(file: OnnxFile) -> str | None:
    """Return why the native engine cannot run a file, or None if it can."""
    return lowering_obstacle(file, "the native engine") if available_kernels() else NOT_BUILT


class NativeBackend(Backend):
    """Runs a file that has no `obstacle`, always in FP32.

    Args:
        file: The model.
        threads: The number of workers.
        kernels: The instruction set; by default the fastest that this CPU has.
    """

    def __init__(self, file: OnnxFile, threads: int = 1, kernels: Kernels | None = None) -> None:
        self._kernels = kernels or available_kernels()[0]
        super().__init__(file.card, f"the native engine ({self._kernels.name})", "CPU", threads)
        self._model = file.fused_model
        self._plan = make_plan(lower(self._model, self.card), self._kernels.block)
        self._resampled = None, self._plan  # the last recipe that resamples, and its plan

    @property
    def precision(self) -> Precision:
        return "fp32"

    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> NativeSweep:
        plan = self._plan
        if recipe.resampling:
            planned_for, plan = self._resampled
            if planned_for is not recipe:
                plan = make_plan(lower(self._model, self.card, recipe), self._kernels.block)
                self._resampled = recipe, plan  # type: ignore[assignment]
        return NativeSweep(self._kernels, plan, recipe, columns, probabilities)

    def split_columns(self, cols: slice, height: int, is_followed: bool) -> list[slice]:
        """Each part but the last is a whole number of blocks wide, with its rim.

        Lines that are followed get one more sweep than there are workers, so that a worker always
        finds one that waits for the next lines.
        """
        parts = self.workers + (is_followed and self.workers > 1)
        sizes = self._plan.sizes
        width = cols.stop - cols.start
        rim = 2 * sizes.radius
        widest = min(RING_BYTES // (4 * sizes.ring_rows + 1), WIDEST_SWEEP)
        count = -(-width // max(widest, NARROWEST_SWEEP + 4 * rim))
        count = max(min(-(-count // parts) * parts, width // NARROWEST_SWEEP), count)
        blocks = -(-(width + count * rim) // sizes.block)
        starts = [cols.start + i * blocks // count * sizes.block - i * rim for i in range(count)]
        return [slice(*ends) for ends in pairwise([*starts, cols.stop])]

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        recipe = Recipe.of_model_values(self._plan.centre)
        sweep = self.open_sweep(recipe, np.arange(pixels.shape[2]), probabilities=False)
        runs = np.zeros((TIMED_RUNS, len(self._plan.steps)))
        for seconds in runs:
            sweep.step_seconds = seconds
            for tile in pixels:
                sweep.run(tile, np.arange(len(tile)), continues=False)
        times: dict[str, float] = defaultdict(float)
        for name, step_seconds in zip(self._plan.names, np.median(runs, axis=0), strict=True):
            if name:
                times[name] += float(step_seconds)
        return dict(times)
