"""Reads the training scenes as tiles: whole where they fit in memory, and else a sample."""

from collections.abc import Callable, Sequence

import numpy as np

from elnas.scene.sampling.patches import LabelledPixels, training_recipe
from elnas.scene.sampling.samples import rank_in_group
from elnas.scene.sampling.tiles import UNLABELLED, Tiles
from elnas.scene.schema import Bands
from elnas.scene.values.conversion import fill_window

TILE_BYTES = 200 << 20
MIN_VALUES = 32  # that a pixel counts as, for its features and votes
SIDE = 96  # of a tile, where the scenes do not fit whole
UNLABELLED_SHARE = 0.25  # of such tiles are drawn from anywhere; the rest hold training windows


def choose_tiles(
    picks: Sequence[LabelledPixels], values_a_pixel: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the boxes of `Tiles`, in the scenes that have training pixels.

    Tiles with labels are taken class by class in turn, so that every class has some.
    """
    budget = TILE_BYTES // (4 * max(values_a_pixel, MIN_VALUES))
    scenes = np.array([(n, 0, 0, *pick.grid) for n, pick in enumerate(picks) if len(pick.places)])
    areas = scenes[:, 3:].prod(1)
    if areas.sum() <= budget:
        return scenes

    places = np.concatenate([np.insert(pick.places, 0, n, 1) for n, pick in enumerate(picks)])
    targets = np.concatenate([pick.targets for pick in picks])
    pairs = np.unique(np.column_stack([places // (1, SIDE, SIDE), targets]), axis=0)
    pairs = rng.permutation(pairs)
    turns = rank_in_group(pairs[:, 3])
    drawn = rng.choice(scenes, budget // SIDE**2 + 1, p=areas / areas.sum())
    anywhere = np.column_stack([drawn[:, 0], rng.integers(drawn[:, 3:]) // SIDE])
    # Each class's first tile, the unlabelled share, further labelled tiles, and then any others
    early = round(UNLABELLED_SHARE * len(anywhere))
    labelled = pairs[np.argsort(turns, kind="stable"), :3]
    classes = np.count_nonzero(turns == 0)
    cells = np.vstack([labelled[:classes], anywhere[:early], labelled[classes:], anywhere[early:]])
    first = np.sort(np.unique(cells, axis=0, return_index=True)[1])

    corners = cells[first] * (1, SIDE, SIDE)
    shapes = np.array([pick.grid for pick in picks])[corners[:, 0]]
    boxes = np.hstack([corners, np.minimum(shapes - corners[:, 1:], SIDE)])
    fits = (np.cumsum(boxes[:, 3:].prod(1)) <= budget) | (first < classes)
    return np.unique(boxes[fits], axis=0)


def read_tiles(
    picks: Sequence[LabelledPixels],
    boxes: np.ndarray,
    bands: Bands,
    labels: Sequence[np.ndarray],
    withheld: Callable[[int], np.ndarray],
) -> Tiles:
    """Return the tiles of these boxes, which are sorted by scene.

    Args:
        picks: The scenes.
        boxes: From `choose_tiles`.
        bands: The bands to read.
        labels: For each scene, the training pixels' class indices, and UNLABELLED elsewhere.
        withheld: Gives a scene's mask of the pixels that training must not see.
    """
    count = boxes[:, 3:].prod(1).sum()
    spectra = np.empty((count, len(bands.used)), np.float32)
    valid = np.empty(count, bool)
    targets = np.empty(count, np.int16)
    start = 0
    for number in np.unique(boxes[:, 0]).tolist():
        pick = picks[number]
        hidden = withheld(number)
        with pick.open() as scene:
            recipe = training_recipe(scene, pick.options.for_scene(scene.meta), bands)
            for _, top, left, height, width in boxes[boxes[:, 0] == number].tolist():
                own = slice(start, start + height * width)
                box = np.s_[top : top + height, left : left + width]
                block = spectra[own].reshape(height, width, -1)
                valid[own] = ~(fill_window(scene, recipe, top, left, block) | hidden[box]).ravel()
                targets[own] = labels[number][box].ravel()
                start = own.stop
    spectra[~valid] = bands.means
    targets[~valid] = UNLABELLED
    return Tiles(spectra, valid, targets, boxes)
