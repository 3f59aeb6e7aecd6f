"""The two searches: for the cheapest cells that match the teachers, and EL-NAS as published."""

import math
import time
from collections.abc import Callable, Sequence

from elnas.features.window import Window
from elnas.network.genotype import EDGES, Cell, Edge, Front, Genotype
from elnas.network.network import Network
from elnas.records import Frozen
from elnas.scene.sampling.samples import Samples
from elnas.search.budget import SIZES, Budget, Cost
from elnas.search.cells import CellSearch, Epoch, Pricing
from elnas.search.options import (
    COMPRESSION_SCHEDULE,
    PAPER_SCHEDULE,
    TEXTURE_SCHEDULE,
    SearchOptions,
)
from elnas.search.supernet import Supernet
from elnas.training.batches import Batches
from elnas.training.distillation import DistillationBatches
from elnas.training.fitting import fit, one_thread, pick_device
from elnas.training.inputs import TrainingSet
from elnas.training.judging import WindowTrial, choose_window
from elnas.training.options import PAPER, STUDENT, TrainOptions, schedule_share
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import Teaching, teach
from elnas.training.train import prepare

SKIPS = tuple(Edge(source=s, target=t, op="skip") for s, t in EDGES if s < 2)  # the cheapest cell
PROXY_WIDTH = 0.5  # the paper's supernet is narrower than the network, as in DARTS
REACH_PRICE = 0.02  # in cross-entropy, for each pixel of reach: a line of delay, and more halo
MAIN_PATH_SHARE = 0.3  # of a student's steps, which the plain layers get before the search
SEARCH_RATE = 3e-3  # of the supernet's weights, where they start from plain layers
FIELDS = 0.5  # the weight of the field teachers, above which the student gets every component
FIELD_NOISE = 0.1  # on the student's features
PIXEL_NOISE = 0.2
TEXTURE_NOISE = 0.5  # so that recalling single pixels is harder than looking at their neighbours


class SearchHistory(Frozen):
    """What a search tried, and what it found."""

    teachers: dict[str, float] = {}  # noqa: RUF012  (their weights, by name)
    windows: tuple[WindowTrial, ...] = ()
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
    """Search within the radius of the samples' windows.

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


def with_cells(base: Genotype, cells: Sequence[Cell], windows: Sequence[WindowTrial]) -> Genotype:
    """Return the genotype with these cells, and the best window in the radius that they leave."""
    genotype = base.changed(cells=cells, pool=0)
    return genotype.with_window(choose_window(windows, base.radius - genotype.reach).window)


def _search_patches(
    samples: Samples, budget: Budget, training: TrainOptions, resume: ResumeFile
) -> SearchHistory:
    options = budget.options
    front = Front(kind="bands" if options.front == "auto" else options.front, normalise=False)
    base = Genotype(mode="patch", radius=samples.train.radius, front=front)
    base = budget.largest(base)
    if not options.keep_cells:
        return SearchHistory(searched=base)
    began = time.perf_counter()
    data = TrainingSet(samples, normalise=False)
    batches = Batches(data, data.front_end(base), PAPER, pick_device(training.device))
    proxy = base.changed(
        width=math.ceil(PROXY_WIDTH * base.width),
        node_width=math.ceil(PROXY_WIDTH * base.node_width),
    )
    net = Supernet(proxy, batches.features.shape[1], data.class_count, options.candidates)
    prepare(net, data, training)
    search = CellSearch(net, batches, PAPER_SCHEDULE, options, training.seed)
    found = budget.largest(base.changed(cells=search.run(training.effort, resume)))
    seconds = time.perf_counter() - began
    return SearchHistory(epochs=search.history, searched=found, cell_seconds=seconds)


def _compress_teachers(
    samples: Samples, budget: Budget, training: TrainOptions, resume: ResumeFile
) -> SearchHistory:
    options = budget.options
    cells = (SKIPS, SKIPS) if options.keep_cells else ((), ())
    front = Front(
        kind="mixed" if options.front == "auto" else options.front,
        components=SIZES[0].components,
        discriminants=0 if options.front == "bands" else SIZES[0].discriminants,
        normalise=not options.keep_brightness,
        log_brightness=not options.keep_brightness,
    )
    base = Genotype(radius=samples.train.radius, front=front, distil=True, cells=cells)
    budget.largest(base)  # a budget that nothing fits is refused before any work

    data = TrainingSet(samples, front.normalise)
    teaching = teach(data, training, resume)
    base = _suited_to(teaching, base)
    base = budget.largest(with_cells(base, cells, teaching.trials))
    history = SearchHistory(teachers=teaching.weights, windows=teaching.trials, searched=base)
    if not options.keep_cells:
        return history
    began = time.perf_counter()
    search = _compression_search(data, teaching, base, budget, training, resume)
    effort = training.effort * schedule_share(len(samples.train))
    found = {
        "searched": with_cells(base, search.run(effort, resume), teaching.trials),
        "epochs": tuple(search.history),
        "cell_seconds": time.perf_counter() - began,
    }
    return history.model_copy(update=found)


def _suited_to(teaching: Teaching, base: Genotype) -> Genotype:
    """Return a student for fine differences between fields, or a sturdier one for single pixels."""
    if teaching.neighbour_share > FIELDS and not teaching.uses_texture:
        return base.changed(noise=FIELD_NOISE)
    front = base.front.model_copy(update={"components": SIZES[1].components})
    return base.changed(noise=TEXTURE_NOISE if teaching.uses_texture else PIXEL_NOISE, front=front)


def _compression_search(
    data: TrainingSet,
    teaching: Teaching,
    base: Genotype,
    budget: Budget,
    training: TrainOptions,
    resume: ResumeFile,
) -> CellSearch:
    """Return a search in which an operation must earn its price by what plain layers cannot do.

    So plain layers learn the teachers' votes first, and the supernet starts from them. Where the
    teachers go by texture, plain layers could only learn noise, and the supernet starts afresh.
    Its targets are the votes before the window, and reach costs what the window loses by it.
    """
    bare = base.with_window(Window(0), cells=((), ()))
    if not teaching.uses_texture:
        bare = bare.changed(noise=0.0)  # looking at neighbours would only average it away
    device = pick_device(training.device)
    batches = DistillationBatches(data, data.front_end(bare), STUDENT, device, teaching)
    sizes = batches.features.shape[1], data.class_count
    net = Supernet(bare, *sizes, budget.options.candidates)
    prepare(net, data, training)
    schedule = TEXTURE_SCHEDULE
    if not teaching.uses_texture:
        plain = Network(bare, *sizes)
        prepare(plain, data, training)
        steps = STUDENT.length(len(batches), MAIN_PATH_SHARE * training.effort)
        fit(plain, batches, steps, training.seed, resume, "Starting the search")
        net.start_from(plain)
        batches.recipe = STUDENT._replace(rate=SEARCH_RATE)
        schedule = COMPRESSION_SCHEDULE

    losses = [
        min(trial.loss for trial in teaching.trials if trial.radius <= base.radius - reach)
        for reach in range(base.radius + 1)
    ]
    pricing = Pricing(
        of_operation=budget.prices(base),
        of_reach=[loss + REACH_PRICE * reach for reach, loss in enumerate(losses)],
        admits=lambda cells: budget.admits(with_cells(base, cells, teaching.trials)),
    )
    return CellSearch(net, batches, schedule, budget.options, training.seed, pricing)
