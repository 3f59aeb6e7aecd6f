"""From samples and a genotype to a calibrated model."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from elnas.features.novelty import fit_novelty
from elnas.features.temperature import fit_inverse_temperature
from elnas.network.checkpoint import Model, keep_windows
from elnas.network.genotype import Genotype
from elnas.scene.sampling.samples import Samples
from elnas.training.fitting import one_thread
from elnas.training.learner import Learner
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile


def train_model(
    samples: Samples,
    genotype: Genotype,
    options: TrainOptions,
    journal: ResumeFile | None = None,
    start: Model | None = None,
) -> Model:
    """Fit on the training windows, afresh or from the model `start`.

    Without validation pixels, a second network that leaves some pixels out sets the temperature.
    """
    classes, (part, held) = len(samples.classes), samples.for_choosing(options.seed)
    learner = Learner(samples.train, classes, options, journal, "all", start)
    judged = (
        learner if len(samples.val) else Learner(part, classes, options, journal, "part", start)
    )
    with one_thread():
        network, logits = (
            learner.network(genotype, "Training"),
            judged.logits(genotype, held, "Calibrating"),
        )
    return Model(
        learner.front(genotype.front),
        network.cpu(),
        fit_inverse_temperature(logits.numpy(), held.targets)[0],
        fit_novelty(samples, options.seed, genotype.front.normalise),
        keep_windows(samples.train, options.seed),
    )


def rehearse(
    model: Model, old_ids: Sequence[int], old_background: int | None, samples: Samples
) -> tuple[Model, Samples]:
    """Ready a model for new samples, whose classes include the model's.

    The windows that it kept train along, so that it does not forget what the new labels lack.
    """
    rows = np.searchsorted([item.id for item in samples.classes], old_ids)
    network, old = copy.deepcopy(model.network), model.network.classifier
    network.classifier = torch.nn.Linear(old.in_features, len(samples.classes))
    for new, kept in zip(network.classifier.parameters(), old.parameters(), strict=True):
        new.data.zero_()[rows] = kept.data
    windows = replace(model.windows, targets=rows[model.windows.targets])
    background = old_background if samples.background is None else samples.background
    joined = replace(samples, train=samples.train + windows, background=background)
    return replace(model, network=network), joined
