"""Trains networks on one set of windows, sharing front ends and teachers among them."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from elnas.features.front import FrontEnd, fit_front_end
from elnas.network.checkpoint import Model
from elnas.network.genotype import Front, Genotype
from elnas.network.network import Network
from elnas.network.operations import initialise
from elnas.scene.sampling.samples import Windows
from elnas.training.batches import Batches
from elnas.training.distillation import DistillingBatches, teachers_of
from elnas.training.fitting import fit, logits_of, pick_device
from elnas.training.options import RECIPES, TrainOptions
from elnas.training.resuming import ResumeFile

T = TypeVar("T")
ADAPTING_RATE = 0.3  # of the usual one


def front_end(windows: Windows, front: Front) -> FrontEnd:
    fitted = fit_front_end(windows, front.kind, front.components, front.normalise)
    return fitted.with_brightness() if front.normalise else fitted


class Learner:
    """Safe for several threads. With `start`, its front end stays and its weights go on.

    `name` keeps two learners' entries apart in one journal.
    """

    def __init__(
        self,
        windows: Windows,
        classes: int,
        options: TrainOptions,
        journal: ResumeFile | None = None,
        name: str = "",
        start: Model | None = None,
    ) -> None:
        self._windows, self._classes, self._options, self._start = windows, classes, options, start
        self._journal, self._name, self._device = (
            journal or ResumeFile(),
            name,
            pick_device(options.device),
        )
        self._made: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def front(self, front: Front) -> FrontEnd:
        return (
            self._start.front
            if self._start
            else self._once(front, lambda: front_end(self._windows, front))
        )

    def batches(self, genotype: Genotype) -> Batches:
        features = self._once(
            ("features", genotype.front), lambda: self._features(genotype, self._windows)
        )
        recipe = RECIPES["paper" if genotype.mode == "patch" else "default"]
        recipe = recipe._replace(rate=ADAPTING_RATE * recipe.rate) if self._start else recipe
        return Batches(
            features, torch.as_tensor(self._windows.targets, device=self._device), recipe
        )

    def network(self, genotype: Genotype, title: str | None = None) -> Network:
        """Trained once, from the seed. `title` asks for a progress bar."""
        return self._once(genotype, lambda: self._train(genotype, title))

    def logits(self, genotype: Genotype, windows: Windows, title: str | None = None) -> Tensor:
        return logits_of(self.network(genotype, title), self._features(genotype, windows))

    def _once(self, key: object, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]

    def _features(self, genotype: Genotype, windows: Windows) -> Tensor:
        values = self.front(genotype.front)(windows.values)
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)

    def _train(self, genotype: Genotype, title: str | None) -> Network:
        data, generator = self.batches(genotype), torch.Generator().manual_seed(self._options.seed)
        network = Network(genotype, data.features.shape[-1], self._classes)
        initialise(network, generator)
        if self._start:
            network.load_state_dict(self._start.network.state_dict())
        elif genotype.distil:
            teachers = [
                (self.network(g, title), self.batches(g).features) for g in teachers_of(genotype)
            ]
            data = DistillingBatches(data, self._windows.valid, teachers, genotype.reach)
        steps, key = (
            data.recipe.length(len(data), self._options.effort),
            self._name + genotype.model_dump_json(),
        )
        fit(network.to(self._device), data, steps, generator, self._journal, key, title)
        return network
