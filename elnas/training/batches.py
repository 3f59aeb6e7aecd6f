"""Training windows as features on the device, drawn in augmented batches."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.window import window_weights
from elnas.network.genotype import Genotype
from elnas.network.network import Network, crop, from_votes, to_votes
from elnas.training.options import Recipe


class Batches:
    """`features` is `[N, 2r+1, 2r+1, F]`; with brightness divided out, the last one holds it."""

    def __init__(self, features: Tensor, targets: Tensor, recipe: Recipe) -> None:
        self.features, self.targets, self.recipe = features, targets, recipe
        self.class_sizes = torch.bincount(targets)[targets].cpu().double().numpy()

    def __len__(self) -> int:
        return len(self.targets)

    def loss(self, network: Network, size: int, generator: torch.Generator) -> Tensor:
        """The cross-entropy of one batch."""
        rng = self.random(generator)
        windows, genotype = crop(self.features, network.unused_margin), network.genotype
        if genotype.balance:
            index = self.tensor(draw(np.cumsum(self.class_sizes**-genotype.balance), size, rng))
        else:
            index = self.tensor(rng.permutation(len(self))[:size])
        truth = F.one_hot(self.targets[index], network.classifier.out_features).float()
        if genotype.mode == "patch":
            x, truth = self._augment(_turn(windows[index], rng), truth, genotype, rng)
            hidden, dropout = network.trunk(x).mean((1, 2)), self.recipe.dropout
            kept = self.tensor(rng.random(hidden.shape) >= dropout) / (1 - dropout)
            logits = network.classifier(hidden * kept)
        else:  # a few pixels, drawn by the head's weights, stand in for its window
            count = self.recipe.pooled_pixels if genotype.pool else 1
            picks = draw(
                np.cumsum(window_weights(genotype.pool, genotype.decay)), (len(index), count), rng
            )
            rows, cols = self.tensor(np.array(np.divmod(picks, 2 * genotype.pool + 1)))
            if network.reach:
                x, truth = self._augment(_turn(windows[index], rng), truth, genotype, rng)
                each = self.tensor(np.arange(len(x)))[:, None]
                hidden = crop(network.trunk(x), network.reach)[each, rows, cols]
            else:
                x, truth = self._augment(
                    windows[index[:, None], rows, cols][:, None], truth, genotype, rng
                )
                hidden = network.trunk(x)[:, 0]
            logits = from_votes(to_votes(network.classifier(hidden)).mean(1))
        return F.cross_entropy(logits, truth, label_smoothing=self.recipe.smoothing)

    @staticmethod
    def random(generator: torch.Generator) -> np.random.Generator:
        """All chance comes from the generator, on the CPU, whose state is easy to save."""
        return np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))

    def tensor(self, values: np.ndarray) -> Tensor:
        values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        return torch.as_tensor(values, device=self.features.device)

    def _augment(
        self, x: Tensor, truth: Tensor, genotype: Genotype, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        if genotype.mixup:
            share = self.tensor(rng.beta(genotype.mixup, genotype.mixup, (len(x), 1)))
            x = torch.lerp(x.roll(1, 0), x, share[:, None, None])
            truth = torch.lerp(truth.roll(1, 0), truth, share)
        return self.disturb(x, genotype.noise, genotype, rng), truth

    def disturb(
        self, x: Tensor, deviation: float, genotype: Genotype, rng: np.random.Generator
    ) -> Tensor:
        """Add noise to the spectral features and change the light, in place."""
        spectral = x.shape[-1] - genotype.front.normalise
        if deviation:
            noise = rng.standard_normal((*x.shape[:3], spectral), np.float32)
            x[..., :spectral] += deviation * self.tensor(noise)
        if genotype.front.normalise:
            gain = np.exp(rng.uniform(-self.recipe.gain, self.recipe.gain, (len(x), 1, 1)))
            x[..., -1] = 1 - (1 - x[..., -1]) / self.tensor(gain)
        return x


def draw(edges: np.ndarray, shape: int | tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Indices in proportion to weights, given as their running sum."""
    return np.searchsorted(edges[:-1], rng.random(shape) * edges[-1], side="right")


def _turn(x: Tensor, rng: np.random.Generator) -> Tensor:
    """One of the square's eight symmetries."""
    x = x.rot90(int(rng.integers(4)), (1, 2))
    return (x.flip(1) if rng.integers(2) else x).contiguous()
