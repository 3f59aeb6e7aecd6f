"""Some columns of a scene on their way through the engine, from top to bottom."""

import numpy as np

from elnas.runtime.backends.base import Prediction, Sweep
from elnas.runtime.backends.native.library import Kernels, aligned_zeros
from elnas.runtime.backends.native.plan import Plan
from elnas.runtime.backends.native.reading import Reader, is_readable, read_lines
from elnas.scene.base import Scene
from elnas.scene.schema import MAX_RADIUS
from elnas.scene.values.conversion import Converter, Recipe, reflect

NO_PROBABILITIES = np.empty((0, 1, 1), np.float32)
NO_SECONDS = np.empty(0)
MENDED_BYTES = 1 << 20  # that NumPy converts at once, where the C code cannot


class Panel:
    """The engine's memory for lines of one width. One thread uses it at a time.

    Args:
        kernels: The engine.
        plan: The model.
        recipe: How stored values become the model's.
        columns: The stored column for each pixel of a line, with the rim on both sides.
    """

    def __init__(self, kernels: Kernels, plan: Plan, recipe: Recipe, columns: np.ndarray) -> None:
        sizes = plan.sizes
        self._kernels = kernels
        self._rim = 2 * sizes.radius
        self._width = len(columns) - self._rim
        columns = np.pad(columns, (0, -len(columns) % sizes.block), "edge")
        self.reader = Reader(recipe, columns, sizes.block, plan.centre)
        cache_lines = -(-(len(columns) + 2 * MAX_RADIUS) // 16) | 1  # odd, to use all cache sets
        scratch = aligned_zeros(sizes.scratch_size)
        rings = aligned_zeros(sizes.ring_rows, 16 * cache_lines)
        self.nbytes = scratch.nbytes + rings.nbytes + 8 * sizes.bands * len(columns)  # with gains
        self._lines_done = np.zeros(1, np.int64)
        model = np.array(sizes, np.int32), plan.steps, plan.indices, plan.weights
        self._arrays = *model, scratch, rings, self._lines_done

    def restart(self) -> None:
        """Forget the lines so far."""
        self._lines_done[0] = 0

    def push(
        self,
        stored: np.ndarray,
        rows: np.ndarray,
        probabilities: np.ndarray = NO_PROBABILITIES,
        seconds: np.ndarray = NO_SECONDS,
    ) -> tuple[Prediction, np.ndarray]:
        """Take in more lines, and return the outputs that they complete and the invalid pixels.

        After a start, the first 2 × radius lines complete none.

        Args:
            stored: `[rows, cols, bands]`, with the columns `reader.window`.
            rows: The lines to take of it, in order.
            probabilities: A `[lines, cols, classes]` array to fill as well.
            seconds: An array to which each step's time is added.
        """
        silent = max(self._rim - int(self._lines_done[0]), 0)
        shape = max(len(rows) - silent, 0), self._width
        outputs = Prediction(*(np.empty(shape, kind) for kind in ("i4", "f4", "f4")))
        invalid = np.empty(shape, bool)
        source = self.reader.source(stored, rows)
        arrays = *source, *self._arrays, *outputs, invalid, probabilities, seconds
        self._kernels.run("classify", arrays)
        return outputs, invalid


class NativeSweep(Sweep):
    """Feeds a panel from a scene: as it is stored, or through NumPy where values need mending."""

    def __init__(
        self, kernels: Kernels, plan: Plan, scene: Scene, converter: Converter, cols: slice
    ) -> None:
        self._radius = plan.sizes.radius
        self._converter = converter
        columns = reflect(cols.start - self._radius, cols.stop + self._radius, scene.grid.cols)
        recipe = converter.recipe if is_readable(scene.meta.dtype) else None
        self._mends = recipe is None
        recipe = recipe or Recipe.of_model_values(converter.means, nan_is_invalid=True)
        self._panel = Panel(kernels, plan, recipe, columns)
        self.nbytes = self._panel.nbytes

    def map(self, scene: Scene, rows: slice, continues: bool) -> tuple[Prediction, np.ndarray]:
        top = rows.start + self._radius
        if not continues:
            self._panel.restart()
            top = rows.start - self._radius
        stop = rows.stop + self._radius
        window = self._panel.reader.window
        if not self._mends:
            return self._panel.push(*read_lines(scene, top, stop, window))
        line_bytes = 4 * (window.stop - window.start) * len(self._converter.means)
        step = max(MENDED_BYTES // line_bytes, 1)
        parts = [self._push_mended(scene, i, min(i + step, stop)) for i in range(top, stop, step)]
        invalid = np.concatenate([invalid for _, invalid in parts])
        return Prediction.join([outputs for outputs, _ in parts], invalid.shape), invalid

    def _push_mended(self, scene: Scene, top: int, stop: int) -> tuple[Prediction, np.ndarray]:
        window = self._panel.reader.window
        stored, rows = read_lines(scene, top, stop, self._converter.support(window))
        shape = len(stored), window.stop - window.start, len(self._converter.means)
        values = np.empty(shape, np.float32)
        invalid = self._converter.convert(stored, window, values)
        if invalid is not None:
            values[invalid, 0] = np.nan
        return self._panel.push(values, rows)
