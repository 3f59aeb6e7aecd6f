"""The perceptrons among the teachers. All folds of several teachers train as one batched module."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from elnas.network.head import pool_drawn
from elnas.training.batches import mix_up
from elnas.training.device import BETA_QUANTILES, Random, beta_quantiles, rows, to_tensor
from elnas.training.fitting import fit
from elnas.training.options import TEACHER

WIDTH = 64

Draw = Callable[[Random], tuple[Tensor, Tensor]]  # pixels [members, N, each], and their classes


class FitConfig(NamedTuple):
    """One teacher's inputs and their augmentation."""

    features: np.ndarray  # [pixels, features], of which the last is the log brightness
    noise: float
    mixup: float
    gain: float  # the log brightness is shifted by up to this


class SideBySide(nn.Module):
    """Perceptrons of one shape, whose batched products cost little more than a single one's."""

    def __init__(self, inputs: Sequence[int], classes: int, rng: np.random.Generator) -> None:
        """`inputs` has each perceptron's feature count. Fewer features are padded at the front."""
        super().__init__()
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        fan_in = np.reshape(inputs, (-1, 1, 1))
        for before, after in pairwise((max(inputs), WIDTH, WIDTH, classes)):
            weight = rng.uniform(-1, 1, (len(inputs), before, after)) / np.sqrt(fan_in)
            self.weights.append(torch.tensor(weight).float())
            self.biases.append(torch.zeros(len(inputs), 1, after))
            fan_in = np.array(after)

    def forward(self, x: Tensor, members: slice = slice(None)) -> Tensor:
        """Return the logits of `[members, pixels, features]`."""
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                x = F.layer_norm(x, (WIDTH,)).relu_()
            x = torch.baddbmm(bias[members], x, weight[members])
        return x

    @torch.no_grad()
    def logits(self, features: np.ndarray, member: int) -> np.ndarray:
        """Return one member's logits of `[pixels, features]`."""
        first = self.weights[0]
        x = to_tensor(_padded(features, first.shape[1])[None], first.device)
        return self(x, slice(member, member + 1))[0].cpu().numpy()


def fit_side_by_side(
    configs: Sequence[FitConfig],
    members: int,
    classes: int,
    draw: Draw,
    steps: int,
    device: torch.device,
    seed: int,
) -> SideBySide:
    """Train `members` perceptrons for each config, and return them in that order.

    The teachers share each batch. The pixels that are drawn together vote on their label.
    """
    counts = [config.features.shape[1] for config in configs]
    width = max(counts)
    inputs = np.repeat(counts, members).tolist()
    network = SideBySide(inputs, classes, np.random.default_rng(seed)).to(device)

    def stacked(parts: Sequence[np.ndarray]) -> Tensor:
        return to_tensor(np.stack(parts), device)

    tables = stacked([_padded(config.features, width) for config in configs])
    noise = stacked(
        [
            _padded(np.append(np.full(count - 1, config.noise), 0)[None], width)
            for config, count in zip(configs, counts, strict=True)
        ]
    )[:, None, None]
    gain = stacked([np.full((1, 1, 1), config.gain) for config in configs])
    mixup = stacked([beta_quantiles(config.mixup) for config in configs])
    has_mixup = any(config.mixup for config in configs)
    labels = torch.eye(classes, device=device)

    def batch_loss(random: Random) -> Tensor:
        pixels, targets = draw(random)
        count, each = pixels.shape[1:]
        x = torch.stack([rows(table, pixels) for table in tables])  # teacher, member, N, each, F
        truth = labels[targets].expand(len(configs), -1, -1, -1)
        if has_mixup:
            shares = mixup[:, None, random.integers(BETA_QUANTILES, count)]
            x, truth = mix_up(x, shares), mix_up(truth, shares)
        x += noise * random.normal(count, each, width)
        x[..., -1] += gain * random.signed(count, 1)
        logits = network(x.view(len(inputs), -1, width)).view(-1, each, classes)
        pooled = pool_drawn(logits) if each > 1 else logits[:, 0]
        return F.cross_entropy(pooled, truth.flatten(0, 2), label_smoothing=TEACHER.smoothing)

    fit(network, batch_loss, TEACHER, steps, seed, "Training the teachers")
    return network


def _padded(features: np.ndarray, width: int) -> np.ndarray:
    return np.pad(features, ((0, 0), (width - features.shape[1], 0)))
