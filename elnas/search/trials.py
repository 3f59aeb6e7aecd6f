"""Trains candidate genotypes side by side, and compares them on held-out pixels."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from elnas.features.temperature import fit_inverse_temperature
from elnas.network.genotype import Genotype
from elnas.progress import track
from elnas.records import Frozen
from elnas.runtime.backends.onnx_runtime import default_threads
from elnas.scene.sampling.samples import Samples
from elnas.training.learner import Learner
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile

MOST_PIXELS = 2000  # on either side of a trial
SHORTER = 0.6  # than the final training
MOST_THREADS = 2  # more would wait for the interpreter's lock


class Cost(NamedTuple):
    parameters: int
    multiply_adds: int
    pixels_per_second: float | None = None  # foreseen for the target device


class Trial(Frozen):
    stage: str
    genotype: Genotype
    loss: float  # cross-entropy on held-out pixels, after temperature scaling
    accuracy: float
    parameters: int
    multiply_adds: int
    pixels_per_second: float | None
    won: bool


class Trials:
    def __init__(
        self,
        samples: Samples,
        options: TrainOptions,
        cost: Callable[[Genotype], Cost],
        journal: ResumeFile,
    ) -> None:
        known, self._held = (
            w.at_most(MOST_PIXELS, options.seed) for w in samples.for_choosing(options.seed)
        )
        options = options.model_copy(update={"effort": SHORTER * options.effort})
        self.learner, self._cost = Learner(known, len(samples.classes), options, journal), cost
        self.history: list[Trial] = []

    def contest(self, stage: str, genotypes: Sequence[Genotype], margin: float = 1.5) -> Genotype:
        """The first genotype, unless another's loss is lower by `margin` standard errors.

        Among a few hundred pixels, smaller differences are mostly chance.
        """
        genotypes = list(dict.fromkeys(genotypes))
        with ThreadPoolExecutor(min(default_threads(), MOST_THREADS)) as pool:
            running = pool.map(self._judge, genotypes)
            results = list(track(running, f"Choosing {stage}", len(genotypes)))
        losses = np.stack([loss for loss, _ in results])
        gains = losses[0] - losses
        best = int(np.argmax(gains.mean(1) - margin * gains.std(1) / np.sqrt(gains.shape[1])))
        self.history += [
            Trial(
                stage=stage,
                genotype=genotype,
                loss=loss.mean(),
                accuracy=accuracy,
                won=index == best,
                **self._cost(genotype)._asdict(),
            )
            for index, (genotype, (loss, accuracy)) in enumerate(
                zip(genotypes, results, strict=True)
            )
        ]
        return genotypes[best]

    def _judge(self, genotype: Genotype) -> tuple[np.ndarray, float]:
        """Each held-out pixel's loss, and the accuracy."""
        logits, targets = self.learner.logits(genotype, self._held), self._held.targets
        inverse_temperature = fit_inverse_temperature(logits.numpy(), targets)[0]
        losses = F.cross_entropy(
            inverse_temperature * logits, torch.as_tensor(targets), reduction="none"
        )
        return losses.numpy(), float(np.mean(logits.argmax(1).numpy() == targets))
