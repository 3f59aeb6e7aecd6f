"""The TensorRT back end: two lanes, so that one stream copies while the other computes."""

import math
from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.backends.base import Backend, Lane, Prediction
from elnas.runtime.backends.trt.build import shape_profile
from elnas.runtime.backends.trt.cuda import Cuda, MirroredBuffer
from elnas.runtime.backends.trt.library import Library
from elnas.runtime.card import INPUT, OUTPUTS, ModelCard, Shape

LANES = 2


class StalePlanError(ElnasError):
    """The plan is from another TensorRT build or another GPU."""


class TrtBackend(Backend):
    """Runs a plan on the GPU, and owns the memory that this takes."""

    def __init__(self, library: Library, cuda: Cuda, plan: bytes, card: ModelCard) -> None:
        self.card = card
        self.name = library.name
        self.device = cuda.gpu
        self.library = library
        self.max_shape = largest = card.engine.max_shape if card.engine else shape_profile(card)[1]
        with ExitStack() as stack:
            self._runtime = library.trt.Runtime(library.logger)
            stack.callback(delattr, self, "_runtime")
            try:
                loaded = self._runtime.deserialize_cuda_engine(plan)
                self.engine = library.expect(loaded, "load the plan")
            except ElnasError as error:
                raise StalePlanError(str(error)) from error
            del loaded
            stack.callback(delattr, self, "engine")
            self.lanes = [_TrtLane(self, cuda, stack, largest) for _ in range(LANES)]
            self._resources = stack.pop_all()

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return each layer's time. The profiler cannot be removed, and slows the first lane."""
        times = defaultdict(list)
        base = self.library.trt.IProfiler

        class Profiler(base):  # type: ignore[valid-type,misc]
            def __init__(self) -> None:
                base.__init__(self)

            def report_layer_time(self, name: str, milliseconds: float) -> None:
                times[name].append(milliseconds / 1e3)

        self._profiler = self.lanes[0].context.profiler = Profiler()  # type: ignore[attr-defined]
        for _ in range(5):
            self.predict(pixels)
        return {name: float(np.median(runs)) for name, runs in times.items()}

    def close(self) -> None:
        self._resources.close()


class _TrtLane(Lane):
    """A context, a stream and buffers for the largest input, all made once."""

    def __init__(self, backend: TrtBackend, cuda: Cuda, stack: ExitStack, largest: Shape) -> None:
        self._cuda = cuda
        self._expect = backend.library.expect
        self._largest = largest
        self._halo = 2 * backend.card.radius
        self._shape = largest
        self._bound: Shape | None = None
        self._stream = cuda.own(stack, "cudaStreamDestroy", "cudaStreamCreate")
        self._events = [cuda.own(stack, "cudaEventDestroy", "cudaEventCreate") for _ in range(4)]
        self._input = MirroredBuffer(cuda, stack, math.prod(largest), np.float32)
        self._outputs = [
            MirroredBuffer(cuda, stack, math.prod(self._output_shape), dtype)
            for dtype in (np.int32, np.float32, np.float32)
        ]
        self.context: Any = backend.engine.create_execution_context()
        self._expect(self.context, "create a context")
        stack.callback(delattr, self, "context")
        stack.callback(cuda.api.cudaStreamSynchronize, self._stream)  # before anything is freed
        chosen = self.context.set_optimization_profile_async(0, int(self._stream))
        self._expect(chosen, "select the profile")
        for name, buffer in zip((INPUT, *OUTPUTS), (self._input, *self._outputs), strict=True):
            self._expect(self.context.set_tensor_address(name, buffer.device), f"bind {name}")

    @property
    def _output_shape(self) -> tuple[int, int, int]:
        count, rows, cols, _ = self._shape
        return count, rows - self._halo, cols - self._halo

    def buffer(self, shape: Shape) -> np.ndarray:
        if any(size > limit for size, limit in zip(shape, self._largest, strict=True)):
            raise ElnasError(f"The input {shape} exceeds the engine's largest, {self._largest}.")
        self._shape = shape
        return self._input.array[: math.prod(shape)].reshape(shape)

    def run(self) -> Prediction:
        call = self._cuda.call
        stream = self._stream
        events = self._events
        if self._shape != self._bound:
            self._expect(self.context.set_input_shape(INPUT, self._shape), f"take {self._shape}")
            self._bound = self._shape
        count = math.prod(self._output_shape)
        call("cudaEventRecord", events[0], stream)
        self._input.upload(math.prod(self._shape), stream)
        call("cudaEventRecord", events[1], stream)
        self._expect(self.context.execute_async_v3(int(stream)), "run the engine")
        call("cudaEventRecord", events[2], stream)
        for output in self._outputs:
            output.download(count, stream)
        call("cudaEventRecord", events[3], stream)
        call("cudaStreamSynchronize", stream)
        up, _, down = (call("cudaEventElapsedTime", *pair) for pair in pairwise(events))
        self.copy_seconds += (up + down) / 1e3
        arrays = (output.array[:count].reshape(self._output_shape) for output in self._outputs)
        return Prediction(*(array.copy() for array in arrays))
