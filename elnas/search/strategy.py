"""The two searches: for the cheapest network that matches the teachers, and EL-NAS as published."""

import math
import time
from collections.abc import Callable

from elnas.network.genotype import Front, Genotype
from elnas.network.operations import PAPER_OPS
from elnas.records import Frozen
from elnas.scene.sampling.samples import Samples
from elnas.search.budget import SIZES, Budget, Cost
from elnas.search.cells import CellSearch, Epoch
from elnas.search.compression import SKIPS, Compression
from elnas.search.options import (
    PAPER_SCHEDULE,
    SearchOptions,
)
from elnas.search.sizes import SizeTrial
from elnas.search.supernet import Supernet
from elnas.training.batches import WindowBatches
from elnas.training.device import one_thread
from elnas.training.device_choice import training_device
from elnas.training.inputs import TrainingSet
from elnas.training.judging import ShapeTrial, WindowTrial
from elnas.training.options import PAPER, TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach
from elnas.training.train import prepare

PROXY_WIDTH = 0.5  # the paper's supernet is narrower than the network, as in DARTS


class SearchHistory(Frozen):
    """What a search tried, and what it found."""

    teachers: dict[str, float] = {}  # noqa: RUF012  (their weights, by name)
    windows: tuple[WindowTrial, ...] = ()
    shape: ShapeTrial | None = None
    sizes: tuple[SizeTrial, ...] = ()
    epochs: tuple[Epoch, ...] = ()  # of the cell search
    searched: Genotype
    cell_seconds: float = 0.0


def search_genotype(
    samples: Samples,
    options: SearchOptions,
    training: TrainOptions,
    cost: Callable[[Genotype], Cost],
    resume: ResumeFile | None = None,
) -> tuple[Genotype, SearchHistory]:
    """Search within the samples' `max_radius`.

    Args:
        samples: The labelled windows. Validation windows help to weigh teachers and windows.
        options: The search's settings, with the budget.
        training: The preset, the effort, the seed and the device.
        cost: Says what a candidate costs.
        resume: Keeps the teachers and the search's state. Training can then use the same teachers.
    """
    search = _search_patches if training.preset == "paper" else _compress_teachers
    with one_thread():
        history = search(samples, Budget(cost, options), training, resume or ResumeFile())
    return history.searched, history


def _search_patches(
    samples: Samples, budget: Budget, training: TrainOptions, resume: ResumeFile
) -> SearchHistory:
    options = budget.options
    front = Front(kind="bands" if options.front == "auto" else options.front, normalise=False)
    base = Genotype(mode="patch", radius=samples.train.radius, front=front)
    base = budget.sizes(base)[0]
    if not options.keep_cells:
        return SearchHistory(searched=base)
    began = time.perf_counter()
    data = TrainingSet(samples, normalise=False)
    batches = WindowBatches(
        data, base, data.front_end(base), PAPER, training_device(training.device)
    )
    proxy = base.changed(
        width=math.ceil(PROXY_WIDTH * base.width),
        node_width=math.ceil(PROXY_WIDTH * base.node_width),
    )
    names = ("none", *options.candidates(PAPER_OPS))
    net = Supernet(proxy, batches.features.shape[1], data.class_count, names)
    prepare(net, data, training)
    search = CellSearch(net, batches, PAPER_SCHEDULE, options, training.seed)
    found = budget.sizes(base.changed(cells=search.run(training.effort, resume)))[0]
    seconds = time.perf_counter() - began
    return SearchHistory(epochs=search.history, searched=found, cell_seconds=seconds)


def _compress_teachers(
    samples: Samples, budget: Budget, training: TrainOptions, resume: ResumeFile
) -> SearchHistory:
    options = budget.options
    front = Front(
        kind="mixed" if options.front == "auto" else options.front,
        components=SIZES[0].components,
        discriminants=0 if options.front == "bands" else SIZES[0].discriminants,
        normalise=not options.keep_brightness,
        log_brightness=not options.keep_brightness,
    )
    cells = (SKIPS, SKIPS) if options.keep_cells else ((), ())
    base = Genotype(radius=samples.train.radius, front=front, distil=True, cells=cells)
    budget.sizes(base)  # a budget that nothing fits is refused before any work

    data = TrainingSet(samples, front.normalise)
    teaching = teach(data, training, resume)
    compression = Compression(data, teaching, budget, training, resume)
    found = compression.for_shape(base) or compression.for_spectra(base)
    return SearchHistory(
        teachers=teaching.weights if found.reach else teaching.spectral_weights,
        windows=teaching.trials,
        shape=teaching.shape,
        sizes=compression.sizes,
        epochs=compression.epochs,
        searched=found,
        cell_seconds=compression.cell_seconds,
    )
