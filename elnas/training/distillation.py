"""Distils an ensemble into one network, on all the pixels of the training windows.

Those are up to 81 times as many as the labelled ones. A pixel's target is the teachers' mean
opinion of it, leaning towards the label of its window's centre the nearer it lies to that.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from elnas.features.window import window_distances
from elnas.network.genotype import Genotype
from elnas.network.network import Network, crop
from elnas.training.batches import Batches, draw

PIXELS = 256  # in a step; a quarter of that where cells look at neighbours
NEARNESS = 0.3  # a pixel is drawn as exp(-this * its distance from the centre)
LEAN, LEAN_DECAY, CERTAIN = 2.0, 0.5, 20.0  # added to the logit of the centre's label
NOISE = 0.3
WINDOW_LOSS = 0.5  # the weight of the usual loss, which teaches a pooling head


def teachers_of(genotype: Genotype) -> list[Genotype]:
    """Plain networks on two front ends, which err differently."""
    fronts = (
        genotype.front.model_copy(update={"kind": kind, "components": 47})
        for kind in ("mnf", "pca")
    )
    plain = {"width": 64, "cells": ((), ()), "distil": False, "decay": 0.5}
    return [genotype.changed(front=f, **plain) for f in fronts]


class DistillingBatches(Batches):
    def __init__(
        self,
        own: Batches,
        valid: np.ndarray,
        teachers: Sequence[tuple[Network, Tensor]],
        reach: int,
    ) -> None:
        """Each teacher comes with the windows as it sees them. `reach` is the student's."""
        super().__init__(own.features, own.targets, own.recipe)
        self._teachers, distances = teachers, window_distances(valid.shape[1] // 2)
        lean = LEAN * np.exp(-LEAN_DECAY * np.maximum(distances - 1, 0)) + CERTAIN * (
            distances == 0
        )
        fits = np.pad(np.ones(np.subtract(distances.shape, 2 * reach)), reach)
        chances = (
            valid * fits * np.exp(-NEARNESS * distances) * self.class_sizes[:, None, None] ** -0.5
        )
        self._lean, self._edges, self._shape = self.tensor(lean), np.cumsum(chances), valid.shape

    def loss(self, network: Network, size: int, generator: torch.Generator) -> Tensor:
        rng, reach = self.random(generator), network.reach
        drawn = draw(self._edges, PIXELS // 4 if reach else PIXELS, rng)
        index, rows, cols = self.tensor(np.array(np.unravel_index(drawn, self._shape)))
        with torch.no_grad():
            opinions = [
                net.classifier(net.trunk(x[index, rows, cols])).log_softmax(1)
                for net, x in self._teachers
            ]
            labels = F.one_hot(self.targets[index], network.classifier.out_features)
            truth = (torch.stack(opinions).mean(0) + self._lean[rows, cols, None] * labels).softmax(
                1
            )
        around = self.tensor(np.arange(-reach, reach + 1))
        x = self.features[
            index[:, None, None],
            (rows[:, None] + around)[:, :, None],
            (cols[:, None] + around)[:, None],
        ]
        x = self.disturb(x, NOISE, network.genotype, rng)
        loss = F.cross_entropy(network.classifier(crop(network.trunk(x), reach)[:, 0, 0]), truth)
        return (
            loss + WINDOW_LOSS * super().loss(network, size, generator)
            if network.genotype.pool
            else loss
        )
