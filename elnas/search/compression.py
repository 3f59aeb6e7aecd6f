"""The default search: for the cells and the size of the cheapest student of the teachers."""

import time
from collections.abc import Mapping, Sequence

from elnas.network.genotype import EDGES, Edge, Genotype
from elnas.network.network import Network
from elnas.network.operations import OPERATIONS, OPS
from elnas.search.budget import SHAPE_DISCOUNT, SHAPE_SIZES, SIZES, Budget
from elnas.search.cells import CellSearch, Epoch, Pricing
from elnas.search.options import COMPRESSION_SCHEDULE, SHAPE_SCHEDULE, Schedule
from elnas.search.sizes import SizeTrial, choose_size, try_sizes
from elnas.search.supernet import Supernet
from elnas.training.batches import Batches
from elnas.training.device_choice import training_device
from elnas.training.distillation import CropBatches, PixelBatches
from elnas.training.inputs import TrainingSet
from elnas.training.judging import choose_window
from elnas.training.options import STUDENT, TrainOptions, schedule_share
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import Teaching
from elnas.training.train import prepare

SKIPS = tuple(Edge(source=s, target=t, op="skip") for s, t in EDGES if s < 2)  # the cheapest cell
REACH_PRICE = 0.0005  # in cross-entropy, for each pixel of reach: a line of delay, and more halo
SHAPE_OPS = ("ir3", "ir3_d2", "ir3_d4", "ir3_d8")
# A short search underrates far-seeing operations, which are slow to learn. So the chain's edges
# start with this logit on the shape teachers' own dilations.
HEAD_START = 2.0
SEARCH_RATE = 3e-3  # of the supernet's weights, where they start from plain layers
FIELDS = 0.5  # the weight of the field teachers, above which the student gets every component
FIELD_NOISE = 0.1  # on the student's features
PIXEL_NOISE = 0.2
SHAPE_NOISE = 0.03


class Compression:
    """Searches the cells and the size of a student. Its cells look only where the teachers do."""

    def __init__(
        self,
        data: TrainingSet,
        teaching: Teaching,
        budget: Budget,
        training: TrainOptions,
        resume: ResumeFile,
    ) -> None:
        self.sizes: list[SizeTrial] = []
        self.epochs: list[Epoch] = []
        self.cell_seconds = 0.0
        self._data = data
        self._teaching = teaching
        self._budget = budget
        self._training = training
        self._resume = resume
        self._device = training_device(training.device)

    def for_spectra(self, base: Genotype) -> Genotype:
        """Choose the size on plain layers, and then let operations add what those cannot do.

        The supernet starts from the trained plain layers, so an operation must earn its price.
        """
        teaching = self._teaching
        base = base.with_window(choose_window(teaching.trials, base.radius).window)
        if teaching.field_share > FIELDS:
            base = base.changed(noise=FIELD_NOISE)
        else:
            front = base.front.model_copy(update={"components": SIZES[1].components})
            base = base.changed(noise=PIXEL_NOISE, front=front)
        candidates = self._budget.sizes(base)
        sized, plain = self._search_size(candidates)
        if not self._budget.options.keep_cells:
            return sized

        batches = PixelBatches(self._data, plain.genotype, teaching, self._device)
        batches.config = STUDENT._replace(rate=SEARCH_RATE)
        offered = self._budget.options.candidates(OPS)
        names = ["none", *(name for name in offered if not OPERATIONS[name].reach)]
        net = Supernet(plain.genotype, batches.features.shape[1], self._data.class_count, names)
        prepare(net, self._data, self._training)
        net.start_from(plain)
        prices = self._budget.prices(sized)
        title = "Searching the cells"
        found = self._search_cells(net, batches, COMPRESSION_SCHEDULE, sized, prices, title)
        costs = [self._budget.cost(item.changed(cells=found.cells)) for item in candidates]
        self.sizes = [
            trial.model_copy(update={"multiply_adds": cost.multiply_adds})
            for trial, cost in zip(self.sizes, costs, strict=True)
        ]
        return found

    def for_shape(self, base: Genotype) -> Genotype | None:
        """Search a chain of operations that see neighbours on a narrow proxy, and then its size.

        Returns None if the teachers see no shape, or no such operation is allowed or chosen.
        """
        options = self._budget.options
        reach = self._data.samples.max_radius
        names = options.candidates(SHAPE_OPS)
        can_reach = any(0 < OPERATIONS[name].reach <= reach for name in names)
        base = base.changed(noise=SHAPE_NOISE, cells=(SKIPS, ()))
        fitting = self._budget.fitting(base, SHAPE_SIZES)
        if not (self._teaching.uses_shape and options.keep_cells and can_reach and fitting):
            return None
        proxy = fitting[len(fitting) // 2].changed(cells=((), ()))
        batches = CropBatches(self._data, proxy, self._teaching, self._device)
        sizes = batches.features.shape[1], self._data.class_count
        net = Supernet(proxy, *sizes, names, reach, chain=True)
        prepare(net, self._data, self._training)
        net.favour(SHAPE_OPS, HEAD_START)
        prices = {
            name: SHAPE_DISCOUNT * price + REACH_PRICE * OPERATIONS[name].reach
            for name, price in self._budget.prices(proxy).items()
        }
        title = "Searching the cells that see shape"
        found = self._search_cells(net, batches, SHAPE_SCHEDULE, fitting[-1], prices, title)
        if not found.reach:
            return None
        candidates = self._budget.fitting(base.changed(cells=found.cells), SHAPE_SIZES)
        return self._search_size(candidates)[0]

    def _search_size(self, candidates: Sequence[Genotype]) -> tuple[Genotype, Network]:
        """Return the cheapest candidate within the tolerance, and its briefly trained proxy."""
        self.sizes, networks = try_sizes(
            candidates, self._budget.cost, self._data, self._teaching, self._training, self._resume
        )
        index = choose_size(self.sizes, self._budget.options.tolerance)
        self.sizes[index] = self.sizes[index].model_copy(update={"chosen": True})
        return candidates[index], networks[index]

    def _search_cells(
        self,
        net: Supernet,
        batches: Batches,
        schedule: Schedule,
        genotype: Genotype,
        prices: Mapping[str, float],
        title: str,
    ) -> Genotype:
        """Return the genotype with the cells that the supernet decides on, within the budget."""
        began = time.perf_counter()
        pricing = Pricing(prices, lambda cells: self._budget.admits(genotype.changed(cells=cells)))
        options = self._budget.options
        search = CellSearch(net, batches, schedule, options, self._training.seed, pricing)
        effort = self._training.effort * schedule_share(len(self._data.samples.train))
        cells = search.run(effort, self._resume, title)
        self.epochs = search.history
        self.cell_seconds = time.perf_counter() - began
        return genotype.changed(cells=cells)
