"""Seven compact networks, one for each family. Each takes windows `[N, features, k, k]`.

They are in the manner of their families, and are not any published model.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GROUP = 5  # features in one token


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Apply(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def centre(x: Tensor) -> Tensor:
    return x[:, :, x.shape[2] // 2, x.shape[3] // 2]


def conv2(inputs: int, outputs: int, size: int = 3) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, padding="same"), nn.BatchNorm2d(outputs), nn.ReLU()]


def conv3(
    inputs: int, outputs: int, size: tuple[int, int, int], stride: int = 1
) -> list[nn.Module]:
    padding = (size[0] // 2, 0, 0)
    return [
        nn.Conv3d(inputs, outputs, size, (stride, 1, 1), padding),
        nn.BatchNorm3d(outputs),
        nn.ReLU(),
    ]


def pooled(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def resnet_1d(features: int, classes: int, width: int) -> nn.Module:
    def conv(inputs: int) -> list[nn.Module]:
        return [nn.Conv1d(inputs, width // 2, 5, padding=2), nn.BatchNorm1d(width // 2), nn.ReLU()]

    blocks = [Residual(*conv(width // 2), *conv(width // 2)) for _ in range(2)]
    head = nn.Flatten(), nn.Linear(features * (width // 2), classes)
    return nn.Sequential(Apply(lambda x: centre(x)[:, None]), *conv(1), *blocks, *head)


def cnn_2d(features: int, classes: int, width: int) -> nn.Module:
    return nn.Sequential(*conv2(features, width), *conv2(width, width), *pooled(width, classes))


def cnn_3d(features: int, classes: int, width: int) -> nn.Module:
    layers = *conv3(1, width // 4, (7, 3, 3)), *conv3(width // 4, width // 2, (3, 3, 3), 2)
    head = nn.Flatten(), nn.Linear(width // 2 * -(-features // 2), classes)
    return nn.Sequential(Apply(lambda x: x[:, None]), *layers, *head)


def spectral_spatial_resnet(features: int, classes: int, width: int) -> nn.Module:
    narrow = width // 4
    spectral = *conv3(1, narrow, (7, 1, 1), 2), Residual(*conv3(narrow, narrow, (7, 1, 1)))
    spatial = *conv2(narrow * -(-features // 2), width, 1), Residual(*conv2(width, width))
    return nn.Sequential(
        Apply(lambda x: x[:, None]), *spectral, nn.Flatten(1, 2), *spatial, *pooled(width, classes)
    )


class SpectralTransformer(nn.Module):
    """Attention between groups of neighbouring features of the centre pixel."""

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(GROUP, width)
        self.position = nn.Parameter(torch.randn(-(-features // GROUP), width))
        layers = (
            nn.TransformerEncoderLayer(width, 4, 2 * width, 0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.encoder, self.head = (
            nn.Sequential(*layers, nn.LayerNorm(width)),
            nn.Linear(width, classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        groups = F.pad(centre(x), (0, -x.shape[1] % GROUP)).unflatten(1, (-1, GROUP))
        return self.head(self.encoder(self.embed(groups) + self.position).mean(1))


def convnext(features: int, classes: int, width: int) -> nn.Module:
    def block() -> nn.Module:
        mixing = (
            nn.Conv2d(width, width, 5, padding=2, groups=width),
            Apply(lambda x: x.movedim(1, 3)),
        )
        wide = (
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )
        return Residual(*mixing, *wide, Apply(lambda x: x.movedim(3, 1)))

    return nn.Sequential(nn.Conv2d(features, width, 1), block(), block(), *pooled(width, classes))


class SelectiveStateSpace(nn.Module):
    """A gated selective scan over the window's pixels, from the rim in to the centre."""

    def __init__(self, features: int, classes: int, width: int, states: int = 4) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(features, width), nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU()
        )
        self.select, self.sizes = nn.Linear(width, width + 2 * states), [width, states, states]
        self.log_rates = nn.Parameter(torch.linspace(-3, 0, states).repeat(width, 1))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, x: Tensor) -> Tensor:
        offsets = (torch.arange(x.shape[2]) - x.shape[2] // 2) ** 2
        order = (offsets[:, None] + offsets).flatten().argsort(descending=True, stable=True)
        values, gates = self.embed(x.flatten(2).mT[:, order]).chunk(2, -1)
        steps, writes, reads = self.select(values).split(self.sizes, -1)
        steps = F.softplus(steps)
        since = steps.sum(1, keepdim=True) - steps.cumsum(1)  # the recurrence, unrolled
        state = (
            (-since[..., None] * self.log_rates.exp()).exp()
            * (steps * values)[..., None]
            * writes[:, :, None]
        ).sum(1)
        return self.head(((state * reads[:, -1:]).sum(-1) + values[:, -1]) * gates[:, -1])


NETWORKS: dict[str, Callable[[int, int, int], nn.Module]] = {
    "1-D ResNet": resnet_1d,
    "2-D CNN": cnn_2d,
    "3-D CNN": cnn_3d,
    "Spectral-spatial ResNet": spectral_spatial_resnet,
    "Spectral transformer": SpectralTransformer,
    "ConvNeXt-style": convnext,
    "Selective state space": SelectiveStateSpace,
}
