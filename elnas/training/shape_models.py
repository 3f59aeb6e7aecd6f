"""Two models that see a pixel's surroundings: a dilated CNN, and a bank of multi-scale filters.

Both take `[N, H, W, features]` and leave out the rim that lacks neighbours, so they serve for
single patches and for whole strips.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from elnas.network.blocks import crop, depthwise

WIDTHS = (16, 24, 32, 32)  # of the CNN's levels, whose dilations are 1, 2, 4 and 8
HEAD_WIDTH = 48
SIGMAS = (1.0, 2.0, 4.0, 7.0)  # of the filters, as far as the reach allows
FILTERED_COMPONENTS = 3  # the leading ones, beside the log brightness
# The derivatives (down, across) of each scale: mean, gradient and Hessian
ORDERS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))


class Pyramid(nn.Module):
    """3×3 convolutions at doubling dilations, and a perceptron on all their outputs.

    For a patch's centre alone, strides of 2 compute the same at a small part of the cost.
    """

    def __init__(self, features: int, classes: int, levels: int) -> None:
        super().__init__()
        widths = (features, *WIDTHS[:levels])
        self.kernels = nn.ParameterList(
            torch.empty(after, before, 3, 3).to(memory_format=torch.channels_last)
            for before, after in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths[1:])
        self.head = nn.Sequential(
            nn.Linear(sum(widths), HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, classes)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Return the logits of `[N, H, W, features]`, without the rim that lacks neighbours."""
        centres_only = max(x.shape[1:3]) == 2 ** (len(self.kernels) + 1) - 1
        maps = [x]
        for level, (kernel, norm) in enumerate(zip(self.kernels, self.norms, strict=True)):
            stride, dilation = (2, 1) if centres_only else (1, 2**level)
            planes = F.conv2d(maps[-1].permute(0, 3, 1, 2), kernel, None, stride, 0, dilation)
            maps.append(norm(planes).relu_().permute(0, 2, 3, 1))
        height = maps[-1].shape[1]
        return self.head(torch.cat([crop(own, (own.shape[1] - height) // 2) for own in maps], -1))


def texture_features(x: Tensor, reach: int) -> Tensor:
    """Return each pixel's own features, and at each scale five that ignore orientation.

    Those are the mean, the gradient's length, the Hessian's eigenvalues and the deviation.
    """
    chosen = torch.cat([x[..., :-1][..., :FILTERED_COMPONENTS], x[..., -1:]], -1)
    parts = [crop(x, reach)]
    for sigma in [sigma for sigma in SIGMAS if sigma <= (reach + 1) / 2]:
        radius = min(int(3 * sigma), reach)
        planes = crop(chosen, reach - radius)
        kernels = _gaussian_derivatives(sigma, radius).to(x.device)
        rows = [_filter(planes, kernel[None]) for kernel in kernels]
        mean, dy, dx, dyy, dxx, dxy = (
            _filter(rows[across], kernels[down][:, None]) for down, across in ORDERS
        )
        squares = _filter(_filter(planes.square(), kernels[0][None]), kernels[0][:, None])
        laplacian = (dyy + dxx) / 2
        anisotropy = torch.hypot((dyy - dxx) / 2, dxy)
        deviation = (squares - mean.square()).clamp(min=0).sqrt()
        parts += [mean, dy.hypot(dx), laplacian + anisotropy, laplacian - anisotropy, deviation]
    return torch.cat(parts, -1)


def _gaussian_derivatives(sigma: float, radius: int) -> Tensor:
    """Return `[3, taps]`: a truncated Gaussian, and two derivatives that ignore a constant."""
    offsets = np.arange(-radius, radius + 1) / sigma
    gaussian = np.exp(-(offsets**2) / 2)
    gaussian /= gaussian.sum()
    second = gaussian * (offsets**2 - gaussian @ offsets**2)
    return torch.tensor(np.stack([gaussian, gaussian * offsets, second])).float()


def _filter(x: Tensor, kernel: Tensor) -> Tensor:
    return depthwise(x, kernel[None], padding=0)
