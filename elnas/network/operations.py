"""The candidate operations, on feature maps `[N, H, W, C]`.

Most begin with a 1×1 map of their input. `entry` exposes it, so that the siblings on a
supernet's edge can share one matrix product.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EXPANSION = 2
SPECTRAL_TAPS = 7
SE_WIDTH = 16  # one AVX-512 vector; a narrower hidden layer is no faster


class Norm(nn.BatchNorm1d):
    """Batch norm over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)


class Pointwise(nn.Sequential):
    """A 1×1 convolution with batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Linear(inputs, outputs, bias=False), Norm(outputs))


def depthwise(x: Tensor, kernel: Tensor, pad: bool = True) -> Tensor:
    """`kernel` is `[C or 1, k, k]`."""
    channels, padding = x.shape[-1], pad * (kernel.shape[-1] // 2)
    weight = kernel.expand(channels, -1, -1)[:, None].to(x.dtype)
    return F.conv2d(x.permute(0, 3, 1, 2), weight, None, 1, padding, 1, channels).permute(
        0, 2, 3, 1
    )


class Operation(nn.Module):
    """As it stands, the skip connection."""

    def entry(self) -> Tensor | None:
        return None

    def finish(self, x: Tensor, entered: Tensor) -> Tensor:
        return x

    def forward(self, x: Tensor) -> Tensor:
        entry = self.entry()
        return self.finish(x, x if entry is None else F.linear(x, entry))


class InvertedResidual(Operation):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        wide = EXPANSION * width
        self.expand, self.expand_norm = nn.Parameter(torch.empty(wide, width)), Norm(wide)
        self.kernel, self.kernel_norm = nn.Parameter(torch.empty(wide, size, size)), Norm(wide)
        self.project = Pointwise(wide, width)

    def entry(self) -> Tensor:
        return self.expand

    def finish(self, x: Tensor, entered: Tensor) -> Tensor:
        wide = depthwise(self.expand_norm(entered).relu(), self.kernel)
        return x + self.project(self.kernel_norm(wide).relu())


class Spectral(Operation):
    """The 1×1×7 convolution along the channels, which is a banded matrix."""

    offsets: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps, self.norm = nn.Parameter(torch.empty(1, SPECTRAL_TAPS)), Norm(width)
        offsets = torch.arange(width) - torch.arange(width)[:, None] + SPECTRAL_TAPS // 2
        self.register_buffer("offsets", offsets.clamp(-1, SPECTRAL_TAPS) + 1, persistent=False)

    def entry(self) -> Tensor:
        return F.pad(self.taps[0], (1, 1))[self.offsets]

    def finish(self, x: Tensor, entered: Tensor) -> Tensor:
        return self.norm(entered).relu()


class Spatial(Operation):
    """The 3×3×1 convolution: one kernel for all channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernel, self.norm = nn.Parameter(torch.empty(1, 3, 3)), Norm(width)

    def finish(self, x: Tensor, entered: Tensor) -> Tensor:
        return self.norm(depthwise(x, self.kernel)).relu()


class SqueezeExcite(Operation):
    """Squeezes over the whole patch, or in dense mode over the pixel itself."""

    def __init__(self, width: int, whole_patch: bool) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Linear(width, SE_WIDTH), nn.Linear(SE_WIDTH, width)
        self.whole_patch = whole_patch

    def entry(self) -> Tensor:
        return self.squeeze.weight

    def finish(self, x: Tensor, entered: Tensor) -> Tensor:
        squeezed = entered.mean((1, 2), keepdim=True) if self.whole_patch else entered
        return x * self.excite((squeezed + self.squeeze.bias).relu()).sigmoid()


OPERATIONS: dict[str, Callable[[int, bool], Operation]] = {
    "skip": lambda width, patch: Operation(),
    "ir3": lambda width, patch: InvertedResidual(width, 3),
    "ir5": lambda width, patch: InvertedResidual(width, 5),
    "spectral": lambda width, patch: Spectral(width),
    "spatial": lambda width, patch: Spatial(width),
    "se": SqueezeExcite,
}


@torch.no_grad()
def initialise(module: nn.Module, generator: torch.Generator) -> None:
    """Draw the weights from this generator alone, so that parallel trainings stay repeatable."""
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 and not name.endswith("alpha"):
            bound = parameter[0].numel() ** -0.5
            parameter.uniform_(-bound, bound, generator=generator)
        elif name.endswith("bias"):
            parameter.zero_()
