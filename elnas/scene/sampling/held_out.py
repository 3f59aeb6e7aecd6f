"""Folds within the training pixels, on which a fit judges its own choices."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from elnas.scene.sampling.pixels import PixelTable
from elnas.scene.sampling.samples import Samples, Windows
from elnas.scene.sampling.tiles import UNLABELLED

FOLDS = 3
NEVER_HELD_OUT = -1
LARGEST_HELD_SHARE = 0.7  # of a class in one fold, for whole scenes to be held out


class InnerFolds(NamedTuple):
    """The fold in which each window and each pixel is held out."""

    of_window: np.ndarray
    of_pixel: np.ndarray  # that of the nearest window's centre
    objects: int  # the connected patches of one class, with a large one counted in pieces


def inner_folds(table: PixelTable, places: np.ndarray, rng: np.random.Generator) -> InnerFolds:
    """Hold out whole scenes where there are enough of them, and else whole objects.

    `places` has the scene, row and column of each window.
    """
    of_window, objects = _deal_objects(table, places, rng)
    by_scene, held_share = deal_units(places[:, 0], table.targets)
    if by_scene.max() == FOLDS - 1 and held_share <= LARGEST_HELD_SHARE:
        of_window = by_scene
    of_pixel = np.full(len(table), NEVER_HELD_OUT)
    distances = np.hypot(*np.indices(table.windows.shape[1:]) - table.radius)
    for distance in np.unique(distances)[::-1]:
        of_pixel[table.windows[:, distances == distance]] = of_window[:, None]
    return InnerFolds(of_window, of_pixel, objects)


def fit_and_judge_sets(samples: Samples, seed: int) -> list[tuple[Windows, Windows]]:
    """Return pairs of windows to fit on and windows to judge by.

    Those are the training and the validation windows, or without any one pair for each inner fold.
    Where every class has a single pixel, both are the training windows.
    """
    train = samples.train
    if len(samples.val):
        return [(train, samples.val)]
    table = PixelTable.of_windows(train, samples.training_labels)
    folds = inner_folds(table, train.places, np.random.default_rng(seed)).of_window
    held_out = np.unique(folds[folds != NEVER_HELD_OUT])
    return [(train[folds != fold], train[folds == fold]) for fold in held_out] or [(train, train)]


def _deal_objects(
    table: PixelTable, places: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Return each window's fold, and the number of objects. A class of one pixel always trains.

    Each class's objects are dealt from the largest down. One that is much more than a fold's share
    of its class is cut across its longer side.
    """
    objects = _objects(table)[table.centres]
    folds = np.full(len(objects), NEVER_HELD_OUT)
    count = 0
    for target in np.unique(table.targets):
        members = np.flatnonzero(table.targets == target)
        members = members[np.argsort(objects[members], kind="stable")]
        pieces = []
        for own in np.split(members, np.flatnonzero(np.diff(objects[members])) + 1):
            cuts = int(np.ceil(FOLDS * len(own) / len(members) - 1 / 3))
            along = places[own, 1 + np.ptp(places[own, 1:], axis=0).argmax()]
            own = own[np.argsort(along, kind="stable")]
            pieces += np.array_split(own, np.clip(cuts, 1, len(own)))
        count += len(pieces)
        if len(pieces) == 1:
            continue
        sizes = rng.random(FOLDS)  # below one pixel, so this only breaks ties
        for piece in sorted((pieces[i] for i in rng.permutation(len(pieces))), key=len)[::-1]:
            folds[piece] = sizes.argmin()
            sizes[sizes.argmin()] += len(piece)
    return folds, count


def deal_units(units: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Deal whole units, such as scenes, to the folds, so that each gets a part of every class.

    Returns each item's fold, and the largest share of a class that one fold holds.
    """
    numbers, unit_index = np.unique(units, return_inverse=True)
    shares = np.zeros((len(numbers), targets.max() + 1))
    np.add.at(shares, (unit_index, targets), 1 / np.bincount(targets)[targets])
    held = np.zeros((FOLDS, shares.shape[1]))
    folds = np.empty(len(numbers), int)
    for unit in np.argsort(-shares.max(1), kind="stable"):
        folds[unit] = (held @ shares[unit]).argmin()
        held[folds[unit]] += shares[unit]
    return folds[unit_index], float(held.max())


def _objects(table: PixelTable) -> np.ndarray:
    """Return a number for each pixel, which touching pixels with the same label share."""
    pixels = table.labelled
    around = table.surroundings(pixels, 1).reshape(len(pixels), -1)
    labels = np.append(table.labels, UNLABELLED)  # that of a missing neighbour
    rows, cols = np.nonzero(labels[around] == labels[pixels, None])
    links = coo_matrix((np.ones(len(rows)), (pixels[rows], around[rows, cols])), (len(table),) * 2)
    return connected_components(links, directed=False)[1]
