"""Trains candidate genotypes side by side, and compares them on held-out pixels."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from elnas.features.temperature import fit_sharpness
from elnas.progress import track
from elnas.records import Frozen
from elnas.runtime.ort import default_threads
from elnas.scene.samples import Samples
from elnas.search.batches import Batches
from elnas.search.fitting import fit, logits_of, pick_device
from elnas.search.genotype import Front, Genotype
from elnas.search.journal import Journal
from elnas.search.options import TrainOptions
from elnas.search.training import front_end, new_network, recipe_for, to_batches

MOST_PIXELS = 2000  # on either side of a trial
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
        journal: Journal,
    ) -> None:
        self._options, self._cost, self._journal = options, cost, journal
        self._windows = [
            w.at_most(MOST_PIXELS, options.seed) for w in samples.for_choosing(options.seed)
        ]
        self._classes, self._device = len(samples.classes), pick_device(options.device)
        self._data: dict[Front, tuple[Batches, Batches]] = {}
        self.history: list[Trial] = []

    def data(self, genotype: Genotype) -> tuple[Batches, Batches]:
        """The pixels to fit on and to judge by, through the genotype's front end."""
        if genotype.front not in self._data:
            front = front_end(self._windows[0], genotype.front)
            known, held = (
                to_batches(front, w, recipe_for(genotype), self._device) for w in self._windows
            )
            self._data[genotype.front] = known, held
        return self._data[genotype.front]

    def contest(self, stage: str, genotypes: Sequence[Genotype], effort: float = 1.0) -> Genotype:
        """The first genotype, unless another has a loss lower by more than a standard error.

        Among a few hundred pixels, smaller differences are mostly chance.
        """
        genotypes = list(dict.fromkeys(genotypes))
        for genotype in genotypes:
            self.data(genotype)
        with ThreadPoolExecutor(min(default_threads(), MOST_THREADS)) as pool:
            running = pool.map(lambda genotype: self._judge(genotype, effort), genotypes)
            results = list(track(running, f"Choosing {stage}", len(genotypes)))
        losses = np.stack([loss for loss, _ in results])
        gains = losses[0] - losses
        best = int(np.argmax(gains.mean(1) - gains.std(1) / np.sqrt(gains.shape[1])))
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

    def _judge(self, genotype: Genotype, effort: float) -> tuple[np.ndarray, float]:
        """Each held-out pixel's loss, and the accuracy."""
        (known, held), key = self.data(genotype), f"{effort} {genotype.model_dump_json()}"
        if not isinstance(logits := self._journal.get(key), torch.Tensor):
            generator = torch.Generator().manual_seed(self._options.seed)
            network = new_network(genotype, known, self._classes, generator)
            steps = known.recipe.length(len(known), effort * self._options.effort)
            fit(network, known, steps, generator, self._journal, key)
            self._journal.put(key, logits := logits_of(network, held.features))
        targets = held.targets.cpu()
        sharpness = fit_sharpness(logits.numpy(), targets.numpy())[0]
        losses = F.cross_entropy(sharpness * logits, targets, reduction="none")
        return losses.numpy(), float((logits.argmax(1) == targets).float().mean())
