"""The whole search: front end, training and pooling first, then the cells, then the size."""

import time
from collections.abc import Callable
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.features.front import Kind
from elnas.network.genotype import Front, Genotype
from elnas.records import Frozen
from elnas.scene.sampling.samples import Samples
from elnas.search.cells import Epoch, search_cells
from elnas.search.options import SearchOptions
from elnas.search.trials import Cost, Trial, Trials
from elnas.training.fitting import one_thread
from elnas.training.learner import Learner
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile

SIZES = (
    (47, 64),
    (31, 64),
    (31, 48),
    (31, 32),
    (15, 32),
    (15, 16),
    (7, 16),
    (3, 8),
)  # components, width
KINDS: tuple[Kind, ...] = ("mixed", "mnf", "pca", "bands")
WIDER = 96
CELL_REACH = 2  # at most: beyond it, the head's window does better for less work
STRONG = {"noise": 0.6, "mixup": 0.4, "balance": 0.3}  # suits mixed pixels


class SearchHistory(Frozen):
    """What a search tried."""

    trials: tuple[Trial, ...]
    epochs: tuple[Epoch, ...]
    searched: Genotype  # with the cells that EL-NAS found, whether or not they won
    cell_seconds: float  # that finding them took


class Budget(NamedTuple):
    cost: Callable[[Genotype], Cost]
    options: SearchOptions

    def admits(self, genotype: Genotype) -> bool:
        most, fewest = self.options.max_params, self.options.min_rate
        if not (most or fewest):
            return True
        cost = self.cost(genotype)
        fast_enough = not fewest or (cost.pixels_per_second or 0) >= fewest
        return fast_enough and (not most or cost.parameters <= most)

    def sizes(self, genotype: Genotype) -> list[Genotype]:
        """The genotype at every size that is admitted, from the largest down."""
        return [option for option in self._ladder(genotype) if self.admits(option)]

    def largest(self, genotype: Genotype) -> Genotype:
        if sizes := self.sizes(genotype):
            return sizes[0]
        cost = self.cost(self._ladder(genotype)[-1])
        rate = (
            f" and {cost.pixels_per_second:,.0f} pixels a second" if cost.pixels_per_second else ""
        )
        raise ElnasError(
            f"No network fits the budget: the smallest has {cost.parameters:,} parameters{rate}."
        )

    def _ladder(self, genotype: Genotype) -> list[Genotype]:
        return [
            genotype.changed(
                front=genotype.front.model_copy(update={"components": components}),
                width=self.options.width or width,
            )
            for components, width in SIZES
        ]


def search_genotype(
    samples: Samples,
    options: SearchOptions,
    training: TrainOptions,
    cost: Callable[[Genotype], Cost],
    journal: ResumeFile | None = None,
) -> tuple[Genotype, SearchHistory]:
    """Search within the radius of the samples' windows. `cost` says what a candidate costs."""
    search = _paper if training.preset == "paper" else _dense
    with one_thread():
        return search(samples, Budget(cost, options), training, journal or ResumeFile())


def _paper(
    samples: Samples, budget: Budget, training: TrainOptions, journal: ResumeFile
) -> tuple[Genotype, SearchHistory]:
    options, radius = budget.options, samples.train.radius
    front = Front(kind="bands" if options.front == "auto" else options.front, normalise=False)
    base = Genotype(
        mode="patch", radius=radius, balance=0, front=front, node_width=options.node_width
    )
    base = budget.largest(base)
    data = Learner(samples.train, len(samples.classes), training).batches(base)
    began = time.perf_counter()
    found, epochs = search_cells(
        base, data, len(samples.classes), radius, options, training, journal
    )
    found, seconds = budget.largest(found), time.perf_counter() - began
    return found, SearchHistory(trials=(), epochs=epochs, searched=found, cell_seconds=seconds)


def _dense(
    samples: Samples, budget: Budget, training: TrainOptions, journal: ResumeFile
) -> tuple[Genotype, SearchHistory]:
    options, radius = budget.options, samples.train.radius
    trials = Trials(samples, training, budget.cost, journal)

    def on(genotype: Genotype, kind: Kind) -> Genotype:
        kind = kind if options.front == "auto" else options.front
        return genotype.changed(front=Front(kind=kind, normalise=not options.keep_brightness))

    def sized(*genotypes: Genotype) -> list[Genotype]:
        fitting = [option for genotype in genotypes for option in budget.sizes(genotype)[:1]]
        return fitting or [budget.largest(genotypes[0])]

    fields = Genotype(radius=radius, pool=radius, node_width=options.node_width)
    pixels = fields.changed(pool=0, distil=radius > 0, **STRONG)
    best = trials.contest(
        "fields or pixels", sized(on(fields, "mixed"), on(pixels, "pca")), margin=0
    )
    best = trials.contest(
        "the training", sized(best, best.changed(distil=radius > 0 and not best.distil))
    )
    best = trials.contest("the front end", sized(best, *(on(best, kind) for kind in KINDS)))
    windows = [(radius, 0.2), (radius // 2, 0.5)] if best.pool else [(min(radius, 1), 2.0)]
    best = trials.contest(
        "the pooling", sized(best, *(best.changed(pool=p, decay=d) for p, d in windows if p))
    )
    reach, data = min(radius - best.pool, CELL_REACH), trials.learner.batches(best)
    began = time.perf_counter()
    searched, epochs = search_cells(
        best, data, len(samples.classes), reach, options, training, journal
    )
    seconds = time.perf_counter() - began
    if options.keep_cells:
        finalists = [budget.largest(searched), *budget.sizes(searched)[1:2]]
    else:
        wider = [best.changed(width=options.width or WIDER)]
        others = budget.sizes(searched)[:1] + budget.sizes(best)[1:4:2]
        finalists = [best, *others, *filter(budget.admits, wider)]
    best = trials.contest("the cells and the size", finalists)
    return best, SearchHistory(
        trials=trials.history, epochs=epochs, searched=searched, cell_seconds=seconds
    )
