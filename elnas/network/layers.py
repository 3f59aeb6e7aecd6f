"""A small graph form for networks, and the fusions on it. Feature maps are `[N, C, H, W]`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(eq=False)
class Layer:
    """As it stands, the graph's input."""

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
    activation: Literal["Relu", "Sigmoid"] | None = None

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

    @property
    def sources(self) -> list[Layer]:
        return [self.source]

    @property
    def multiply_adds(self) -> int:
        return self.kernel.size


@dataclass(eq=False)
class Gate(Layer):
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
    terms: dict[Layer, np.ndarray] = {}
    for layer in layers:
        terms[layer] = terms.get(layer, 0) + np.eye(layer.channels)
    return Mix(layer.channels, terms, np.zeros(layer.channels))


def in_order(output: Layer) -> list[Layer]:
    """The layers that the output depends on, and so no dead ones, each after its sources."""
    found: dict[Layer, None] = {}

    def visit(layer: Layer) -> None:
        if layer not in found:
            for source in layer.sources:
                visit(source)
            found[layer] = None

    visit(output)
    return list(found)


def fuse(output: Layer) -> None:
    """Fold linear layers into the 1×1 layers that read them, wherever that is less work."""
    while True:
        layers, readers = in_order(output), defaultdict(list)
        for layer in layers:
            for source in layer.sources:
                readers[source].append(layer)
        if not any(_inline(layer, readers[layer]) for layer in layers[:-1]):
            return


def _inline(layer: Layer, readers: list[Layer]) -> bool:
    mixes = [reader for reader in readers if isinstance(reader, Mix)]
    if not isinstance(layer, Mix) or layer.activation or len(mixes) < len(readers):
        return False
    merged = []
    for mix in mixes:
        terms = {source: matrix for source, matrix in mix.terms.items() if source is not layer}
        for source, matrix in layer.terms.items():
            terms[source] = terms.get(source, 0) + mix.terms[layer] @ matrix
        merged.append(terms)
    if sum(map(_work, merged)) >= sum(_work(mix.terms) for mix in (layer, *mixes)):
        return False
    for mix, terms in zip(mixes, merged, strict=True):
        mix.bias, mix.terms = mix.bias + mix.terms[layer] @ layer.bias, terms
    return True


def _work(terms: dict[Layer, np.ndarray]) -> int:
    """Multiply-adds, and 8 for each value that a term passes through memory."""
    return sum(m.size * (not is_identity(m)) + 8 * len(m) for m in terms.values())
