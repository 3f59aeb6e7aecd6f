"""The torch modules that networks are built of, on feature maps `[N, H, W, C]`.

Each `lower` method returns the trained block as a plain layer, with its batch norm folded in.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from elnas.network.lowered import Activation, Depthwise, Layer, Mix

Maps = TypeVar("Maps", Tensor, np.ndarray)


class Linear(nn.Linear):
    """A 1×1 convolution."""

    def lower(self, x: Layer, activation: Activation = None) -> Mix:
        return Mix(self.out_features, {x: to_array(self.weight)}, to_array(self.bias), activation)


class Norm(nn.BatchNorm1d):
    """Batch norm over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view(x.shape)

    def rectified(self, x: Tensor) -> Tensor:
        """Return the ReLU of the norm. In place, it spares the caches one more feature map."""
        return super().forward(x.flatten(0, -2)).relu_().view(x.shape)

    def scale_and_shift(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the factor and the offset that the trained norm applies to each channel."""
        assert self.running_var is not None and self.running_mean is not None
        scale = to_array(self.weight) / np.sqrt(to_array(self.running_var) + self.eps)
        return scale, to_array(self.bias) - scale * to_array(self.running_mean)

    def lower(self, sources: Sequence[Layer], weight: Tensor, activation: Activation = None) -> Mix:
        """Return the layer that applies `weight` to the joined sources, and then this norm."""
        scale, shift = self.scale_and_shift()
        ends = np.cumsum([source.channels for source in sources])
        matrices = np.split(scale[:, None] * to_array(weight), ends[:-1], axis=1)
        return Mix(len(scale), dict(zip(sources, matrices, strict=True)), shift, activation)


class Pointwise(nn.Sequential):
    """A 1×1 convolution with batch norm."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Linear(inputs, outputs, bias=False), Norm(outputs))

    def rectified(self, x: Tensor) -> Tensor:
        """Return the ReLU of the output."""
        linear, norm = self
        assert isinstance(norm, Norm)
        return norm.rectified(linear(x))

    def lower(self, sources: Sequence[Layer], activation: Activation = None) -> Mix:
        linear, norm = self
        assert isinstance(linear, nn.Linear) and isinstance(norm, Norm)
        return norm.lower(sources, linear.weight, activation)


class DepthwiseConv(nn.Module):
    """A zero-padded convolution of each channel alone. A single kernel serves all channels."""

    def __init__(self, kernels: int, size: int, dilation: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(kernels, size, size))
        self.dilation = dilation

    def forward(self, x: Tensor) -> Tensor:
        if self.dilation == 1:
            return depthwise(x, self.weight, padding=self.weight.shape[-1] // 2)
        return _DilatedDepthwise.apply(x, self.weight.expand(x.shape[-1], -1, -1), self.dilation)

    def lower(self, x: Layer, norm: Norm) -> Depthwise:
        scale, shift = norm.scale_and_shift()
        kernel = scale[:, None, None] * to_array(self.weight)
        return Depthwise(x.channels, x, kernel, shift, self.dilation)


class _DilatedDepthwise(torch.autograd.Function):
    """A dilated depthwise convolution whose backward pass stays on oneDNN's fast kernels.

    Torch's own takes five times as long on a CPU, since those kernels have no dilated weight
    gradient. That gradient equals the undilated one, summed over the d × d interleaved subgrids.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(x, kernel)
        context.dilation = dilation
        return depthwise(x, kernel, dilation * (kernel.shape[-1] // 2), dilation)

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, kernel = context.saved_tensors
        dilation = context.dilation
        half = kernel.shape[-1] // 2
        x_grad = depthwise(grad, kernel.flip(1, 2), dilation * half, dilation)
        kernel_grad = conv2d_weight(
            _subgrids(x, dilation),
            kernel[:, None].shape,
            _subgrids(grad, dilation),
            padding=half,
            groups=len(kernel),
        )
        return x_grad, kernel_grad[:, 0], None


def _subgrids(x: Tensor, step: int) -> Tensor:
    """Return the interleaved subgrids of `[N, H, W, C]` as a batch `[N × step², C, h, w]`."""
    if x.shape[1] % step or x.shape[2] % step:
        x = F.pad(x, (0, 0, 0, -x.shape[2] % step, 0, -x.shape[1] % step))
    split = x.unflatten(2, (-1, step)).unflatten(1, (-1, step))
    return split.permute(0, 2, 4, 1, 3, 5).flatten(0, 2).permute(0, 3, 1, 2)


class ChannelConv(nn.Module):
    """A zero-padded convolution along the channels, computed as a banded matrix."""

    tap_index: Tensor

    def __init__(self, width: int, taps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(1, taps))
        tap = torch.arange(width) - torch.arange(width)[:, None] + taps // 2
        self.register_buffer("tap_index", tap.clamp(-1, taps) + 1, persistent=False)

    def matrix(self) -> Tensor:
        return F.pad(self.weight[0], (1, 1))[self.tap_index]

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.matrix())


def depthwise(x: Tensor, kernel: Tensor, padding: int, dilation: int = 1) -> Tensor:
    """Convolve each channel with its kernel of `[C, k, k]`, or all with one of `[1, k, k]`."""
    channels = x.shape[-1]
    weight = kernel.expand(channels, -1, -1)[:, None].to(x.dtype)
    planes = F.conv2d(x.permute(0, 3, 1, 2), weight, None, 1, padding, dilation, channels)
    return planes.permute(0, 2, 3, 1)


def crop(x: Maps, margin: int) -> Maps:
    """Cut a margin from all four sides of `[N, H, W, ...]`."""
    return x[:, margin:-margin, margin:-margin] if margin else x


def to_array(tensor: Tensor) -> np.ndarray:
    return np.asarray(tensor.detach().cpu().double())


@torch.no_grad()
def initialise(module: nn.Module, generator: torch.Generator) -> None:
    """Draw the weights from this generator alone, so that parallel trainings stay repeatable."""
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 and not name.endswith("alpha"):
            bound = parameter[0].numel() ** -0.5
            parameter.uniform_(-bound, bound, generator=generator)
        elif name.endswith("bias"):
            parameter.zero_()


@torch.no_grad()
def scale_normalised_weights(module: nn.Module, factor: float) -> None:
    """Scale the weights that a batch norm follows, which are those without a bias.

    The norm undoes the factor, so all that changes is how far a step of SGD turns them.
    """
    for block in module.modules():
        is_linear = isinstance(block, nn.Linear) and block.bias is None
        if is_linear or isinstance(block, DepthwiseConv | ChannelConv):
            block.get_parameter("weight").mul_(factor)
