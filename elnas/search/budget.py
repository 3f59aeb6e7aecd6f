"""What a network may cost, and the price of an operation in the search's loss."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.network.genotype import Genotype
from elnas.network.lowered import MEMORY_COST
from elnas.network.operations import OPERATIONS
from elnas.search.options import SearchOptions

PRICE = 2e-5  # of a multiply-add, in cross-entropy, while the budget leaves room
SHAPE_DISCOUNT = 0.1  # on that price where the teachers see shape, which has paid for it already
AMPLE_ROOM = 0.5  # the share of the budget that is left, below which the price rises
HIGHEST_MARKUP = 20.0
VECTOR_WIDTH = 8  # a layer of fewer channels is no faster


class Size(NamedTuple):
    components: int
    discriminants: int
    width: int
    node_width: int


SIZES = (
    Size(47, 15, 64, 8),
    Size(31, 15, 64, 8),
    Size(31, 8, 48, 8),
    Size(23, 8, 32, 4),
    Size(11, 4, 32, 4),
    Size(11, 4, 16, 4),
    Size(5, 2, 16, 2),
    Size(3, 0, 8, 1),
)
SHAPE_SIZES = (  # for cells that see neighbours, in which most of the work is done
    Size(23, 8, 16, 12),
    Size(11, 4, 16, 8),
    Size(7, 2, 8, 4),
)
PAPER_NODE_WIDTH = 16


class Cost(NamedTuple):
    parameters: int
    multiply_adds: int
    pixels_per_second: float | None = None  # foreseen for the target device


class Budget(NamedTuple):
    """The limits of `--max-params` and `--min-rate`, with a function that costs a genotype."""

    cost: Callable[[Genotype], Cost]
    options: SearchOptions

    def used_share(self, genotype: Genotype) -> float:
        """Return how much of the tighter limit a genotype uses: 0 without limits, 1 at most."""
        shares = [0.0]
        if self.options.max_params:
            shares.append(self.cost(genotype).parameters / self.options.max_params)
        if self.options.min_rate:
            shares.append(self.options.min_rate / (self.cost(genotype).pixels_per_second or 1))
        return max(shares)

    def admits(self, genotype: Genotype) -> bool:
        return self.used_share(genotype) <= 1

    def fitting(self, genotype: Genotype, sizes: Sequence[Size]) -> list[Genotype]:
        """Return the genotype at each size that fits, largest first. Its front end only shrinks."""
        candidates = dict.fromkeys(self._at_size(genotype, size) for size in sizes)
        return [sized for sized in candidates if self.admits(sized)]

    def sizes(self, genotype: Genotype) -> list[Genotype]:
        """Return the genotype at each of `SIZES` that fits, and raise if none does."""
        if fitting := self.fitting(genotype, SIZES):
            return fitting
        cost = self.cost(self._at_size(genotype, SIZES[-1]))
        rate = ""
        if cost.pixels_per_second:
            rate = f" and {cost.pixels_per_second:,.0f} pixels a second"
        raise ElnasError(
            f"No network fits the budget: the smallest has {cost.parameters:,} parameters{rate}."
        )

    def prices(self, cheapest: Genotype) -> dict[str, float]:
        """Return what each operation adds to the loss. It rises as `cheapest` fills the budget.

        Skips fuse away. Any other operation also pays for its output, which the cell must store
        and join.
        """
        room = 1 - self.used_share(cheapest)
        markup = min(max(AMPLE_ROOM / max(room, 1e-9), 1.0), HIGHEST_MARKUP)
        channels = max(cheapest.node_width, VECTOR_WIDTH)
        prices = {}
        for name, operation in OPERATIONS.items():
            work = operation.multiply_adds(channels)
            output = (MEMORY_COST + cheapest.width) * channels if work else 0
            prices[name] = markup * PRICE * (work + output)
        return prices

    def _at_size(self, genotype: Genotype, size: Size) -> Genotype:
        front = genotype.front
        smaller = {
            "components": min(front.components, size.components),
            "discriminants": min(front.discriminants, size.discriminants),
        }
        node_width = PAPER_NODE_WIDTH if genotype.mode == "patch" else size.node_width
        return genotype.changed(
            front=front.model_copy(update=smaller),
            width=self.options.width or size.width,
            node_width=self.options.node_width or node_width,
        )
