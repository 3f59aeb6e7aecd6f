"""Folds of labelled tile pixels, for judging models that see far."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from elnas.scene.sampling.held_out import LARGEST_HELD_SHARE, deal_units
from elnas.scene.sampling.samples import thin
from elnas.scene.sampling.tiles import UNLABELLED, Tiles

MAX_PIXELS = 100_000  # labelled ones to train on
BLOCK_REACHES = 4  # the side of a block that is held out whole, in units of the reach


class SpatialFolds(NamedTuple):
    """Labelled tile pixels, and folds of them that lie further apart than a teacher reaches."""

    pixels: np.ndarray
    trains: np.ndarray  # bool [folds, pixels]
    judged_in: np.ndarray  # for each judged pixel, its fold, or -1 where its class does not train
    blocks: np.ndarray  # for each judged pixel, a number that near ones share


def spatial_folds(
    tiles: Tiles, judged: np.ndarray, reach: int, rng: np.random.Generator
) -> SpatialFolds:
    """Hold out whole scenes where those share the classes, and else square blocks.

    No pixel trains within `reach` of a pixel that its fold is judged on.
    """
    labelled = np.flatnonzero(tiles.labels != UNLABELLED)
    pixels = np.union1d(labelled[thin(tiles.labels[labelled], MAX_PIXELS, rng)], judged)
    targets = tiles.labels[pixels]
    places = tiles.places(pixels)
    side = BLOCK_REACHES * (reach + 1)
    blocks = np.unique(places // (1, side, side), axis=0, return_inverse=True)[1].ravel()
    folds, held_share = deal_units(places[:, 0], targets)
    if held_share > LARGEST_HELD_SHARE:
        folds = deal_units(blocks, targets)[0]

    points = places * (reach + 1, 1, 1)  # two scenes are always out of reach
    own = np.searchsorted(pixels, judged)
    judged_in = np.full(len(judged), -1)
    members: list[np.ndarray] = []
    for fold in np.unique(folds[own]):
        is_held = folds[own] == fold
        tree = KDTree(points[own[is_held]])
        distances = tree.query(points, p=np.inf, distance_upper_bound=reach + 1)[0]
        trains = (folds != fold) & (distances > reach)
        if trains.any():
            judged_in[is_held & np.isin(targets[own], targets[trains])] = len(members)
            members.append(trains)
    return SpatialFolds(pixels, np.array(members), judged_in, blocks[own])
