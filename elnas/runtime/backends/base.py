"""The one interface over the native engine, ONNX Runtime, TensorRT and torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from elnas.runtime.backends.native.library import aligned_zeros
from elnas.runtime.card import ModelCard, Precision, Shape
from elnas.scene.base import Scene
from elnas.scene.values.conversion import Converter

B = TypeVar("B", bound="Backend")


class Prediction(NamedTuple):
    """The graph's outputs, all of one shape."""

    classes: np.ndarray  # int32 index into the card's classes
    confidence: np.ndarray  # float32, 0 to 1
    novelty: np.ndarray  # float32, novel above NOVELTY_THRESHOLD

    @staticmethod
    def join(parts: Sequence["Prediction"], shape: Sequence[int] = (-1,)) -> "Prediction":
        """Return the parts' pixels one after another, in this shape."""
        outputs = zip(*parts, strict=True)
        return Prediction(*(np.concatenate(output, axis=None).reshape(shape) for output in outputs))


class Lane(ABC):
    """One line of work with buffers of its own, used by one thread at a time.

    Lanes run side by side: one for each core on a CPU, one for each stream on a GPU.
    """

    copy_seconds = 0.0  # spent so far on copies between host and device

    @abstractmethod
    def buffer(self, shape: Shape) -> np.ndarray:
        """Return a reused, contiguous float32 input `[N, H+2r, W+2r, bands]` to fill."""

    @abstractmethod
    def run(self) -> Prediction:
        """Classify the last buffer, leaving it as it is. The caller owns the `[N, H, W]` arrays."""

    def classify(self, pixels: np.ndarray) -> Prediction:
        """Copy an input into the buffer, and return its outputs."""
        count, rows, cols, bands = pixels.shape
        self.buffer((count, rows, cols, bands))[...] = pixels
        return self.run()


class HostLane(Lane):
    """A lane whose input is in ordinary memory."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.float32)
        self.input: np.ndarray = self._memory

    def buffer(self, shape: Shape) -> np.ndarray:
        if (size := math.prod(shape)) > len(self._memory):
            self._memory = aligned_zeros(size)
        self.input = self._memory[:size].reshape(shape)
        return self.input


class Sweep(ABC):
    """Maps some columns of a scene from its stored values, and remembers the last lines' work."""

    nbytes: int  # of memory that it holds

    @abstractmethod
    def map(self, scene: Scene, rows: slice, continues: bool) -> tuple[Prediction, np.ndarray]:
        """Return the `[rows, cols]` outputs, and which pixels are invalid.

        `continues` says that these rows come right after those of the last call.
        """


class Backend(ABC):
    """A loaded model. As a context manager it owns its device memory."""

    card: ModelCard
    name: str  # what really runs, such as "ONNX Runtime 1.23.2"
    device: str  # "CPU", or the GPU's name
    lanes: Sequence[Lane]
    max_shape: Shape | None = None  # the largest input on each axis, where there is a limit

    @property
    def precision(self) -> Precision:
        """What it computes in."""
        return self.card.precision

    def predict(self, pixels: np.ndarray) -> Prediction:
        """Run an array `[N, H+2r, W+2r, bands]` on the first lane, in batches if it must be."""
        step = self.max_shape[0] if self.max_shape else 64
        parts = [self.lanes[0].classify(pixels[i : i + step]) for i in range(0, len(pixels), step)]
        return Prediction.join(parts, (-1, *parts[0].classes.shape[1:]))

    @abstractmethod
    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return the time of each layer in one run of this input."""

    @abstractmethod
    def close(self) -> None:
        """Free what the back end holds."""

    def __enter__(self: B) -> B:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SweepingBackend(Backend):
    """A back end that can also map lines from their stored values, with no halo above them."""

    @abstractmethod
    def split_columns(self, cols: slice, parts: int) -> list[slice]:
        """Return the columns of each sweep: a multiple of `parts` many, if they are wide enough."""

    @abstractmethod
    def start_sweep(self, scene: Scene, converter: Converter, cols: slice) -> Sweep:
        """Return a sweep down these columns of a scene, or of any other of its width and type."""
