"""From samples and a genotype to a calibrated model."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from elnas.features.front import FrontEnd
from elnas.features.novelty import fit_novelty
from elnas.features.temperature import fit_inverse_temperature
from elnas.network.blocks import Linear, initialise, scale_normalised_weights
from elnas.network.checkpoint import Model, keep_ground, keep_windows
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.scene.sampling.held_out import fit_and_judge_sets
from elnas.scene.sampling.samples import Samples, Windows
from elnas.training.batches import Batches
from elnas.training.distillation import DistillationBatches
from elnas.training.fitting import fit, one_thread, pick_device
from elnas.training.inputs import TrainingSet
from elnas.training.options import LABELS_ALONE, PAPER, STUDENT, TrainOptions, even_batch
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach

ADAPTING_RATE = 0.3  # of the usual learning rate
PAPER_FIRST_SCALE = 0.25  # from full-sized weights, the paper's small, clipped steps do not arrive
WINDOWS_AT_ONCE = 256


def train_model(
    samples: Samples,
    genotype: Genotype,
    options: TrainOptions,
    resume: ResumeFile | None = None,
    start: Model | None = None,
) -> Model:
    """Fit on the training windows, afresh or from the front end and weights of `start`.

    Validation pixels set the temperature. Without any, the teachers' held-out votes do, and
    without teachers a second network that leaves some pixels out.
    """
    resume = resume or ResumeFile()
    data = TrainingSet(samples, genotype.front.normalise)
    with one_thread():
        front, network = _train(data, genotype, options, resume, start, "Training")
        if len(samples.val):
            inverse_temperature = _inverse_temperature(front, network, samples.val)
        elif genotype.distil and not start:
            teaching = teach(data, options, resume)
            votes = teaching.held_out_votes
            inverse_temperature = teaching.held_out.fit_temperature(votes, genotype.window)[0]
        else:
            part, held = fit_and_judge_sets(samples, options.seed)[0]
            fewer = TrainingSet(replace(samples, train=part, training_labels=()), data.normalise)
            second = _train(fewer, genotype, options, resume, start, "Calibrating")
            inverse_temperature = _inverse_temperature(*second, held)
    novelty = fit_novelty(samples, options.seed, genotype.front.normalise)
    kept = keep_windows(samples.train, options.seed)
    ground = keep_ground(samples.ground)
    return Model(front, network, inverse_temperature, novelty, kept, ground)


def prepare(network: Network, data: TrainingSet, options: TrainOptions) -> None:
    """Give a new network its first weights and the data's brightness, and move it to its device."""
    initialise(network, torch.Generator().manual_seed(options.seed))
    if network.genotype.mode == "patch":
        scale_normalised_weights(network, PAPER_FIRST_SCALE)
    data.set_brightness(network)
    network.to(pick_device(options.device))


def rehearse(
    model: Model, old_ids: Sequence[int], old_background: int | None, samples: Samples
) -> tuple[Model, Samples]:
    """Ready a model for new samples, whose classes include the model's.

    The windows that it kept train along, so that it does not forget what the new labels lack.
    """
    rows = np.searchsorted([item.id for item in samples.classes], old_ids)
    old = model.network.classifier
    network = copy.deepcopy(model.network)
    network.classifier = Linear(old.in_features, len(samples.classes))
    for new, kept in zip(network.classifier.parameters(), old.parameters(), strict=True):
        new.data.zero_()[rows] = kept.data
    windows = replace(model.windows, targets=rows[model.windows.targets])
    background = old_background if samples.background is None else samples.background
    joined = replace(samples, train=samples.train + windows, background=background)
    ground = keep_ground(samples.ground, model.ground)
    return replace(model, network=network), replace(joined, label_counts=None, ground=ground)


def _train(
    data: TrainingSet,
    genotype: Genotype,
    options: TrainOptions,
    resume: ResumeFile,
    start: Model | None,
    title: str,
) -> tuple[FrontEnd, Network]:
    """Return the front end and the trained network, on the CPU."""
    device = pick_device(options.device)
    front = start.front if start else data.front_end(genotype)
    network = Network(genotype, front.matrix.shape[1], data.class_count)
    if start:
        network.load_state_dict(start.network.state_dict())
        network.to(device)
    else:
        prepare(network, data, options)

    batches: Batches
    if genotype.mode == "patch":
        batch = even_batch(len(data.samples.train), PAPER.batch)
        batches = Batches(data, front, PAPER._replace(batch=batch), device)
    elif genotype.distil and not start:
        teaching = teach(data, options, resume)
        recipe = STUDENT._replace(far_light=genotype.front.log_brightness)
        batches = DistillationBatches(data, front, recipe, device, teaching, genotype.window)
    else:
        batches = Batches(data, front, LABELS_ALONE, device)
    if start:
        batches.recipe = batches.recipe._replace(rate=ADAPTING_RATE * batches.recipe.rate)
    steps = batches.recipe.length(len(batches), options.effort)
    fit(network, batches, steps, options.seed, resume, title)
    return front, network.cpu()


@torch.no_grad()
def _inverse_temperature(front: FrontEnd, network: Network, windows: Windows) -> float:
    features = torch.from_numpy(front(windows.within(network.genotype.read_radius))).float()
    logits = torch.cat([network(part)[:, 0, 0] for part in features.split(WINDOWS_AT_ONCE)])
    return fit_inverse_temperature(logits.numpy(), windows.targets)[0]
