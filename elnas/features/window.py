"""The window over a pixel's neighbours, and the guide that tells it where the edges are."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

GUIDE_COMPONENTS = 6
USUAL_SHARE = 0.75  # of the pixels in a window, which are taken to lie on the centre's side
MAX_DIFFERENCES = 50_000  # between a pixel and its window's centre, that the guide is fitted on


class Window(NamedTuple):
    """A window that sums along the rows, and then down the columns.

    In each pass a neighbour weighs `exp(-decay × distance - edge_stop × d²)`, where d is its
    distance from the centre in the guide. Without `edge_stop` the window is round, and blind to
    edges: see `round_weights`.
    """

    radius: int
    decay: float = 0.5
    edge_stop: float | None = None


def distances_from_centre(radius: int) -> np.ndarray:
    """Return each pixel's Euclidean distance from the centre of a square of this radius."""
    offsets = np.arange(-radius, radius + 1)
    return np.hypot(*np.meshgrid(offsets, offsets))


def round_weights(radius: int, decay: float) -> np.ndarray:
    """Return the weights `exp(-decay × distance)` over a square, scaled to a sum of 1."""
    weights = np.exp(-decay * distances_from_centre(radius))
    return (weights / weights.sum()).astype(np.float32)


def fit_guide(features: np.ndarray, windows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the matrix `[features, GUIDE_COMPONENTS]` of the directions that show class edges.

    Those are the directions in which the classes lie furthest apart, compared with the spread
    within a class and between neighbours. A little of all variance counts as well, so that
    materials without a label show too. The unit is the usual distance within a window.

    Args:
        features: `[pixels, features]`.
        windows: `[N, S, S]`, indices into the pixels.
        targets: `[N]`, the class of each window's centre.
    """
    features = features.astype(np.float64)
    centres = features[windows[:, windows.shape[1] // 2, windows.shape[2] // 2]]
    step = -(-windows.size // MAX_DIFFERENCES)
    differences = features[windows[::step]] - centres[::step, None, None]
    differences = differences.reshape(-1, features.shape[1])

    present, rank = np.unique(targets, return_inverse=True)
    means = np.stack([centres[rank == k].mean(0) for k in range(len(present))])
    overall = _scatter(features - features.mean(0))
    between = _scatter(means - means.mean(0)) + 0.05 * overall
    ridge = 1e-5 * np.diag(np.diag(overall) + 1e-3)
    within = _scatter(centres - means[rank]) + 0.3 * _usual_scatter(differences, ridge) + ridge

    axes = linalg.eigh(between, within)[1][:, ::-1][:, :GUIDE_COMPONENTS]
    lengths = ((differences @ axes) ** 2).sum(1)
    usual = np.mean(lengths, where=lengths <= np.quantile(lengths, USUAL_SHARE))
    axes = axes / np.sqrt(max(usual, 0.1))  # noise-free or repeated pixels would give 0
    return np.pad(axes, ((0, 0), (0, GUIDE_COMPONENTS - axes.shape[1]))).astype(np.float32)


def _scatter(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows / len(rows)


def _usual_scatter(differences: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Return the scatter of the differences, without the largest ones, which cross edges."""
    scatter = _scatter(differences)
    for _ in range(2):
        lengths = (differences @ np.linalg.inv(scatter + ridge) * differences).sum(1)
        scatter = _scatter(differences[lengths <= np.quantile(lengths, USUAL_SHARE)])
    return scatter
