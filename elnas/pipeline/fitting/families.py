"""The two model families behind one interface, and the fit of a model on a dataset."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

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
from elnas.runtime.model.card import ModelCard, Provenance, Seen
from elnas.scene.sampling.samples import Samples
from elnas.search.options import SearchOptions
from elnas.search.strategy import SearchHistory, search_genotype
from elnas.training.fitting import one_thread
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.train import train_model

GENOTYPE = "genotype.json"
CHECKPOINT = "model.pt"
GRAPH = "model.onnx"
PARITY_WINDOWS = 2000  # of each role, on which a kernel machine's export is checked


@dataclass(frozen=True)
class FittedModel:
    """A trained model with its export, which has been compared with it."""

    card: ModelCard
    onnx: bytes
    checkpoint: Model | None = None  # a kernel machine has none
    history: SearchHistory | None = None  # of the search, where there was one
    seconds: dict[str, float] = field(default_factory=dict)  # for "search" and "train"


class Family(ABC):
    """A kind of model, with its settings.

    With a `folder`, each finished step leaves its file there and an interrupted one can resume.
    """

    @abstractmethod
    def fit(self, samples: Samples, origin: Provenance, folder: Path | None = None) -> FittedModel:
        """Choose a model's form on the samples, train it and export it."""

    def refit(
        self, samples: Samples, origin: Provenance, earlier: Path, folder: Path | None = None
    ) -> FittedModel:
        """Train on other samples the form that an earlier fit left in the folder `earlier`."""
        return self.fit(samples, origin, folder)


@dataclass(frozen=True)
class NetworkFamily(Family):
    """Networks that EL-NAS finds."""

    searching: SearchOptions
    training: TrainOptions
    sampling: SampleOptions

    def fit(self, samples: Samples, origin: Provenance, folder: Path | None = None) -> FittedModel:
        path = folder / GENOTYPE if folder else None
        resume = open_resume_file(path, samples, self.searching, self.training)
        seconds: dict[str, float] = {}
        with timed(seconds, "search"):
            genotype, history = self.search(samples, origin.seen, resume)
        with timed(seconds, "train"), single_threaded():
            card, onnx, model = self._train(samples, genotype, origin, resume, folder)
        return FittedModel(card, onnx, model, history, seconds)

    def refit(
        self, samples: Samples, origin: Provenance, earlier: Path, folder: Path | None = None
    ) -> FittedModel:
        genotype = Genotype.read(earlier / GENOTYPE)
        path = folder / CHECKPOINT if folder else None
        resume = open_resume_file(path, samples, genotype, self.training)
        seconds: dict[str, float] = {}
        with timed(seconds, "train"), single_threaded():
            card, onnx, model = self._train(samples, genotype, origin, resume, folder)
        return FittedModel(card, onnx, model, seconds=seconds)

    def search(
        self, samples: Samples, seen: Seen | None, resume: ResumeFile
    ) -> tuple[Genotype, SearchHistory]:
        """Return the genotype that the search finds, marked with `seen`, and what was tried."""
        log.info(f"Searching at radius {samples.train.radius}.")
        with single_threaded():
            cost = cost_model(samples, self.searching)
            found, history = search_genotype(samples, self.searching, self.training, cost, resume)
        limits = self.sampling.model_dump(include=BAND_LIMITS)
        return found.changed(seen=seen, **limits), history

    def _train(
        self,
        samples: Samples,
        genotype: Genotype,
        origin: Provenance,
        resume: ResumeFile,
        folder: Path | None,
    ) -> tuple[ModelCard, bytes, Model]:
        if folder:
            write_genotype(folder / GENOTYPE, genotype)
        log.info(f"Training on {len(samples.train):,} pixels.")
        model = train_model(samples, genotype, self.training, resume)
        card = network_card(model, samples, origin)
        if folder:
            save_model(folder / CHECKPOINT, model, card)
        onnx = export_network(model, card).content
        if folder:
            write_atomic(folder / GRAPH, onnx)
        return card, onnx, model


@dataclass(frozen=True)
class KernelFamily(Family):
    """Multiple-kernel SVMs."""

    options: KernelOptions

    def fit(self, samples: Samples, origin: Provenance, folder: Path | None = None) -> FittedModel:
        log.info(f"Training on {len(samples.train):,} pixels.")
        seconds: dict[str, float] = {}
        with timed(seconds, "train"), single_threaded():
            machine = fit_kernel_machine(samples, self.options, origin.seed)
            origin = origin.model_copy(update={"training_pixels": machine.svm.svm_.shape_fit_[0]})
            card = kernel_machine_card(machine, samples, origin)
            windows = samples.train.at_most(PARITY_WINDOWS, 0)
            windows += samples.val.at_most(PARITY_WINDOWS, 0)
            onnx = export_kernel_machine(machine, card, windows).content
        if folder:
            write_atomic(folder / GRAPH, onnx)
        return FittedModel(card, onnx, seconds=seconds)


def family_of(job: Job) -> Family:
    """Return the family that the job asks for, with the job's settings."""
    if job.model == "mkl":
        return KernelFamily(job.kernel_options)
    return NetworkFamily(job.search_options, job.training, job.sampling)


def fit_model(job: Job, dataset: Dataset) -> FittedModel:
    """Search, train and export a model on a dataset's training and validation pixels.

    Nothing is written, and scenes that do not agree in bands or scale are refused first.

    Args:
        job: The family and its settings. Its sources and its split options are not used here.
        dataset: From `load_dataset`.
    """
    samples = checked_samples(dataset, job.training.seed, job.sampling)
    return family_of(job).fit(samples, provenance(dataset, samples, job.training.seed))


def provenance(
    dataset: Dataset,
    samples: Samples,
    seed: int,
    inherited: Mapping[str, Seen | None] | None = None,
    **more: object,
) -> Provenance:
    """Return where a model of these samples comes from, and what it has seen.

    `inherited` is what its genotype or starting model has seen, and `more` holds further fields.
    """
    fields = {
        "seed": seed,
        "scenes": [member.name for member in dataset.members],
        "split_hash": dataset.split_hash,
        "training_pixels": len(samples.train),
        "seen": record_seen(dataset.members, dataset.radius, inherited, dataset.shared),
    }
    return Provenance.model_validate(fields | more)


def write_genotype(path: Path, genotype: Genotype) -> None:
    write_atomic(path, genotype.model_dump_json(indent=1) + "\n")


def open_resume_file(output: Path | None, samples: Samples, *settings: object) -> ResumeFile:
    """Return the hidden state beside `output`, which holds only for these samples and settings."""
    if output is None:
        return ResumeFile()
    arrays = [*vars(samples.train).values(), *vars(samples.val).values()]
    if samples.all_bands:
        arrays.append(samples.all_bands.train.values)
    path = output.with_name(f".{output.name}.resume")
    return ResumeFile(path, *arrays, *samples.training_labels, *settings)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold torch and the linear algebra to one thread, so that any machine sums in one order."""
    with threadpool_limits(1), one_thread():
        yield


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the block's duration to `seconds[stage]`."""
    start = time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 2)
