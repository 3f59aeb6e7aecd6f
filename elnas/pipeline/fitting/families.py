"""Fits a model of each family in `elnas.registry`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from elnas.evaluate.leakage.seen import record_seen
from elnas.export.cards import cost_model, kernel_machine_card, network_card
from elnas.export.parity import export_kernel_machine, export_network
from elnas.files import write_atomic
from elnas.kernels.machine import fit_kernel_machine
from elnas.kernels.options import KernelOptions
from elnas.network.checkpoint import Model, save_model
from elnas.network.genotype import Genotype
from elnas.pipeline.data import BAND_LIMITS, SampleOptions
from elnas.pipeline.fitting.checks import checked_samples
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.job import Job
from elnas.progress import log
from elnas.registry import KERNEL_MACHINE
from elnas.runtime.model.card import ModelCard, Provenance, Seen
from elnas.scene.sampling.samples import Samples
from elnas.search.options import SearchOptions
from elnas.search.strategy import SearchHistory, search_genotype
from elnas.training.device import one_thread
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.train import train_model

GENOTYPE = "genotype.json"
CHECKPOINT = "model.pt"
GRAPH = "model.onnx"
PARITY_WINDOWS = 2000  # of each role, on which a kernel machine's export is checked


@dataclass(frozen=True)
class FittedModel:
    """A trained model and its ONNX export, which has passed the parity check."""

    card: ModelCard
    onnx: bytes
    checkpoint: Model | None = None  # a kernel machine has none
    history: SearchHistory | None = None  # of the search, where there was one
    seconds: dict[str, float] = field(default_factory=dict)  # for "search" and "train"


@dataclass(frozen=True)
class NetworkFamily:
    """Networks that EL-NAS finds."""

    searching: SearchOptions
    training: TrainOptions
    sampling: SampleOptions
    genotype: Genotype | None = None  # to train without a search

    def fit(self, samples: Samples, origin: Provenance, folder: Path | None = None) -> FittedModel:
        """Search, train and export. With a `folder`, each step saves its file and can resume."""
        checkpoint = folder / CHECKPOINT if folder else None
        resume = open_resume_file(checkpoint, samples, self)
        seconds: dict[str, float] = {}
        genotype, history = self.genotype, None
        if genotype is None:
            with timed(seconds, "search"):
                genotype, history = self.search(samples, origin.seen, resume)
        origin = origin.model_copy(update={"seen": _widened(origin.seen, genotype)})
        if folder:
            write_genotype(folder / GENOTYPE, genotype)
        with timed(seconds, "train"), single_threaded():
            model, card = train_network(
                samples, genotype, self.training, origin, resume, checkpoint
            )
            onnx = export_network(model, card).content
        return FittedModel(card, onnx, model, history, seconds)

    def search(
        self, samples: Samples, seen: Seen | None, resume: ResumeFile
    ) -> tuple[Genotype, SearchHistory]:
        """Return the genotype that the search finds, tagged with `seen`, and the history."""
        log.info(f"Searching within radius {samples.max_radius}.")
        with single_threaded():
            cost = cost_model(samples, self.searching)
            found, history = search_genotype(samples, self.searching, self.training, cost, resume)
        limits = self.sampling.model_dump(include=BAND_LIMITS)
        return found.changed(seen=_widened(seen, found), **limits), history


@dataclass(frozen=True)
class KernelFamily:
    """Multiple-kernel SVMs."""

    options: KernelOptions

    def fit(self, samples: Samples, origin: Provenance, folder: Path | None = None) -> FittedModel:
        """Train and export. It has no steps to resume, so it writes nothing to `folder`."""
        log.info(f"Training on {len(samples.train):,} pixels.")
        seconds: dict[str, float] = {}
        with timed(seconds, "train"), single_threaded():
            machine = fit_kernel_machine(samples, self.options, origin.seed)
            origin = origin.model_copy(update={"training_pixels": machine.svm.svm_.shape_fit_[0]})
            card = kernel_machine_card(machine, samples, origin)
            windows = samples.train.at_most(PARITY_WINDOWS, 0)
            windows += samples.val.at_most(PARITY_WINDOWS, 0)
            onnx = export_kernel_machine(machine, card, windows).content
        return FittedModel(card, onnx, seconds=seconds)


def fit_model(
    job: Job,
    dataset: Dataset,
    folder: Path | None = None,
    samples: Samples | None = None,
    genotype: Genotype | None = None,
    **notes: Any,
) -> FittedModel:
    """Search, train and export a model on a dataset's training and validation pixels.

    Args:
        job: The family and its settings. Its sources and its split options are not used here.
        dataset: From `load_dataset`.
        folder: For intermediate files. Without it, nothing is written.
        samples: The dataset's samples. By default they are read and checked here.
        genotype: The network to train, if the search is to be skipped.
        **notes: More fields for the card's provenance.
    """
    if samples is None:
        samples = checked_samples(dataset, job.training.seed, job.sampling)
    origin = provenance(dataset, samples, job.training.seed, **notes)
    if job.model == KERNEL_MACHINE.name:
        return KernelFamily(job.family_options).fit(samples, origin, folder)
    family = NetworkFamily(job.family_options, job.training, job.sampling, genotype)
    return family.fit(samples, origin, folder)


def train_network(
    samples: Samples,
    genotype: Genotype,
    training: TrainOptions,
    origin: Provenance,
    resume: ResumeFile,
    output: Path | None,
    start: Model | None = None,
) -> tuple[Model, ModelCard]:
    """Train a network from scratch or from `start`, and save it if there is an `output`."""
    log.info(f"Training on {len(samples.train):,} pixels.")
    with single_threaded():
        model = train_model(samples, genotype, training, resume, start)
    card = network_card(model, samples, origin)
    if output:
        save_model(output, model, card)
    return model, card


def provenance(
    dataset: Dataset,
    samples: Samples,
    seed: int,
    inherited: Mapping[str, Seen | None] | None = None,
    reach: int = 0,
    **more: object,
) -> Provenance:
    """Return the provenance of a model trained on these samples.

    `inherited` is what its genotype or starting model has seen, `reach` how far it reads if that
    is known, and `more` holds further fields.
    """
    radius = max(dataset.radius, reach)
    fields = {
        "seed": seed,
        "scenes": [member.name for member in dataset.members],
        "split_hash": dataset.split_hash,
        "training_pixels": len(samples.train),
        "seen": record_seen(dataset.members, radius, inherited, dataset.shared),
    }
    return Provenance.model_validate(fields | more)


def _widened(seen: Seen | None, genotype: Genotype) -> Seen | None:
    """Return the record with the radius that the network reads, if that exceeds its windows'."""
    return seen and seen.model_copy(update={"radius": max(seen.radius, genotype.read_radius)})


def write_genotype(path: Path, genotype: Genotype) -> None:
    write_atomic(path, genotype.model_dump_json(indent=1) + "\n")


def open_resume_file(output: Path | None, samples: Samples, *settings: object) -> ResumeFile:
    """Return the hidden resume file beside `output`, valid for these samples and settings only."""
    if output is None:
        return ResumeFile()
    arrays = [*vars(samples.train).values(), *vars(samples.val).values()]
    arrays += [samples.tiles().spectra, np.array(samples.reach)]
    if samples.all_bands:
        arrays.append(samples.all_bands.train.values)
    path = output.with_name(f".{output.name}.resume")
    return ResumeFile(path, *arrays, *samples.training_labels, *settings)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit torch and BLAS to one thread, so that results do not depend on the core count."""
    with threadpool_limits(1), one_thread():
        yield


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the block's duration to `seconds[stage]`."""
    start = time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 2)
