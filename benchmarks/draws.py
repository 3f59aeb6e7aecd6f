"""Seeded generators of the splits and the drawn labels that the benchmarks use.

They are written out here, and not taken from elnas, so that no change to elnas can move them.
Labels are rasters with 0 for unlabelled; a split holds the roles of `elnas.evaluate.splits`.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from elnas.evaluate.splits import TEST, TRAIN, VAL

Sizes = Callable[[int], tuple[int, int]]  # from a class's pixels to those that train and validate

FIELD_TRAINING_SHARE = 0.1
FIELD_VALIDATION_SHARE = 0.05
SQUARE_DEPTH = 4  # pixels from a square's centre to the nearest one of another class


def three_percent(pixels: int) -> tuple[int, int]:
    """Return the EL-NAS paper's sizes: 3% to train, rounded up, and as many to validate."""
    return math.ceil(0.03 * pixels), math.ceil(0.03 * pixels)


def fixed_count(count: int) -> Sizes:
    """Return the sizes that train on so many pixels of a class, or on half of a small one."""
    return lambda pixels: (min(count, pixels // 2), 0)


def random_split(labels: np.ndarray, seed: int, sizes: Sizes) -> np.ndarray:
    """Return a split of single pixels drawn at random, whose windows overlap."""
    rng = np.random.default_rng(seed)
    roles = np.zeros(labels.shape, np.uint8)
    for key in np.unique(labels[labels > 0]):
        pixels = rng.permutation(np.flatnonzero(labels == key))
        train, val = sizes(len(pixels))
        roles.flat[pixels] = TEST
        roles.flat[pixels[:train]] = TRAIN
        roles.flat[pixels[train : train + val]] = VAL
    return roles


def field_ends_split(labels: np.ndarray, seed: int, radius: int) -> np.ndarray:
    """Return a split in which one end of each field trains and the other validates.

    Pixels whose windows would overlap those of an earlier role get none.
    """
    rng = np.random.default_rng(seed)
    roles = np.zeros(labels.shape, np.uint8)
    for rows, cols in _fields(labels):
        angle = 2 * np.pi * rng.random()
        order = np.argsort(rows * np.cos(angle) + cols * np.sin(angle), kind="stable")
        own = np.full(len(order), TEST, np.uint8)
        own[order[-math.ceil(FIELD_VALIDATION_SHARE * len(order)) :]] = VAL
        own[order[: math.ceil(FIELD_TRAINING_SHARE * len(order))]] = TRAIN
        roles[rows, cols] = own
    for role in (TRAIN, VAL):
        is_near = ndimage.maximum_filter(roles == role, 4 * radius + 1)
        roles[is_near & (roles > role)] = 0
    return roles


def drawn_squares(labels: np.ndarray, seed: int, count: int, side: int) -> np.ndarray:
    """Return the labels within so many small squares well inside each class, as people draw.

    A class that is too thin for that gets them nearer to its edge, and at last single pixels.
    """
    rng = np.random.default_rng(seed)
    drawn = np.zeros_like(labels)
    for key in np.unique(labels[labels > 0]):
        depths = ndimage.distance_transform_cdt(np.pad(labels == key, 1))[1:-1, 1:-1]
        depth = np.clip(np.sort(depths, axis=None)[-count], 1, SQUARE_DEPTH)
        centres = np.zeros(labels.shape, bool)
        centres.flat[rng.permutation(np.flatnonzero(depths >= depth))[:count]] = True
        drawn[ndimage.maximum_filter(centres, min(side, 2 * depth - 1))] = key
    return drawn


def _fields(labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the rows and columns of each connected piece of each class."""
    for key in np.unique(labels[labels > 0]):
        pieces, count = ndimage.label(labels == key, np.ones((3, 3)))
        for piece in range(1, count + 1):
            rows, cols = np.nonzero(pieces == piece)
            yield rows, cols
