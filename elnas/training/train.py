"""From samples and a genotype to a calibrated model."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from elnas.features.front import FrontEnd
from elnas.features.novelty import fit_novelty
from elnas.features.temperature import fit_inverse_temperature
from elnas.network.blocks import Linear, initialise, scale_normalised_weights
from elnas.network.checkpoint import Model, keep_scene_spectra, keep_windows
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.scene.sampling.held_out import fit_and_judge_sets
from elnas.scene.sampling.samples import Samples, Windows
from elnas.training.batches import Batches, WindowBatches
from elnas.training.device import one_thread
from elnas.training.device_choice import training_device
from elnas.training.distillation import student_batches
from elnas.training.fitting import fit
from elnas.training.inputs import TrainingSet
from elnas.training.options import LABELS_ALONE, PAPER, TrainOptions, even_batch
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach

ADAPTING_RATE = 0.3  # of the usual learning rate
PAPER_FIRST_SCALE = 0.25  # from full-sized weights, the paper's small, clipped steps do not arrive
WINDOWS_AT_ONCE = 256
BATCH_PIXELS = 12_000  # in the windows of one batch, which bounds its size at a long reach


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
        if len(samples.val) and samples.val.radius >= genotype.read_radius:
            inverse_temperature = _inverse_temperature(front, network, samples.val)
        elif genotype.distil and not start:
            inverse_temperature = teach(data, options, resume).inverse_temperature(genotype)
        else:
            part, held = fit_and_judge_sets(samples, options.seed)[0]
            fewer = TrainingSet(
                replace(samples, train=part, training_labels=(), read_tiles=None), data.normalise
            )
            second = _train(fewer, genotype, options, resume, start, "Calibrating")
            inverse_temperature = _inverse_temperature(*second, held)
    novelty = fit_novelty(samples, options.seed, genotype.front.normalise)
    kept = keep_windows(samples, genotype.read_radius, options.seed)
    spectra = keep_scene_spectra(samples.scene_spectra)
    return Model(front, network, inverse_temperature, novelty, kept, spectra)


def prepare(network: Network, data: TrainingSet, options: TrainOptions) -> None:
    """Give a new network its first weights and the data's brightness, and move it to its device."""
    initialise(network, torch.Generator().manual_seed(options.seed))
    if network.genotype.mode == "patch":
        scale_normalised_weights(network, PAPER_FIRST_SCALE)
    data.set_brightness(network)
    network.to(training_device(options.device))


def fit_on_batches(
    network: Network,
    batches: Batches,
    data: TrainingSet,
    options: TrainOptions,
    title: str,
    resume: ResumeFile,
    share: float = 1.0,
) -> None:
    """Train a network in place, for this share of its batches' schedule."""
    config = batches.config
    steps = config.length(len(data.samples.train), share * options.effort)
    batch_loss = functools.partial(batches.loss, network, config.batch)
    fit(network, batch_loss, config, steps, options.seed, title, resume)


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
    spectra = keep_scene_spectra(samples.scene_spectra, model.scene_spectra)
    return replace(model, network=network), replace(
        joined, label_counts=None, scene_spectra=spectra
    )


def _train(
    data: TrainingSet,
    genotype: Genotype,
    options: TrainOptions,
    resume: ResumeFile,
    start: Model | None,
    title: str,
) -> tuple[FrontEnd, Network]:
    """Return the front end and the trained network, on the CPU."""
    device = training_device(options.device)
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
        batches = WindowBatches(data, genotype, front, PAPER._replace(batch=batch), device)
    elif genotype.distil and not start:
        batches = student_batches(data, genotype, teach(data, options, resume), device)
    else:
        pixels = (2 * genotype.read_radius + 1) ** 2 if genotype.reach else 1
        config = LABELS_ALONE._replace(batch=min(LABELS_ALONE.batch, BATCH_PIXELS // pixels))
        batches = WindowBatches(data, genotype, front, config, device)
    if start:
        batches.config = batches.config._replace(rate=ADAPTING_RATE * batches.config.rate)
    fit_on_batches(network, batches, data, options, title, resume)
    return front, network.cpu()


@torch.no_grad()
def _inverse_temperature(front: FrontEnd, network: Network, windows: Windows) -> float:
    features = torch.from_numpy(front(windows.within(network.genotype.read_radius))).float()
    logits = torch.cat([network(part)[:, 0, 0] for part in features.split(WINDOWS_AT_ONCE)])
    return fit_inverse_temperature(logits.numpy(), windows.targets)[0]
