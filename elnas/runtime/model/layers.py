"""The fused layers of an exported model, as plain values.

A layer computes channels for each pixel from the earlier layers in its `sources`. `fused_model`
holds the list. The ONNX graph is written from that list, and the engines run it.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from elnas.records import Frozen
from elnas.scene.schema import MAX_RADIUS

MAX_FLOAT = float(np.finfo(np.float32).max)


def _read_weights(value: Any, info: ValidationInfo) -> np.ndarray:
    """Accept an array, or resolve a file's reference to one through the validation context."""
    if not isinstance(value, np.ndarray):
        if not info.context:
            raise ValueError("expected an array")
        value = info.context(value)
    if not value.size or not np.isfinite(value).all():
        raise ValueError("weights are missing or not finite")
    return np.ascontiguousarray(value, np.float32)


def _write_weights(value: np.ndarray, info: SerializationInfo) -> Any:
    return info.context(value) if info.context else value


Weights = Annotated[np.ndarray, PlainValidator(_read_weights), PlainSerializer(_write_weights)]
Positive = Annotated[float, Field(ge=1e-30, le=MAX_FLOAT)]
Rate = Annotated[float, Field(ge=0, le=MAX_FLOAT)]
Scope = Literal["front", "novelty", "stem", "body", "kernel", "head"]


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


class Layer(Frozen):
    """By default a layer has one source, keeps its channels and reads no neighbours."""

    source_count: ClassVar[int | None] = 1  # None for any number

    sources: tuple[int, ...]  # positions in the list
    scope: Scope = "head"  # the part of the model; only the body may be lowered to FP16 or INT8

    @property
    def reach(self) -> int:
        """How far the layer looks, in pixels."""
        return 0

    def channels(self, inputs: list[int]) -> int:
        """Return the number of channels, or raise ValueError if the sources' do not fit."""
        return inputs[0]


class Project(Layer):
    """`(spectrum - mean) @ matrix`. The mean is never folded in: large counts would cancel."""

    source_count = 0
    kind: Literal["project"] = "project"
    sources: tuple[int, ...] = ()
    mean: Weights  # [bands]
    matrix: Weights  # [bands, channels]

    def channels(self, inputs: list[int]) -> int:
        fits = self.matrix.ndim == 2 and self.mean.shape == self.matrix.shape[:1]
        _require(fits, "the mean does not fit the matrix")
        return self.matrix.shape[1]


class Brightness(Layer):
    """1 plus the source's last channel, but at least `darkest`."""

    kind: Literal["brightness"] = "brightness"
    darkest: Positive

    def channels(self, inputs: list[int]) -> int:
        return 1


class Divide(Layer):
    """The first source divided by the second, which has one channel."""

    source_count = 2
    kind: Literal["divide"] = "divide"

    def channels(self, inputs: list[int]) -> int:
        _require(inputs[1] == 1, "a divisor has one channel")
        return inputs[0]


class Log(Layer):
    """The logarithm of the clipped source."""

    kind: Literal["log"] = "log"
    low: Positive
    high: Positive = MAX_FLOAT


class Term(Frozen):
    """What a source adds to a `Mix`: `matrix @ source`, or else its channels from `first` on."""

    matrix: Weights | None = None
    first: int = Field(0, ge=0)


class Mix(Layer):
    """`activation(Σ terms + bias)`, a term for each source: all 1×1 convolutions and sums."""

    source_count = None
    kind: Literal["mix"] = "mix"
    terms: tuple[Term, ...] = Field(min_length=1)
    bias: Weights
    activation: Literal["Relu", "Sigmoid", "Abs"] | None = None

    def channels(self, inputs: list[int]) -> int:
        _require(self.bias.ndim == 1, "a bias has one axis")
        _require(len(self.terms) == len(inputs), "each source needs a term")
        outputs = len(self.bias)
        for term, width in zip(self.terms, inputs, strict=True):
            if term.matrix is None:
                _require(term.first + outputs <= width, "a term lies beyond its source")
            else:
                _require(term.matrix.shape == (outputs, width), "a matrix has the wrong shape")
        return outputs


class Product(Layer):
    """The product of two sources, channel by channel."""

    source_count = 2
    kind: Literal["product"] = "product"

    def channels(self, inputs: list[int]) -> int:
        _require(inputs[0] == inputs[1], "the factors differ in channels")
        return inputs[0]


class Reduce(Layer):
    """One channel: the sum of squares, or the minimum, of the source's channels."""

    kind: Literal["squared_length", "minimum"]

    def channels(self, inputs: list[int]) -> int:
        return 1


class Gaussians(Layer):
    """`Σ weight × exp(-rate × source)` for each channel, which holds a squared distance."""

    kind: Literal["gaussians"] = "gaussians"
    terms: tuple[tuple[Rate, Rate], ...] = Field(min_length=1, max_length=256)  # rate and weight


class Votes(Layer):
    """The square roots of the class probabilities, from halved logits."""

    kind: Literal["votes"] = "votes"


class PatchMean(Layer):
    """The average over a whole patch. Only patch mode has it."""

    kind: Literal["patch_mean"] = "patch_mean"


class Depthwise(Layer):
    """A convolution of each channel with its own square kernel.

    In a cell it has a ReLU, and in ONNX keeps its size by zero padding. In dense mode the padding
    reaches only a halo that is cropped.
    """

    kind: Literal["depthwise"] = "depthwise"
    kernel: Weights  # [channels, size, size]
    bias: Weights
    in_cell: bool = False
    dilation: int = Field(1, ge=1, le=MAX_RADIUS)  # pixels from one tap to the next

    @property
    def reach(self) -> int:
        return self.kernel.shape[-1] // 2 * self.dilation

    def channels(self, inputs: list[int]) -> int:
        size = 2 * (self.reach // self.dilation) + 1
        _require(1 <= self.reach <= MAX_RADIUS, "a kernel is too small or too large")
        _require(self.kernel.shape == (inputs[0], size, size), "a kernel has the wrong shape")
        _require(self.bias.shape == (inputs[0],), "a bias has the wrong shape")
        return inputs[0]


class EdgeWindow(Layer):
    """Sums the first source along the rows, and then down the columns.

    A neighbour weighs `exp(-decay × distance - edge_stop × d²)`, where d is its distance from the
    centre in the second source, the guide.
    """

    source_count = 2
    kind: Literal["edge_window"] = "edge_window"
    radius: int = Field(ge=1, le=MAX_RADIUS)
    decay: Rate
    edge_stop: Rate

    @property
    def reach(self) -> int:
        return self.radius


AnyLayer = Annotated[
    Project
    | Brightness
    | Divide
    | Log
    | Mix
    | Product
    | Reduce
    | Gaussians
    | Votes
    | PatchMean
    | Depthwise
    | EdgeWindow,
    Field(discriminator="kind"),
]
