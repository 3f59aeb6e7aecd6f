"""Chooses diverse patches that cover as much of a model's uncertainty as possible.

This is the greedy solution of the facility location problem: each next patch is the one that most
raises the summed similarity of all candidates, weighted by their need, to their nearest patch.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from elnas.evaluate.proposals.candidates import Candidates, Squares

COMPONENTS = 10  # of the spectra, in which squares are compared
PLACE_WEIGHT = 0.5  # feature weights of position and mapped classes; the spectrum has 1
CLASS_WEIGHT = 0.7
BALANCE = 0.5  # a square's weight is its class's share of the map to the power -BALANCE
MIN_SHARE = 0.002
FOREIGN_EVERY = 10  # one patch in this many may go to a new material
MAX_SIMILARITY = 0.5  # above this similarity, a second patch of a new material is redundant


def choose_patches(
    candidates: Candidates,
    count: int,
    side: int,
    read_spectra: Callable[[np.ndarray], np.ndarray],
) -> Squares:
    """Return up to `count` squares that do not touch, the most useful first.

    `side` is a square's size in pixels. `read_spectra` returns the mean spectrum of the squares
    with the given corners.
    """
    doubtful = candidates.doubtful
    offered = doubtful + candidates.foreign
    squares = offered + candidates.labelled
    features = _features(squares, read_spectra(squares.corners), len(doubtful))
    distances = cdist(features, features[: len(offered)], "sqeuclidean")
    bandwidth = np.quantile(distances[: len(doubtful), : len(doubtful)], 1 / max(count, 2))
    similarity = np.exp(-distances / max(bandwidth, 1e-6)).astype(np.float32)
    covered = similarity[len(offered) :].max(0, initial=0)  # similarity to the nearest label
    similarity = similarity[: len(offered)]

    rarity = (candidates.class_shares + MIN_SHARE) ** -BALANCE
    weights = np.zeros(len(offered), np.float32)
    weights[: len(doubtful)] = doubtful.need * candidates.stands_for * (doubtful.shares @ rarity)
    is_foreign = np.arange(len(offered)) >= len(doubtful)
    is_free = np.ones(len(offered), bool)
    chosen: list[int] = []
    while len(chosen) < count and is_free.any():
        unseen = is_free & is_foreign & (covered < MAX_SIMILARITY)
        if len(chosen) % FOREIGN_EVERY == 1 and unseen.any():
            gains = np.where(unseen, offered.novelty * (1 - covered), -1)
        else:
            gains = np.where(is_free, np.maximum(similarity - covered, 0) @ weights, -1)
        best = int(gains.argmax())
        chosen.append(best)
        covered = np.maximum(covered, similarity[best])
        is_free &= np.abs(offered.corners - offered.corners[best]).max(1) > side
    return offered[np.array(chosen)]


def _features(squares: Squares, spectra: np.ndarray, typical: int) -> np.ndarray:
    """Return a feature vector for each square: spectrum, position and mapped classes.

    The first `typical` squares set the scales. Principal components are whitened half way.
    """
    spectra = spectra - spectra[:typical].mean(0)
    spectra = spectra / (spectra[:typical].std(0) + 1e-12)
    variances, axes = np.linalg.eigh(spectra[:typical].T @ spectra[:typical] / typical)
    scales = np.maximum(variances[-COMPONENTS:], 1e-6) ** -0.25
    components = spectra @ axes[:, -COMPONENTS:] * scales
    return np.hstack(
        [
            _with_unit_spread(components, typical),
            PLACE_WEIGHT * _with_unit_spread(squares.corners, typical),
            CLASS_WEIGHT * np.sqrt(squares.shares),
        ]
    )


def _with_unit_spread(values: np.ndarray, typical: int) -> np.ndarray:
    return values / max(np.sqrt(values[:typical].var(0).sum()), 1e-6)
