"""The plain layers that a trained network is lowered to. Feature maps are `[N, C, H, W]`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Activation = Literal["Relu", "Sigmoid"] | None
MEMORY_COST = 8  # multiply-adds that take as long as writing one value and reading it again


@dataclass(eq=False)
class Layer:
    """A feature map. The base class computes nothing, and stands for an input."""

    channels: int

    @property
    def sources(self) -> list["Layer"]:
        return []

    @property
    def multiply_adds(self) -> int:
        return 0


@dataclass(eq=False)
class Mix(Layer):
    """`activation(Σ matrix @ source + bias)`: every 1×1 convolution, sum and concatenation."""

    terms: dict[Layer, np.ndarray]
    bias: np.ndarray
    activation: Activation = None

    @property
    def sources(self) -> list[Layer]:
        return list(self.terms)

    @property
    def multiply_adds(self) -> int:
        return sum(int(np.count_nonzero(m)) for m in self.terms.values() if not is_identity(m))


@dataclass(eq=False)
class Depthwise(Layer):
    """A zero-padded convolution of each channel, then ReLU."""

    source: Layer
    kernel: np.ndarray  # [C, k, k]
    bias: np.ndarray
    dilation: int = 1

    @property
    def sources(self) -> list[Layer]:
        return [self.source]

    @property
    def multiply_adds(self) -> int:
        return self.kernel.size


@dataclass(eq=False)
class Gate(Layer):
    """The product of a source and a gate, element by element."""

    source: Layer
    gate: Layer

    @property
    def sources(self) -> list[Layer]:
        return [self.source, self.gate]


@dataclass(eq=False)
class Mean(Layer):
    """The average over a whole patch."""

    source: Layer

    @property
    def sources(self) -> list[Layer]:
        return [self.source]


def is_identity(matrix: np.ndarray) -> bool:
    return matrix.shape[0] == matrix.shape[1] and bool((matrix == np.eye(len(matrix))).all())


def total(layers: Iterable[Layer]) -> Mix:
    """Return the sum of layers that have the same channels."""
    terms: dict[Layer, np.ndarray] = {}
    for layer in layers:
        terms[layer] = terms.get(layer, 0) + np.eye(layer.channels)
    return Mix(layer.channels, terms, np.zeros(layer.channels))
