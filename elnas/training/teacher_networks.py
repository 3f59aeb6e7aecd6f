"""The networks among the teachers: a perceptron for each inner fold, trained side by side."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from elnas.network.head import pool_drawn
from elnas.training.batches import Disturbance, mix_up, to_tensor
from elnas.training.fitting import descend, make_optimiser
from elnas.training.options import TEACHER

WIDTH = 64


class FitConfig(NamedTuple):
    """How a teacher network is trained."""

    draw: Callable[[], tuple[np.ndarray, np.ndarray]]  # pixels [members, N, each], and classes
    steps: int
    noise: float
    mixup: float
    gain: float  # the log brightness, which is the last feature, is shifted by up to this


class SideBySide(nn.Module):
    """Perceptrons of one shape, whose batched products cost little more than a single one's."""

    def __init__(self, members: int, features: int, classes: int, rng: np.random.Generator) -> None:
        super().__init__()
        shapes = [(members, *pair) for pair in pairwise((features, WIDTH, WIDTH, classes))]
        self.weights = nn.ParameterList(
            torch.tensor(rng.uniform(-1, 1, shape) / np.sqrt(shape[1])).float() for shape in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(members, 1, shape[2]) for shape in shapes)

    def forward(self, x: Tensor, members: slice = slice(None)) -> Tensor:
        """Return the logits of `[members, pixels, features]`."""
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                x = F.layer_norm(x, (WIDTH,)).relu()
            x = torch.baddbmm(bias[members], x, weight[members])
        return x

    @torch.no_grad()
    def logits(self, features: np.ndarray, member: int) -> np.ndarray:
        """Return one member's logits of `[pixels, features]`."""
        x = to_tensor(features[None], self.weights[0].device)
        return self(x, slice(member, member + 1))[0].cpu().numpy()


def fit_side_by_side(
    network: SideBySide, features: np.ndarray, lesson: FitConfig, rng: np.random.Generator
) -> None:
    """Train in place. The pixels that are drawn together for a label vote on it as a window."""
    device = network.weights[0].device
    table = to_tensor(features, device)
    disturbance = Disturbance(features.shape[1] - 1, device, rng)
    optimiser = make_optimiser(network.parameters(), TEACHER)
    for step in range(lesson.steps):
        pixels, targets = lesson.draw()
        x = table[to_tensor(pixels, device)]
        truth = F.one_hot(to_tensor(targets, device), network.biases[-1].shape[-1]).float()
        if lesson.mixup:
            x, truth = mix_up(x, truth, lesson.mixup, rng, axis=1)
        x[..., :-1] += lesson.noise * disturbance.noise(pixels.shape[1:], rng)
        x[..., -1] += to_tensor(lesson.gain * rng.uniform(-1, 1, (pixels.shape[1], 1)), device)
        logits = network(x.flatten(1, 2)).unflatten(1, pixels.shape[1:])
        pooled = pool_drawn(logits).flatten(0, 1)
        F.cross_entropy(pooled, truth.flatten(0, 1), label_smoothing=TEACHER.smoothing).backward()
        descend(optimiser, TEACHER, step / lesson.steps)
