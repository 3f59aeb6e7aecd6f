"""The one interface over ONNX Runtime, TensorRT and torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from elnas.runtime.card import ModelCard, Shape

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


class Backend(ABC):
    """A loaded model. As a context manager it owns its device memory."""

    card: ModelCard
    name: str  # what really runs, such as "ONNX Runtime 1.23.2"
    device: str  # "CPU", or the GPU's name
    lanes: Sequence[Lane]
    max_shape: Shape | None = None  # the largest input on each axis, where there is a limit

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
