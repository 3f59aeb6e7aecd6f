"""Batches of labelled windows, with the noise, light and turns that training adds to them."""

import copy
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.front import FrontEnd
from elnas.network.head import pool_drawn, window_shares
from elnas.network.network import Network
from elnas.scene.sampling.pixels import class_weights, draw_in_rows
from elnas.training.inputs import TrainingSet
from elnas.training.options import OptimiserConfig

B = TypeVar("B", bound="Batches")

NOISE_ROWS = 4096
FAR_LIGHT = 3.0  # now and then the log brightness moves by up to this, so that shape decides there
FAR_LIGHT_SHARE = 0.04


class Disturbance:
    """A stock of Gaussian noise, since picking rows of it is far quicker than drawing new ones."""

    def __init__(self, features: int, device: torch.device, rng: np.random.Generator) -> None:
        self._stock = to_tensor(rng.standard_normal((NOISE_ROWS, features), np.float32), device)

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
        """Return `[*shape, features]` with a deviation of 1."""
        return self._stock[to_tensor(rng.integers(NOISE_ROWS, size=shape), self._stock.device)]


class Batches:
    """Teaches a network the labels of the training windows' centres."""

    def __init__(
        self, data: TrainingSet, front: FrontEnd, recipe: OptimiserConfig, device: torch.device
    ) -> None:
        self.recipe = recipe
        self.device = device
        self.features = to_tensor(front(data.table.spectra), device)
        self._table = data.table
        self._targets = data.table.targets
        self._label_counts = data.label_counts
        self._members = np.arange(len(self._targets))  # the windows that are drawn from
        self._has_brightness = front.normalises
        self._spectral = self.features.shape[1] - data.normalise
        self._disturbance = Disturbance(self._spectral, device, np.random.default_rng(0))
        self._running_shares: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self._members)

    def halves(self: B, rng: np.random.Generator) -> tuple[B, B]:
        """Return batches of two halves of the windows, each with half of every class."""
        order = rng.permutation(self._members)
        order = order[np.argsort(self._targets[order], kind="stable")]
        first, second = copy.copy(self), copy.copy(self)
        first._members = order[::2]
        second._members = order[1::2]
        return first, second

    def loss(self, network: Network, size: int, rng: np.random.Generator) -> Tensor:
        """Return the cross-entropy of one batch of so many windows."""
        genotype = network.genotype
        items = self._draw_windows(size, genotype.balance, rng)
        is_pointwise = genotype.mode == "dense" and not network.reach
        if is_pointwise:
            pixels = self._draw_within(network, items, rng)[:, None]
        else:
            pixels = self._squares(items, genotype.read_radius)
            if self.recipe.turns:
                pixels = _turn(pixels, rng)
        x = self.features[self._tensor(pixels)]
        truth = F.one_hot(self._tensor(self._targets[items]), network.classifier.out_features)
        if genotype.mixup:
            x, truth = mix_up(x, truth.float(), genotype.mixup, rng)
        x = self._disturb(x, genotype.noise, rng)
        if is_pointwise:
            logits = pool_drawn(network.pixel_logits(x)[:, 0])
        else:
            kept = rng.random((len(x), 1, 1, genotype.width)) >= self.recipe.dropout
            logits = network(x, self._tensor(kept / (1 - self.recipe.dropout)))[:, 0, 0]
        return F.cross_entropy(logits, truth.float(), label_smoothing=self.recipe.smoothing)

    def _draw_windows(self, count: int, balance: float, rng: np.random.Generator) -> np.ndarray:
        """Return windows at evenly spaced points of the weights, so each class gets its share."""
        if not balance:
            return rng.permutation(self._members)[:count]
        members = self._members[np.argsort(self._targets[self._members], kind="stable")]
        running = np.cumsum(class_weights(self._targets[members], self._label_counts, 1 - balance))
        points = (rng.permutation(count) + rng.random(count)) / count
        return members[np.searchsorted(running[:-1], points, side="right")]

    def _squares(self, items: np.ndarray, radius: int) -> np.ndarray:
        """Return the indices of the pixels within a radius of these windows' centres."""
        inner = slice(self._table.radius - radius, self._table.radius + radius + 1)
        return self._table.windows[items, inner, inner]

    def _draw_within(
        self, network: Network, items: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `[items, pixels]`: a few pixels of each window, drawn by their share in it."""
        window = network.genotype.window
        if not window.radius:
            return self._table.centres[items, None]
        if self._running_shares is None:
            squares = self._squares(np.arange(len(self._targets)), window.radius)
            guide = network.guide(self.features)[self._tensor(squares)]
            self._running_shares = window_shares(guide, window).cumsum(1).cpu().numpy()
        places = draw_in_rows(self._running_shares[items], self.recipe.pooled_pixels, rng)
        squares = self._squares(items, window.radius).reshape(len(items), -1)
        return np.take_along_axis(squares, places, axis=1)

    def _disturb(self, x: Tensor, noise: float, rng: np.random.Generator) -> Tensor:
        """Add noise to the spectral features of `[N, H, W, F]` and change each item's light."""
        if noise:
            x[..., : self._spectral] += noise * self._disturbance.noise(x.shape[:3], rng)
        if self._has_brightness and self.recipe.gain:
            is_far = rng.random(len(x)) < FAR_LIGHT_SHARE * self.recipe.far_light
            spread = np.where(is_far, FAR_LIGHT, self.recipe.gain)
            gain = self._tensor(np.exp(rng.uniform(-spread, spread)))
            x[..., -1] = 1 - (1 - x[..., -1]) / gain[:, None, None]
        return x

    def _tensor(self, values: np.ndarray) -> Tensor:
        return to_tensor(values, self.device)


def to_tensor(values: np.ndarray, device: torch.device) -> Tensor:
    """Return the values on the device, floats as float32."""
    if values.dtype.kind == "f":
        values = values.astype(np.float32, copy=False)
    return torch.as_tensor(np.ascontiguousarray(values), device=device)


def mix_up(
    x: Tensor, truth: Tensor, strength: float, rng: np.random.Generator, axis: int = 0
) -> tuple[Tensor, Tensor]:
    """Blend each item along an axis with the one before it, and their class probabilities alike."""
    share = to_tensor(rng.beta(strength, strength, x.shape[axis]), x.device)

    def blend(values: Tensor) -> Tensor:
        trailing = (1,) * (values.ndim - axis - 1)
        return torch.lerp(values.roll(1, axis), values, share.view(-1, *trailing))

    return blend(x), blend(truth)


def _turn(squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `[N, S, S]` under one of the square's eight symmetries."""
    squares = np.rot90(squares, int(rng.integers(4)), (1, 2))
    return squares[:, ::-1] if rng.integers(2) else squares
