"""The TensorRT back end: two lanes, so that one stream copies while the other computes."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import numpy as np

from elnas.closing import closing_on_error
from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.backends.base import TIMED_RUNS, Sweep
from elnas.runtime.backends.cache import check_once
from elnas.runtime.backends.checking import check_conversion
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.trt.build import shape_profile
from elnas.runtime.backends.trt.feeding import Converter, DeviceFeed
from elnas.runtime.backends.trt.lane import TrtLane
from elnas.runtime.backends.trt.library import Library
from elnas.runtime.mapping.tiling import TiledBackend
from elnas.runtime.model.card import ModelCard, Shape
from elnas.scene.values.recipe import Recipe

LANES = 2


class StalePlanError(ElnasError):
    """The plan is from another TensorRT build or another GPU."""


class TrtBackend(TiledBackend):
    """Runs a plan on the GPU, and owns the memory for it."""

    max_shape: Shape

    def __init__(self, library: Library, cuda: Cuda, plan: bytes, card: ModelCard) -> None:
        super().__init__(card, library.name, cuda.gpu)
        self.onnx_sha256 = card.engine.onnx_sha256 if card.engine else ""
        self.library = library
        self.cuda = cuda
        self._converter: Converter | None = None
        self.max_shape = card.engine.max_shape if card.engine else shape_profile(card)[1]
        with ExitStack() as stack:
            cuda.open_context(stack)
            self._runtime = library.trt.Runtime(library.logger)
            stack.callback(delattr, self, "_runtime")
            try:
                loaded = self._runtime.deserialize_cuda_engine(plan)
                self.engine = library.expect(loaded, "load the plan")
            except ElnasError as error:
                raise StalePlanError(error) from error
            del loaded
            stack.callback(delattr, self, "engine")
            for _ in range(LANES):
                self.add_lane(TrtLane(self, stack))
            self.resources = stack.pop_all()

    def feed_on_device(self) -> "TrtBackend":
        """Convert stored lines on the GPU from now on, if the converter passes its check."""
        with closing_on_error(self):
            try:
                self._converter = Converter(self.cuda, self.resources)
                key = self._converter.key, self.card.mode, self.device
                check = partial(check_conversion, self, "The GPU's converter")
                check_once(check, *key, str(self.cuda.driver_version))
            except ElnasError as error:
                self._converter = None
                log.warning(f"The CPU converts the engine's input, which is slower. {error}")
        return self

    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> Sweep:
        if self._converter is None or recipe.resampling or probabilities:
            return super().open_sweep(recipe, columns, probabilities)
        with self.sweep_resources() as stack:
            return DeviceFeed(self, self._converter, recipe, columns, stack)

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return each layer's time. The profiler cannot be detached, and slows the first lane."""
        times = defaultdict(list)
        base = self.library.trt.IProfiler

        class Profiler(base):  # type: ignore[valid-type,misc]
            def __init__(self) -> None:
                base.__init__(self)

            def report_layer_time(self, name: str, milliseconds: float) -> None:
                times[name].append(milliseconds / 1e3)

        lane = self.lanes[0]
        self._profiler = lane.context.profiler = Profiler()
        for _ in range(TIMED_RUNS):
            lane.classify(pixels)
        return {name: float(np.median(runs)) for name, runs in times.items()}
