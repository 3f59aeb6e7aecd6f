"""Scores every square of a scene as it is mapped, and keeps a bounded random sample of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from elnas.runtime.model.card import NOVELTY_THRESHOLD

UNCERTAIN_SQUARES = 1500  # reservoir sizes
NOVEL_SQUARES = 200
LABELLED_SQUARES = 500
EDGE_NEED = 0.02  # added to the squared uncertainty for an edge, and for a novel spectrum
NOVEL_NEED = 0.02
MIN_NEED = 1e-6  # so that a fully confident model still gets patches
FOREIGN = 3 * NOVELTY_THRESHOLD  # above this novelty, a spectrum is a new material

Reason = Literal["novel", "edge", "uncertain"]


@dataclass(frozen=True)
class Squares:
    """Squares of pixels, with a model's outputs for each."""

    corners: np.ndarray  # [n, 2], the first row and column
    doubt: np.ndarray  # uncertainty: the mean of 1 - (best probability - second best)
    novelty: np.ndarray  # the median
    shares: np.ndarray  # [n, classes], of the pixels that are mapped as each class

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: np.ndarray) -> "Squares":
        return Squares(*(values[index] for values in vars(self).values()))

    def __add__(self, other: "Squares") -> "Squares":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Squares(*map(np.concatenate, pairs))

    @property
    def is_edge(self) -> np.ndarray:
        return self.shares.max(1) < 1

    @property
    def is_novel(self) -> np.ndarray:
        return self.novelty > NOVELTY_THRESHOLD

    @property
    def reasons(self) -> list[Reason]:
        """Why each square is worth a label."""
        return np.select([self.is_novel, self.is_edge], ["novel", "edge"], "uncertain").tolist()

    @property
    def need(self) -> np.ndarray:
        """How much each square needs a label."""
        return self.doubt**2 + EDGE_NEED * self.is_edge + NOVEL_NEED * self.is_novel + MIN_NEED


class Reservoir:
    """Weighted reservoir sampling: keeps the `size` squares with the smallest exponential keys."""

    def __init__(self, size: int, empty: Squares, rng: np.random.Generator) -> None:
        self.squares = empty
        self._size = size
        self._rng = rng
        self._keys = np.empty(0)
        self._threshold = np.inf  # the smallest key that was dropped

    def offer(self, squares: Squares, weights: np.ndarray | float) -> None:
        keys = self._rng.standard_exponential(len(squares)) / weights
        is_below = keys < self._threshold
        keys = np.concatenate([self._keys, keys[is_below]])
        order = np.argsort(keys)
        if len(order) > self._size:
            self._threshold = keys[order[self._size]]
        self._keys = keys[order[: self._size]]
        self.squares = (self.squares + squares[is_below])[order[: self._size]]

    def inclusion(self, weights: np.ndarray) -> np.ndarray:
        """Return the inclusion probability of a square with each of these weights."""
        return -np.expm1(-weights * self._threshold)


@dataclass(frozen=True)
class Candidates:
    """The squares to choose from, with statistics of the whole scene."""

    doubtful: Squares
    stands_for: np.ndarray  # how many squares of the scene each doubtful one represents
    foreign: Squares  # far from every known class
    labelled: Squares
    class_shares: np.ndarray  # of the map


def find_candidates(
    strips: Iterable[tuple[np.ndarray, np.ndarray]],
    side: int,
    labelled: np.ndarray | None,
    rng: np.random.Generator,
) -> Candidates | None:
    """Return a scene's candidates, or None if it has no square with data and without labels.

    Args:
        strips: From the top down, the probabilities `[lines, cols, classes]` and the novelty
            `[lines, cols]`, with NaN at nodata.
        side: Of a square, in pixels. The squares tile the scene from its first pixel.
        labelled: Marks the pixels that no candidate may hold.
        rng: Decides which are kept.
    """
    reservoirs: list[Reservoir] = []
    totals = np.zeros(1)
    for top, probabilities, novelty in _whole_rows(strips, side):
        squares = _score_squares(top, probabilities, novelty, side)
        is_labelled = np.zeros(len(squares), bool)
        if labelled is not None:
            is_labelled |= _by_square(labelled[top : top + len(novelty)], side).any(1)
        has_data = ~np.isnan(squares.novelty)
        free = squares[has_data & ~is_labelled]
        if not reservoirs:
            sizes = (UNCERTAIN_SQUARES, NOVEL_SQUARES, LABELLED_SQUARES)
            reservoirs = [Reservoir(size, squares[np.arange(0)], rng) for size in sizes]
        doubtful, foreign, known = reservoirs
        doubtful.offer(free, free.need)
        far = free[free.novelty > FOREIGN]
        foreign.offer(far, far.novelty)
        known.offer(squares[has_data & is_labelled], 1.0)
        totals = totals + squares.shares[has_data].sum(0)
    if not reservoirs or not len(doubtful.squares):
        return None
    return Candidates(
        doubtful=doubtful.squares,
        stands_for=1 / doubtful.inclusion(doubtful.squares.need),
        foreign=foreign.squares,
        labelled=known.squares,
        class_shares=totals / totals.sum(),
    )


def _whole_rows(
    strips: Iterable[tuple[np.ndarray, np.ndarray]], side: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the strips cut to whole rows of squares, each with the index of its first line."""
    top = 0
    left_over: list[np.ndarray] = []
    for strip in strips:
        layers = list(strip)
        if left_over:
            layers = [np.concatenate(pair) for pair in zip(left_over, layers, strict=True)]
        lines = len(layers[0]) // side * side
        left_over = [layer[lines:].copy() for layer in layers]
        if lines:
            yield top, layers[0][:lines], layers[1][:lines]
        top += lines


def _score_squares(top: int, probabilities: np.ndarray, novelty: np.ndarray, side: int) -> Squares:
    """Return the squares of these lines. One with any nodata has a novelty of NaN."""
    classes = probabilities.shape[2]
    second, best = np.moveaxis(np.partition(probabilities, -2, axis=2)[:, :, -2:], 2, 0)
    winners = _by_square(probabilities.argmax(2), side)
    cells = winners + classes * np.arange(len(winners))[:, None]
    counts = np.bincount(cells.ravel(), minlength=classes * len(winners)).reshape(-1, classes)
    corners = side * np.column_stack(np.divmod(np.arange(len(winners)), novelty.shape[1] // side))
    return Squares(
        corners=corners + np.array([top, 0]),
        doubt=_by_square(1 - best + second, side).mean(1),
        novelty=np.median(_by_square(novelty, side), axis=1),
        shares=(counts / side**2).astype(np.float32),
    )


def _by_square(layer: np.ndarray, side: int) -> np.ndarray:
    """Return `[squares, pixels]`, without the columns that fill no square."""
    across = layer.shape[1] // side
    blocks = layer[:, : across * side].reshape(-1, side, across, side)
    return blocks.swapaxes(1, 2).reshape(-1, side * side)
