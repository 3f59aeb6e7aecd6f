"""From samples and a genotype to a calibrated model."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from elnas.features.front import FrontEnd, fit_front_end
from elnas.features.novelty import fit_novelty
from elnas.features.temperature import fit_sharpness
from elnas.scene.samples import Samples, Windows
from elnas.search.batches import Batches
from elnas.search.fitting import fit, logits_of, one_thread, pick_device
from elnas.search.genotype import Front, Genotype
from elnas.search.journal import Journal
from elnas.search.model import Model, keep_windows
from elnas.search.network import Network
from elnas.search.operations import initialise
from elnas.search.options import RECIPES, Recipe, TrainOptions

ADAPTING_RATE = 0.3  # of the usual one


def front_end(windows: Windows, front: Front) -> FrontEnd:
    fitted = fit_front_end(windows, front.kind, front.components, front.normalise)
    return fitted.with_brightness() if front.normalise else fitted


def to_batches(front: FrontEnd, windows: Windows, recipe: Recipe, device: torch.device) -> Batches:
    features = torch.as_tensor(front(windows.values), dtype=torch.float32, device=device)
    return Batches(features, torch.as_tensor(windows.targets, device=device), recipe)


def recipe_for(genotype: Genotype) -> Recipe:
    return RECIPES["paper" if genotype.mode == "patch" else "default"]


def new_network(
    genotype: Genotype, data: Batches, classes: int, generator: torch.Generator
) -> Network:
    network = Network(genotype, data.features.shape[-1], classes)
    initialise(network, generator)
    return network.to(data.features.device)


def train_model(
    samples: Samples,
    genotype: Genotype,
    options: TrainOptions,
    journal: Journal | None = None,
    start: Model | None = None,
) -> Model:
    """Fit on the training windows. With `start`, its front end stays and its weights go on.

    Without validation pixels, a second network that leaves some pixels out sets the temperature.
    """
    device, recipe = pick_device(options.device), recipe_for(genotype)
    recipe = recipe._replace(rate=ADAPTING_RATE * recipe.rate) if start else recipe
    front = start.front if start else front_end(samples.train, genotype.front)

    def trained(windows: Windows, title: str) -> Network:
        generator = torch.Generator().manual_seed(options.seed)
        data = to_batches(front, windows, recipe, device)
        network = new_network(genotype, data, len(samples.classes), generator)
        if start:
            network.load_state_dict(start.network.state_dict())
        fit(
            network,
            data,
            recipe.length(len(data), options.effort),
            generator,
            journal,
            title,
            title,
        )
        return network

    with one_thread():
        network, (part, held) = (
            trained(samples.train, "Training"),
            samples.for_choosing(options.seed),
        )
        judged = network if len(samples.val) else trained(part, "Calibrating")
        logits = logits_of(judged, to_batches(front, held, recipe, device).features)
    return Model(
        front,
        network.cpu(),
        fit_sharpness(logits.numpy(), held.targets)[0],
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
