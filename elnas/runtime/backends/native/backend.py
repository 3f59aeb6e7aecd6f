"""The native back end."""

from collections import defaultdict
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from elnas.runtime.backends.base import HostLane, Prediction, Sweep, SweepingBackend
from elnas.runtime.backends.native.folding import fold_resampling
from elnas.runtime.backends.native.library import NOT_BUILT, Kernels, available_kernels
from elnas.runtime.backends.native.panel import NativeSweep, Panel
from elnas.runtime.backends.native.plan import make_plan
from elnas.runtime.card import Precision
from elnas.runtime.fused_model import LAYERS_KEY
from elnas.runtime.onnx_file import OnnxFile
from elnas.scene.base import Scene
from elnas.scene.values.conversion import Converter, Recipe
from elnas.scene.values.resampling import ResamplingConverter

WIDEST_PANEL = 1100  # columns
NARROWEST_PANEL = 128  # a narrower one is mostly rim
RING_BYTES = 4 << 20  # of a panel, unless that would make it too narrow
TIMED_RUNS = 5


def obstacle(file: OnnxFile) -> str | None:
    """Return why the native engine cannot run a file, or None if it can."""
    if not available_kernels():
        return NOT_BUILT
    if file.card.mode == "patch":
        return f"{file.source} is a patch-mode model, and the native engine runs only dense ones."
    if LAYERS_KEY not in file.metadata:
        return f"{file.source} holds no list of layers for the native engine. Export it again."
    if not file.is_as_exported:
        return (
            f"Another tool has rewritten {file.source}, so the native engine's list of layers may "
            "no longer be its graph. Export it again."
        )
    return None


class NativeBackend(SweepingBackend):
    """Runs a file that has no `obstacle`, always in FP32.

    Args:
        file: The model.
        threads: The number of lanes.
        kernels: The instruction set; by default the fastest that this CPU has.
    """

    device = "CPU"

    def __init__(self, file: OnnxFile, threads: int = 1, kernels: Kernels | None = None) -> None:
        self.card = file.card
        self._kernels = kernels or available_kernels()[0]
        self._plan = make_plan(file.fused_model, file.card, self._kernels.block)
        self._folded = lru_cache(1)(
            partial(fold_resampling, file.fused_model, file.card, self._kernels.block)
        )
        self.name = f"the native engine ({self._kernels.name})"
        self.lanes = [_NativeLane(self) for _ in range(threads)]

    @property
    def precision(self) -> Precision:
        return "fp32"

    def split_columns(self, cols: slice, parts: int) -> list[slice]:
        """Each part but the last is a whole number of blocks wide, with its rim."""
        sizes = self._plan.sizes
        width = cols.stop - cols.start
        rim = 2 * sizes.radius
        widest = min(RING_BYTES // (4 * sizes.ring_rows + 1), WIDEST_PANEL)
        count = -(-width // max(widest, NARROWEST_PANEL + 4 * rim))
        count = max(min(-(-count // parts) * parts, width // NARROWEST_PANEL), count)
        blocks = -(-(width + count * rim) // sizes.block)
        starts = [cols.start + i * blocks // count * sizes.block - i * rim for i in range(count)]
        return [slice(*ends) for ends in pairwise([*starts, cols.stop])]

    def start_sweep(self, scene: Scene, converter: Converter, cols: slice) -> Sweep:
        plan = self._plan
        if isinstance(converter, ResamplingConverter):
            plan, converter = self._folded(converter) or (plan, converter)
        return NativeSweep(self._kernels, plan, scene, converter, cols)

    def new_panel(self, cols: int) -> Panel:
        """Return a panel for lines of so many pixels, rim included, in the model's units."""
        recipe = Recipe.of_model_values(self._plan.centre)
        return Panel(self._kernels, self._plan, recipe, np.arange(cols))

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """Return `[N, H, W, classes]` for the input `[N, H+2r, W+2r, bands]`."""
        count, rows, cols, _ = pixels.shape
        rim = 2 * self.card.radius
        result = np.empty((count, rows - rim, cols - rim, len(self.card.classes)), np.float32)
        panel = self.new_panel(cols)
        for tile, probabilities in zip(pixels, result, strict=True):
            panel.restart()
            panel.push(tile, np.arange(rows), probabilities)
        return result

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        panel = self.new_panel(pixels.shape[2])
        runs = np.zeros((TIMED_RUNS, len(self._plan.steps)))
        for seconds in runs:
            for tile in pixels:
                panel.restart()
                panel.push(tile, np.arange(len(tile)), seconds=seconds)
        times: dict[str, float] = defaultdict(float)
        for name, step_seconds in zip(self._plan.names, np.median(runs, axis=0), strict=True):
            if name:
                times[name] += float(step_seconds)
        return dict(times)

    def close(self) -> None:
        self.lanes = []


class _NativeLane(HostLane):
    """Takes tiles that are in the model's units already. Scenes and streams take sweeps instead."""

    def __init__(self, backend: NativeBackend) -> None:
        super().__init__()
        self._backend = backend
        self._panels: dict[int, Panel] = {}  # by width, for the last input

    def run(self) -> Prediction:
        count, rows, cols, bands = self.input.shape
        rim = 2 * self._backend.card.radius
        tiles = self.input if rim else self.input.reshape(1, 1, -1, bands)  # as one long line
        parts = self._backend.split_columns(slice(0, tiles.shape[2] - rim), 1)
        widths = {part.stop - part.start + rim for part in parts}
        self._panels = {n: self._panels.get(n) or self._backend.new_panel(n) for n in widths}
        shape = len(tiles), tiles.shape[1] - rim, tiles.shape[2] - rim
        result = Prediction(*(np.empty(shape, kind) for kind in ("i4", "f4", "f4")))
        for index, tile in enumerate(tiles):
            for part in parts:
                panel = self._panels[part.stop - part.start + rim]
                panel.restart()
                found = panel.push(tile[:, part.start : part.stop + rim], np.arange(len(tile)))[0]
                for output, values in zip(result, found, strict=True):
                    output[index, :, part] = values
        return Prediction(*(output.reshape(count, rows - rim, cols - rim) for output in result))
