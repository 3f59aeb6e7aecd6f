"""One TensorRT context with its stream and buffers."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.backends.cuda.driver import Buffer
from elnas.runtime.mapping.tiling import Lane
from elnas.runtime.model.card import INPUT, OUTPUTS, Shape

if TYPE_CHECKING:
    from elnas.runtime.backends.trt.backend import TrtBackend

OUTPUT_TYPES = dict(zip(OUTPUTS, (np.int32, np.float32, np.float32), strict=True))
VALUE_BYTES = 4  # of every tensor


class TrtLane(Lane):
    """Runs inputs up to the back end's `max_shape`. The tensors' buffers are allocated once.

    Attributes:
        stored: The staging buffer for stored lines.
        tile: In patch mode, the converted pixels that the patches are cut from.
        invalid: Which converted pixels are nodata.
    """

    def __init__(self, backend: "TrtBackend", stack: ExitStack) -> None:
        self._cuda = cuda = backend.cuda
        self._expect = backend.library.expect
        self._largest = largest = backend.max_shape
        self._halo = 2 * backend.card.radius
        self._shape = largest
        self._bound: Shape | None = None
        self._seconds = backend.seconds
        self.stream = cuda.new_stream(stack)
        self._events = [cuda.new_event(stack) for _ in range(4)]
        self.stored = Buffer(cuda, stack, cuda.is_integrated)
        self.input, self.tile, self.invalid = (Buffer(cuda, stack) for _ in range(3))
        self.input.reserve(VALUE_BYTES * math.prod(largest))
        self._outputs = {name: Buffer(cuda, stack) for name in OUTPUTS}
        for buffer in self._outputs.values():
            buffer.reserve(VALUE_BYTES * math.prod(self._output_shape(largest)))
        self.context: Any = backend.engine.create_execution_context()
        self._expect(self.context, "create a context")
        stack.callback(delattr, self, "context")
        stack.callback(cuda.drain, self.stream)  # before anything is freed
        chosen = self.context.set_optimization_profile_async(0, int(self.stream))
        self._expect(chosen, "select the profile")
        for name, buffer in {INPUT: self.input, **self._outputs}.items():
            self._expect(self.context.set_tensor_address(name, buffer.device), f"bind {name}")

    def buffer(self, shape: Shape) -> np.ndarray:
        self._check(shape)
        self._shape = shape
        return self.input.host.view(np.float32)[: math.prod(shape)].reshape(shape)

    def run(self, probabilities: bool = False) -> dict[str, np.ndarray]:
        if probabilities:
            raise ElnasError("An engine gives no probabilities itself. Run its ONNX file.")
        size = VALUE_BYTES * math.prod(self._shape)
        return self.execute(self._shape, partial(self.input.upload, size))

    def execute(
        self, shape: Shape, upload: Callable[[Any], None], fill: Callable[[], None] = lambda: None
    ) -> dict[str, np.ndarray]:
        """Run the engine on an input that `upload` and then `fill` queue on the stream."""
        self._check(shape)
        cuda = self._cuda
        cuda.activate()
        if shape != self._bound:
            self._expect(self.context.set_input_shape(INPUT, shape), f"take {shape}")
            self._bound = shape
        output_shape = self._output_shape(shape)
        size = VALUE_BYTES * math.prod(output_shape)
        events = self._events
        try:
            cuda.call("cuEventRecord", events[0], self.stream)
            upload(self.stream)
            cuda.call("cuEventRecord", events[1], self.stream)
            fill()
            self._expect(self.context.execute_async_v3(int(self.stream)), "run the engine")
            cuda.call("cuEventRecord", events[2], self.stream)
            for output in self._outputs.values():
                output.download(size, self.stream)
            cuda.call("cuEventRecord", events[3], self.stream)
            cuda.call("cuStreamSynchronize", self.stream)
        except BaseException:
            cuda.drain(self.stream)
            raise
        up, _, down = (cuda.seconds_between(*pair) for pair in pairwise(events))
        self._seconds["copy"] += up + down
        return {
            name: buffer.host[:size].view(OUTPUT_TYPES[name]).reshape(output_shape).copy()
            for name, buffer in self._outputs.items()
        }

    def _check(self, shape: Shape) -> None:
        if any(size > limit for size, limit in zip(shape, self._largest, strict=True)):
            raise ElnasError(f"The input {shape} exceeds the engine's largest, {self._largest}.")

    def _output_shape(self, shape: Shape) -> tuple[int, int, int]:
        count, rows, cols, _ = shape
        return count, rows - self._halo, cols - self._halo
