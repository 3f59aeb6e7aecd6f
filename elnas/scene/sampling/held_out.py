"""Folds within the training pixels, on which the teachers and the window are judged."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from elnas.features.window import distances_from_centre
from elnas.scene.sampling.pixels import UNLABELLED, PixelTable

FOLDS = 3
NEVER_HELD_OUT = -1


class InnerFolds(NamedTuple):
    """The fold in which each window and each pixel is held out."""

    of_window: np.ndarray
    of_pixel: np.ndarray  # that of the nearest window's centre
    objects: int  # the connected patches of one class, or their pieces, that were dealt


def inner_folds(table: PixelTable, places: np.ndarray, rng: np.random.Generator) -> InnerFolds:
    """Deal each class's objects to the folds, largest first. A class of one pixel always trains.

    An object that is much more than a fold's share of its class is cut across its longer side.
    `places` has the scene, row and column of each window.
    """
    objects = _objects(table)[table.centres]
    of_window = np.full(len(objects), NEVER_HELD_OUT)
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
            of_window[piece] = sizes.argmin()
            sizes[sizes.argmin()] += len(piece)

    of_pixel = np.full(len(table), NEVER_HELD_OUT)
    distances = distances_from_centre(table.radius)
    for distance in np.unique(distances)[::-1]:
        of_pixel[table.windows[:, distances == distance]] = of_window[:, None]
    return InnerFolds(of_window, of_pixel, count)


def _objects(table: PixelTable) -> np.ndarray:
    """Return a number for each pixel, which touching pixels with the same label share."""
    pixels = table.labelled
    around = table.surroundings(pixels, 1).reshape(len(pixels), -1)
    labels = np.append(table.labels, UNLABELLED)  # that of a missing neighbour
    rows, cols = np.nonzero(labels[around] == labels[pixels, None])
    links = coo_matrix((np.ones(len(rows)), (pixels[rows], around[rows, cols])), (len(table),) * 2)
    return connected_components(links, directed=False)[1]
