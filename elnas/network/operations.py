"""The operations that an edge of a cell can take, on feature maps `[N, H, W, C]`.

To add one, write a class and list it in `OPERATIONS`, or from outside pass it to
`extensions.register_operation`. Only `build` imports torch, so that a genotype can be read and
checked without it.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from elnas.network.lowered import Gate, Layer, Mean, total

if TYPE_CHECKING:
    from torch import Tensor, nn

Blocks = Any  # an edge's module, with the blocks of `build` as its attributes


class Operation(ABC):
    """What an edge computes, how far it looks, what it costs and which layers it lowers to."""

    name: str
    reach = 0  # in pixels, in dense mode

    @abstractmethod
    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        """Return the named blocks that hold the weights, for `width` channels in and out."""

    @abstractmethod
    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        """Return the output, which has the shape of `x`."""

    @abstractmethod
    def multiply_adds(self, width: int) -> int:
        """Return the multiply-adds for one pixel."""

    @abstractmethod
    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        """Return the plain layers that compute `forward` with the trained weights."""


class Skip(Operation):
    """Passes its input on."""

    name = "skip"

    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        return {}

    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        return x

    def multiply_adds(self, width: int) -> int:
        return 0

    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        return x


class InvertedResidual(Operation):
    """Widens the channels, filters each one over a square, narrows them and adds the input."""

    expansion = 2

    def __init__(self, size: int, dilation: int = 1) -> None:
        self.name = f"ir{size}" if dilation == 1 else f"ir{size}_d{dilation}"
        self.reach = dilation * (size // 2)
        self.size = size
        self.dilation = dilation

    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        from elnas.network.blocks import DepthwiseConv, Linear, Norm, Pointwise

        wide = self.expansion * width
        return {
            "expand": Linear(width, wide, bias=False),
            "expand_norm": Norm(wide),
            "kernel": DepthwiseConv(wide, self.size, self.dilation),
            "kernel_norm": Norm(wide),
            "project": Pointwise(wide, width),
        }

    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        wide = blocks.expand_norm.rectified(blocks.expand(x))
        filtered = blocks.kernel_norm.rectified(blocks.kernel(wide))
        return x + blocks.project(filtered)

    def multiply_adds(self, width: int) -> int:
        return self.expansion * width * (2 * width + self.size**2)

    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        wide = blocks.expand_norm.lower([x], blocks.expand.weight, "Relu")
        filtered = blocks.kernel.lower(wide, blocks.kernel_norm)
        return total([x, blocks.project.lower([filtered])])


class Spectral(Operation):
    """The 1×1×7 convolution along the channels."""

    name = "spectral"
    taps = 7

    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        from elnas.network.blocks import ChannelConv, Norm

        return {"taps": ChannelConv(width, self.taps), "norm": Norm(width)}

    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        return blocks.norm.rectified(blocks.taps(x))

    def multiply_adds(self, width: int) -> int:
        offsets = range(-(self.taps // 2), self.taps // 2 + 1)
        return sum(max(width - abs(offset), 0) for offset in offsets)

    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        return blocks.norm.lower([x], blocks.taps.matrix(), "Relu")


class Spatial(Operation):
    """The 3×3×1 convolution, with one kernel for all channels."""

    name = "spatial"
    reach = 1

    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        from elnas.network.blocks import DepthwiseConv, Norm

        return {"kernel": DepthwiseConv(1, 3), "norm": Norm(width)}

    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        return blocks.norm.rectified(blocks.kernel(x))

    def multiply_adds(self, width: int) -> int:
        return 9 * width

    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        return blocks.kernel.lower(x, blocks.norm)


class SqueezeExcite(Operation):
    """Gates each channel, by the whole patch in patch mode and by the pixel alone in dense mode."""

    name = "se"
    hidden_width = 16  # one AVX-512 vector; a narrower layer is no faster

    def build(self, width: int, patch_mode: bool) -> "dict[str, nn.Module]":
        from elnas.network.blocks import Linear

        return {
            "squeeze": Linear(width, self.hidden_width),
            "excite": Linear(self.hidden_width, width),
        }

    def forward(self, blocks: Blocks, x: "Tensor") -> "Tensor":
        summary = x.mean((1, 2), keepdim=True) if blocks.patch_mode else x
        return x * blocks.excite(blocks.squeeze(summary).relu()).sigmoid()

    def multiply_adds(self, width: int) -> int:
        return 2 * width * self.hidden_width

    def lower(self, blocks: Blocks, x: Layer) -> Layer:
        summary = Mean(x.channels, x) if blocks.patch_mode else x
        hidden = blocks.squeeze.lower(summary, "Relu")
        return Gate(x.channels, x, blocks.excite.lower(hidden, "Sigmoid"))


OPERATIONS: dict[str, Operation] = {
    operation.name: operation
    for operation in (
        Skip(),
        InvertedResidual(3),
        InvertedResidual(5),
        Spectral(),
        Spatial(),
        SqueezeExcite(),
        InvertedResidual(3, dilation=2),
        InvertedResidual(3, dilation=4),
        InvertedResidual(3, dilation=8),
    )
}
OPS = ("none", *OPERATIONS)  # the built-in choices for an edge; "none" leaves the edge out
PAPER_OPS = ("ir3", "ir5", "spectral", "spatial", "se")
