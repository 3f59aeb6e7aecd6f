"""Confidence intervals that resample independent objects, not pixels.

The pixels of one labelled object tend to be right or wrong together. So the objects of each class
are weighted at random, as in a Bayesian bootstrap. A fraction of a wrong object is added for the
lower bound, so that a few perfect objects do not prove a perfect model, and a fraction of a right
one for the upper bound.
"""

import numpy as np

from elnas.evaluate.geometry import number_objects
from elnas.evaluate.scores.metrics import matrix_scores, scores

DRAWS = 2000
BLOCK = 32  # objects larger than a square of this side are split into such squares
MAX_GROUPS = 256  # of a class's objects; more objects share groups, which keeps the variance
MAX_COUNTS = 4_000_000  # in the table of groups and predicted classes
PRIOR_OBJECTS = 0.5  # wrong ones and right ones, for one class; less each for many classes


def group_count(classes: int) -> int:
    """Return how many groups the objects of each class are assigned to."""
    return int(np.clip(MAX_COUNTS // (classes * (classes + 1)), 4, MAX_GROUPS))


class ObjectGroups:
    """Finds the objects that test pixels lie in, and assigns them to groups round-robin.

    Attributes:
        counts: How many objects of each class have been found.
    """

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros(classes, int)

    def assign(self, index: np.ndarray, tested: np.ndarray) -> np.ndarray:
        """Return the group of each tested pixel, from a strip of the labels' class indices."""
        objects = number_objects(index)
        if index.shape[1] == 1:  # a table of spectra, each of which is a sample of its own
            objects = np.arange(len(index))[:, None]
        is_large = (np.bincount(objects.ravel()) > BLOCK**2)[objects] & (index < len(self.counts))
        if is_large.any():
            rows, cols = np.ogrid[: index.shape[0], : index.shape[1]]
            chequer = (rows // BLOCK % 2 * 2 + cols // BLOCK % 2).astype(np.int32)
            objects = number_objects(4 * index + chequer * is_large)
        objects = objects[tested]
        class_of = np.full(objects.max() + 1, -1)
        class_of[objects] = index[tested]
        found = np.flatnonzero(class_of >= 0)
        found = found[np.argsort(class_of[found], kind="stable")]
        classes = class_of[found]
        turns = np.zeros(len(class_of), int)
        turns[found] = (
            self.counts[classes] + np.arange(len(found)) - np.searchsorted(classes, classes)
        )
        self.counts += np.bincount(classes, minlength=len(self.counts))
        return (turns % group_count(len(self.counts)))[objects]


def object_intervals(counts: np.ndarray) -> dict[str, tuple[float, float]]:
    """Return a 95% interval for each of the four scores.

    Args:
        counts: Test pixels by `[true class, group of objects, predicted class]`, where the last
            predicted class is "none".
    """
    rng = np.random.default_rng(0)
    matrix = counts.sum(1)
    truths = matrix.sum(1)
    scored = np.flatnonzero(truths)
    prior = PRIOR_OBJECTS / np.sqrt(len(scored))
    hits = np.zeros((2, DRAWS, len(matrix)))  # for the upper bound, and for the lower
    predictions = np.zeros((2, DRAWS, len(matrix) + 1))
    for index in scored.tolist():
        groups = counts[index][counts[index].any(1)].astype(float)
        # Weights of this shape give a mean of n objects the variance that an unbiased estimate has.
        shape = max(1 - 2 / len(groups), 0.25)
        weights = rng.dirichlet([*[shape] * len(groups), shape * prior], DRAWS)
        added = _prior_objects(groups, index, truths)[:, None]
        rows = weights[:, :-1] @ groups + weights[:, -1:] * added
        rows *= truths[index] / rows.sum(2, keepdims=True)
        hits[:, :, index] = rows[:, :, index]
        predictions += rows
    every = np.broadcast_to(truths, hits.shape[1:])
    high, low = (scores(hits[side], every, predictions[side, :, :-1]) for side in (0, 1))
    if len(scored) < 2:
        del low["kappa"]
    measured = matrix_scores(matrix)
    return {
        name: (
            min(float(np.percentile(low[name], 2.5)), measured[name]),
            max(float(np.percentile(high[name], 97.5)), measured[name]),
        )
        for name in low
    }


def _prior_objects(groups: np.ndarray, index: int, truths: np.ndarray) -> np.ndarray:
    """Return a right and a wrong object, as large as the one that a typical pixel lies in."""
    sizes = groups.sum(1)
    right = np.zeros(groups.shape[1])
    right[index] = 1
    wrong = np.append(truths, 1e-9)  # mistaken for another class, or for none if there is none
    wrong[index] = 0
    return np.array([right, wrong / wrong.sum()]) * np.average(sizes, weights=sizes)
