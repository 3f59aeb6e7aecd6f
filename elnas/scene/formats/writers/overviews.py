"""Halves a raster's resolution: class ids by majority, and scores by their mean."""

import numpy as np


def majority(ids: np.ndarray, nodata: float) -> np.ndarray:
    """Return the most frequent id of each 2×2 square, and of tied ones the first in reading order.

    Nodata has no vote, so it remains only where it fills a square.
    """
    corners = [np.ascontiguousarray(corner) for corner in _corners(ids)]
    winner = corners[-1].copy()
    most = (winner != nodata).view(np.uint8)
    for number in (2, 1, 0):
        candidate = corners[number]
        votes = np.ones_like(most)
        for later in corners[number + 1 :]:
            votes += (candidate == later).view(np.uint8)
        votes *= (candidate != nodata).view(np.uint8)
        winner ^= (winner ^ candidate) * (votes >= most)  # `np.where` takes five times as long
        most = np.maximum(most, votes)
    return winner


def mean(scores: np.ndarray) -> np.ndarray:
    """Return the mean of each 2×2 square without its NaNs. It is NaN only if all four are."""
    means = _total(scores) / 4
    if not np.isnan(means).any():
        return means
    is_valid = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        return _total(np.where(is_valid, scores, 0)) / _total(is_valid.view(np.uint8))


def _corners(values: np.ndarray) -> list[np.ndarray]:
    return [values[row::2, col::2] for row in (0, 1) for col in (0, 1)]


def _total(values: np.ndarray) -> np.ndarray:
    pairs = values[::2] + values[1::2]
    return pairs[:, ::2] + pairs[:, 1::2]
