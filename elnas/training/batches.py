"""Batches of labelled windows, drawn on the device, and the augmentation that all batches share."""

import copy
from abc import ABC, abstractmethod
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.front import FrontEnd
from elnas.network.blocks import crop
from elnas.network.genotype import Genotype
from elnas.network.head import pool_drawn, window_shares
from elnas.network.network import Network
from elnas.scene.sampling.pixels import class_weights
from elnas.training.device import Random, beta_quantiles, cumulative, rows, to_tensor
from elnas.training.inputs import TrainingSet
from elnas.training.options import OptimiserConfig

B = TypeVar("B", bound="Batches")

FAR_LIGHT = 3.0  # now and then the log brightness moves by up to this, so that shape decides there
FAR_LIGHT_SHARE = 0.04


class Batches(ABC):
    """A source of training batches for networks that share a genotype's front end.

    Each item, which is a window or a crop, is drawn in proportion to its entry in `weights`.
    """

    features: Tensor  # [pixels, features]

    def __init__(
        self,
        genotype: Genotype,
        front: FrontEnd,
        config: OptimiserConfig,
        device: torch.device,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.config = config
        self.device = device
        self._noise = genotype.noise
        self._has_brightness = front.normalises
        self._spectral = front.matrix.shape[1] - genotype.front.normalise
        self._classes = targets
        self._weights = weights
        self._draw_from(np.arange(len(targets)))

    def __len__(self) -> int:
        return len(self._members)

    @abstractmethod
    def loss(self, network: Network, size: int, random: Random) -> Tensor:
        """Return the cross-entropy of one batch of this size."""

    def halves(self: B, rng: np.random.Generator) -> tuple[B, B]:
        """Return batches of two halves of the items, each with half of every class."""
        order = rng.permutation(len(self._classes))
        order = order[np.argsort(self._classes[order], kind="stable")]
        first, second = copy.copy(self), copy.copy(self)
        first._draw_from(order[::2])
        second._draw_from(order[1::2])
        return first, second

    def _draw_from(self, members: np.ndarray) -> None:
        members = members[np.argsort(self._classes[members], kind="stable")]
        self._members = to_tensor(members, self.device)
        self._cumulative = cumulative(self._weights[members], self.device)

    def _draw(self, count: int, random: Random) -> Tensor:
        """Return items, in which each class has its share."""
        return self._members[random.stratified(self._cumulative, count)]

    def _augment(self, x: Tensor, random: Random) -> Tensor:
        """Add noise to the spectral features of `[N, H, W, F]`, and change each item's light."""
        if self._noise:
            x[..., : self._spectral] += self._noise * random.normal(*x.shape[:3], self._spectral)
        if self._has_brightness and self.config.gain:
            is_far = random.uniform(len(x)) < FAR_LIGHT_SHARE * self.config.far_light
            spread = self.config.gain + (FAR_LIGHT - self.config.gain) * is_far
            gain = (spread * random.signed(len(x)) ** self.config.gain_power).exp()
            x[..., -1] = 1 - (1 - x[..., -1]) / gain[:, None, None]
        return x


class WindowBatches(Batches):
    """Teaches a network the labels of the training windows' centres."""

    def __init__(
        self,
        data: TrainingSet,
        genotype: Genotype,
        front: FrontEnd,
        config: OptimiserConfig,
        device: torch.device,
    ) -> None:
        targets = data.table.targets
        weights = class_weights(targets, data.label_counts, 1 - genotype.balance)
        super().__init__(genotype, front, config, device, targets, weights)
        self.features = to_tensor(front(data.table.spectra), device)
        self._windows = to_tensor(data.table.windows, device)
        self._labels = to_tensor(np.eye(data.class_count)[targets], device)
        self._mixup = to_tensor(beta_quantiles(genotype.mixup), device)
        side = 2 * genotype.read_radius + 1
        self._turns = to_tensor(turns(np.arange(side**2).reshape(side, side)), device)
        self._window_shares: Tensor | None = None

    def loss(self, network: Network, size: int, random: Random) -> Tensor:
        genotype = network.genotype
        if genotype.balance:
            items = self._draw(size, random)
        else:
            items = self._members[random.permutation(len(self))[:size]]
        is_pointwise = genotype.mode == "dense" and not network.reach
        if is_pointwise:
            pixels = self._draw_within(network, items, random)[:, None]
        else:
            pixels = self._squares(items, genotype.read_radius)
            if self.config.turns:
                turn = self._turns[random.integers(len(self._turns), len(items))]
                pixels = pixels.flatten(1).gather(1, turn.flatten(1)).view(turn.shape)
        x = rows(self.features, pixels)
        truth = self._labels[items]
        if genotype.mixup:
            shares = self._mixup[random.integers(len(self._mixup), len(items))]
            x, truth = mix_up(x, shares), mix_up(truth, shares)
        x = self._augment(x, random)
        if is_pointwise:
            logits = pool_drawn(network.pixel_logits(x)[:, 0])
        else:
            kept = random.uniform(len(x), 1, 1, genotype.width) >= self.config.dropout
            logits = network(x, kept / (1 - self.config.dropout))[:, 0, 0]
        return F.cross_entropy(logits, truth, label_smoothing=self.config.smoothing)

    def _squares(self, items: Tensor, radius: int) -> Tensor:
        """Return the indices of the pixels within a radius of these windows' centres."""
        return crop(rows(self._windows, items), self._windows.shape[1] // 2 - radius)

    def _draw_within(self, network: Network, items: Tensor, random: Random) -> Tensor:
        """Return `[items, pixels]`: a few pixels of each window, drawn by their share in it."""
        window = network.genotype.window
        squares = self._squares(items, window.radius).flatten(1)
        if not window.radius:
            return squares
        if self._window_shares is None:
            all_squares = self._squares(
                torch.arange(len(self._windows), device=self.device), window.radius
            )
            guide = rows(network.guide(self.features), all_squares)
            self._window_shares = window_shares(guide, window).cumsum(1)
        return squares.gather(
            1, random.weighted(self._window_shares[items], self.config.pooled_pixels)
        )


def mix_up(values: Tensor, shares: Tensor) -> Tensor:
    """Blend each item with the one before it. The items lie along the last axis of `shares`."""
    weights = shares.view(*shares.shape, *(1,) * (values.ndim - shares.ndim))
    return torch.lerp(values.roll(1, shares.ndim - 1), values, weights)


def turns(square: np.ndarray) -> np.ndarray:
    """Return `[8, S, S]`: a square under each of its rotations and reflections."""
    return np.stack([np.rot90(side, k) for side in (square, square.T) for k in range(4)])
