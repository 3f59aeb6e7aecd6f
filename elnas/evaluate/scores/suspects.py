"""Finds likely label errors: the objects that disagree most with their held-out predictions.

An object is a connected group of pixels of one label. In a table of spectra, each is an object.
On a background, so is a patch that gets another class and touches no piece: it may lack a label.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from elnas.evaluate.geometry import near, number_objects, squares
from elnas.evaluate.scores.score import Score
from elnas.scene.labels.raster.stripwise import class_index

MAX_SUSPECTS = 20
MIN_SHARE = 0.25  # of an object's tested pixels that one other class must get
SMALL_OBJECT = 4  # pixels; an object of this size counts half, since chance can explain it
MIN_PATCH = 9  # pixels of the background; fewer are speckle
PATCH = -2  # the temporary label of such a patch
BLOCK = 2048  # a scene is searched in squares of this side, which bounds the memory


class HeldOut(NamedTuple):
    """A scene's labels, and the predictions of models that did not train on them."""

    labels: np.ndarray  # class ids, and -1 where there is no label
    ids: np.ndarray  # likewise, and -1 where no pixel was tested or it has no data
    confidence: np.ndarray


class Suspect(NamedTuple):
    """A labelled object of which many pixels get one other class."""

    scene: int  # its position in the list of scenes
    label: int
    other: int  # the class that most of its disagreeing pixels get
    pixels: int  # that were tested
    share: float  # of those, the ones that get the other class
    confidence: float  # the mean over these
    place: tuple[int, int]  # the row and column of one of these, near the object's middle
    box: tuple[int, int, int, int]  # top, left, rows and columns
    weight: float  # the evidence against the label, from 0 to 1


def find_suspects(scenes: Iterable[HeldOut], score: Score) -> list[Suspect]:
    """Return the objects that disagree most, the most suspect one first.

    An object's weight is the product of the other class's share, its confidence, and its precision
    on all other objects. The last keeps classes that are merely hard to tell apart off the top.

    Args:
        scenes: The labels and held-out classes of each scene.
        score: The score of those same classes.
    """
    ids = np.array([item.id for item in score.per_class])
    confusion = np.array(score.confusion)[:, :-1]
    found: list[Suspect] = []
    for number, scene in enumerate(scenes):
        for square in squares(scene.labels.shape, BLOCK):
            block = HeldOut(*(part[square] for part in scene))
            if not ((block.ids >= 0) & (block.ids != block.labels)).any():
                continue
            if scene.labels.shape[1] == 1:
                objects = np.arange(len(block.labels))[:, None]
            elif score.background:
                patches = _patches(block, score.background.id)
                objects = number_objects(np.where(patches, PATCH, block.labels))
            else:
                objects = number_objects(block.labels)
            found += _block_suspects(block, objects, ids, confusion, number, square)
            found = sorted(found, key=lambda suspect: -suspect.weight)[:MAX_SUSPECTS]
    return found


def _patches(block: HeldOut, background: int) -> np.ndarray:
    """Return the background's patches that get another class, except speckle and piece borders."""
    is_background = block.labels == background
    is_taken = is_background & (block.ids >= 0) & (block.ids != background)
    patches = ndimage.label(is_taken, np.ones((3, 3)))[0]
    is_kept = np.bincount(patches.ravel()) >= MIN_PATCH
    is_kept[patches[near((block.labels >= 0) & ~is_background, 1)]] = False
    return is_taken & is_kept[patches]


def _block_suspects(
    block: HeldOut,
    objects: np.ndarray,
    ids: np.ndarray,
    confusion: np.ndarray,
    scene: int,
    square: tuple[slice, slice],
) -> Iterator[Suspect]:
    """Yield the most suspect objects of the block at `square` in a scene."""
    tested = block.ids >= 0
    wrong = tested & (block.ids != block.labels)

    # A pair is an object and a wrong class that some of its pixels get.
    keys = objects[wrong].astype(np.int64) * len(ids) + class_index(block.ids[wrong], ids)
    keys, pair_of_pixel, counts = np.unique(keys, return_inverse=True, return_counts=True)
    owners, others = np.divmod(keys, len(ids))
    sizes = np.bincount(objects[tested])[owners]
    shares = counts / sizes
    confidence = np.bincount(pair_of_pixel, block.confidence[wrong]) / counts
    precision = (confusion.diagonal()[others] + 1) / (confusion.sum(0)[others] - counts + 2)
    weights = shares * confidence * precision * sizes / (sizes + SMALL_OBJECT)

    by_count = np.argsort(-counts, kind="stable")
    largest = by_count[np.unique(owners[by_count], return_index=True)[1]]  # of each object's pairs
    largest = largest[shares[largest] >= MIN_SHARE]
    worst = largest[np.argsort(-weights[largest], kind="stable")[:MAX_SUSPECTS]]

    ranks = np.zeros(objects.max() + 1, np.int32)
    ranks[owners[worst]] = np.arange(len(worst)) + 1
    for pair, box in zip(worst, ndimage.find_objects(ranks[objects]), strict=True):
        rows, cols = objects[box].shape
        other = int(ids[others[pair]])
        disagreeing = np.argwhere((objects[box] == owners[pair]) & (block.ids[box] == other))
        from_middle = np.square(disagreeing - ((rows - 1) / 2, (cols - 1) / 2)).sum(1)
        row, col = disagreeing[from_middle.argmin()].tolist()
        top = square[0].start + box[0].start
        left = square[1].start + box[1].start
        yield Suspect(
            scene=scene,
            label=int(block.labels[box][row, col]),
            other=other,
            pixels=int(sizes[pair]),
            share=float(shares[pair]),
            confidence=float(confidence[pair]),
            place=(top + row, left + col),
            box=(top, left, rows, cols),
            weight=float(weights[pair]),
        )
