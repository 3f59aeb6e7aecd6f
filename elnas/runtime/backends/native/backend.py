"""The native back end and its sweep."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from elnas.runtime.backends.base import TIMED_RUNS, WIDEST_SWEEP, Backend, Outputs, Sweep
from elnas.runtime.backends.lowering import lower, lowering_obstacle
from elnas.runtime.backends.native.library import (
    NOT_BUILT,
    Kernels,
    aligned_zeros,
    available_kernels,
)
from elnas.runtime.backends.native.schedule import Schedule, make_schedule
from elnas.runtime.backends.native.source import Reader
from elnas.runtime.model.card import Precision
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.schema import MAX_RADIUS
from elnas.scene.values.recipe import Recipe

MIN_SWEEP_COLS = 128  # columns; a narrower one is mostly halo
RING_BYTES = 4 << 20  # of a sweep, unless that would make it too narrow
NO_PROBABILITIES = np.empty((0, 1, 1), np.float32)


def obstacle(file: OnnxFile) -> str | None:
    """Return why the native engine cannot run a file, or None if it can."""
    return lowering_obstacle(file, "the native engine") if available_kernels() else NOT_BUILT


class NativeBackend(Backend):
    """Runs a file that has no `obstacle`, always in FP32.

    `kernels` picks the instruction set; the default is the fastest that this CPU has.
    """

    def __init__(self, file: OnnxFile, threads: int = 1, kernels: Kernels | None = None) -> None:
        self._kernels = kernels or available_kernels()[0]
        super().__init__(file.card, f"the native engine ({self._kernels.name})", "CPU", threads)
        self.onnx_sha256 = file.sha256
        self._model = file.fused_model
        self._schedule = make_schedule(lower(self._model, self.card), self._kernels.block)
        self._resampled = None, self._schedule  # the last recipe that resamples, and its schedule

    @property
    def precision(self) -> Precision:
        return "fp32"

    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> "NativeSweep":
        schedule = self._schedule
        if recipe.resampling:
            scheduled_for, schedule = self._resampled
            if scheduled_for is not recipe:
                schedule = make_schedule(lower(self._model, self.card, recipe), self._kernels.block)
                self._resampled = recipe, schedule  # type: ignore[assignment]
        return NativeSweep(self._kernels, schedule, recipe, columns, probabilities)

    def split_columns(self, cols: slice, height: int, is_pipelined: bool) -> list[slice]:
        """With its halo, each part except the last is a whole number of blocks wide.

        Pipelined strips get one more sweep than there are workers, so that a worker always finds
        a sweep that is ready for its next lines.
        """
        parts = self.workers + (is_pipelined and self.workers > 1)
        sizes = self._schedule.sizes
        width = cols.stop - cols.start
        halo = 2 * sizes.radius
        widest = min(RING_BYTES // (4 * sizes.ring_rows + 1), WIDEST_SWEEP)
        count = -(-width // max(widest, MIN_SWEEP_COLS + 4 * halo))
        count = max(min(-(-count // parts) * parts, width // MIN_SWEEP_COLS), count)
        blocks = -(-(width + count * halo) // sizes.block)
        starts = [cols.start + i * blocks // count * sizes.block - i * halo for i in range(count)]
        return [slice(*ends) for ends in pairwise([*starts, cols.stop])]

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        recipe = Recipe.of_model_values(self._schedule.centre)
        sweep = self.open_sweep(recipe, np.arange(pixels.shape[2]), probabilities=False)
        runs = np.zeros((TIMED_RUNS, len(self._schedule.steps)))
        for seconds in runs:
            sweep.step_seconds = seconds
            for tile in pixels:
                sweep.run(tile, np.arange(len(tile)), continues=False)
        times: dict[str, float] = defaultdict(float)
        for name, step_seconds in zip(self._schedule.names, np.median(runs, axis=0), strict=True):
            if name:
                times[name] += float(step_seconds)
        return dict(times)


class NativeSweep(Sweep):
    """Runs a schedule on stored lines, with its own rings and scratch buffer."""

    def __init__(
        self,
        kernels: Kernels,
        schedule: Schedule,
        recipe: Recipe,
        columns: np.ndarray,
        probabilities: bool,
    ) -> None:
        sizes = schedule.sizes
        self._kernels = kernels
        self._halo = 2 * sizes.radius
        self._width = len(columns) - self._halo
        self._probabilities = sizes.classes if probabilities else 0
        columns = np.append(columns, np.full(-len(columns) % sizes.block, columns[-1]))
        self._reader = Reader(recipe, columns, sizes.block, schedule.centre)
        cache_lines = -(-(len(columns) + 2 * MAX_RADIUS) // 16) | 1  # odd, to use all cache sets
        scratch = aligned_zeros(sizes.scratch_size)
        rings = aligned_zeros(sizes.ring_rows, 16 * cache_lines)
        self._lines_done = np.zeros(1, np.int64)
        model = np.array(sizes, np.int32), schedule.steps, schedule.indices, schedule.weights
        self._arrays = *model, scratch, rings, self._lines_done
        self.window = self._reader.window
        self.nbytes = scratch.nbytes + rings.nbytes + self._reader.nbytes
        self.step_seconds = np.empty(0)  # if not empty, each step's time is added to it

    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        if not continues:
            self._lines_done[0] = 0
        warm_up = max(self._halo - int(self._lines_done[0]), 0)
        found = Outputs.empty((max(len(rows) - warm_up, 0), self._width), self._probabilities)
        results = *found.prediction, found["invalid"], found.get("probabilities", NO_PROBABILITIES)
        source = self._reader.source(stored, rows)
        self._kernels.run("classify", (*source, *self._arrays, *results, self.step_seconds))
        return found
