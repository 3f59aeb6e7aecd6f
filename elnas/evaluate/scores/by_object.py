"""Object-level scores for sorting: which pieces are found, confused or missed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.evaluate.scores.counting import Rows
from elnas.evaluate.splits import TEST, Split
from elnas.records import Frozen
from elnas.runtime.objects.options import JoinOptions
from elnas.runtime.objects.runs import components, run_starts, touching
from elnas.scene.labels.raster.stripwise import class_index, strips
from elnas.scene.schema import ClassInfo

EMPTY = -1  # in place of a class's index: background, no label, or no test pixel
OUTCOMES = ("found", "confused", "missed", "false")
MIN_COVER = 0.5  # of a piece, below which it is missed


class ObjectCounts(Frozen):
    """Each labelled piece is found, confused or missed. A false object lies on no piece."""

    pieces: int
    found: int
    confused: int
    missed: int
    false: int


class ClassObjectCounts(ObjectCounts):
    """The pieces of one class, and the false objects mapped as that class."""

    id: int
    name: str


class ObjectScore(ObjectCounts):
    """The counts of all classes together, and of each."""

    per_class: tuple[ClassObjectCounts, ...]


class _Runs(NamedTuple):
    """The runs in which the labels or the map have foreground, and neither changes."""

    starts: np.ndarray
    lengths: np.ndarray
    truth: np.ndarray
    mapped: np.ndarray
    is_tested: np.ndarray


def score_objects(
    labels: Sequence[np.ndarray],
    predicted: Sequence[Rows],
    classes: Sequence[ClassInfo],
    folds: Sequence[Sequence[Split]],
    background: int,
    options: JoinOptions,
) -> ObjectScore:
    """Return the counts over all scenes. The arguments are those of `score_arrays`.

    A piece is a patch of one class in the labels. An object is a patch of foreground among the
    map's test pixels, and has the class of most of them.
    """
    ids = np.array([item.id for item in classes])
    table = np.zeros((len(OUTCOMES), len(ids) + 1), int)
    for scene, truth in enumerate(labels):
        runs = _runs(truth, predicted[scene], [fold[scene] for fold in folds], ids, background)
        for row, kinds in zip(table, _outcomes(runs, truth.shape[1], options), strict=True):
            row += np.bincount(kinds, minlength=len(row))
    per_class = tuple(
        ClassObjectCounts(id=item.id, name=item.name, **_counts(table[:, index]))
        for index, item in enumerate(classes)
        if item.id != background
    )
    return ObjectScore(**_counts(table.sum(1)), per_class=per_class)


def _counts(outcomes: np.ndarray) -> dict[str, int]:
    counts = dict(zip(OUTCOMES, outcomes.tolist(), strict=True))
    return {"pieces": counts["found"] + counts["confused"] + counts["missed"], **counts}


def _runs(
    labels: np.ndarray, predicted: Rows, splits: Sequence[Split], ids: np.ndarray, background: int
) -> _Runs:
    cols = labels.shape[1]
    parts = []
    for rows in strips(labels.shape):
        truth = class_index(labels[rows], ids)
        is_labelled = truth < len(ids)
        is_tested = np.full(truth.shape, not splits)
        for split in splits:
            is_tested |= split.roles[rows] == TEST
        is_tested &= is_labelled
        truth[~is_labelled | (labels[rows] == background)] = EMPTY
        values = predicted[rows]
        mapped = class_index(values, ids)
        is_blank = (values <= 0) & (mapped == len(ids))
        mapped[~is_tested | is_blank | (values == background)] = EMPTY
        starts, lengths = run_starts(truth, mapped, is_tested)
        layers = [layer.ravel()[starts] for layer in (truth, mapped, is_tested)]
        kept = (layers[0] != EMPTY) | (layers[1] != EMPTY)
        starts += starts // cols + rows.start * (cols + 1)
        parts.append([column[kept] for column in (starts, lengths, *layers)])
    return _Runs(*map(np.concatenate, zip(*parts, strict=True)))


def _outcomes(runs: _Runs, cols: int, options: JoinOptions) -> list[np.ndarray]:
    """Return the class index of each found, confused and missed piece, and of each false object."""
    first, second = touching(runs.starts, runs.starts + runs.lengths, cols, options.connectivity)

    def groups(is_joined: np.ndarray) -> tuple[int, np.ndarray]:
        return components(len(runs.starts), (first[is_joined], second[is_joined]))

    is_mapped = runs.mapped != EMPTY
    count, objects = groups(is_mapped[first] & is_mapped[second])
    sizes = np.bincount(objects, runs.lengths * is_mapped, count)
    object_classes = _majority(count, objects, runs.mapped, runs.lengths)
    object_classes[sizes < options.min_pixels] = EMPTY
    is_true = runs.truth != EMPTY
    is_false = (np.bincount(objects, is_true, count) == 0) & (object_classes != EMPTY)

    count, pieces = groups(is_true[first] & (runs.truth[first] == runs.truth[second]))
    given = object_classes[objects]
    tested = np.bincount(pieces, runs.lengths * (runs.is_tested & is_true), count)
    covered = np.bincount(pieces, runs.lengths * (given != EMPTY), count)
    truth = _majority(count, pieces, runs.truth, runs.lengths)
    is_right = _majority(count, pieces, given, runs.lengths) == truth
    is_missed = covered < MIN_COVER * tested
    is_hit = ~is_missed & (tested > 0)
    return [
        truth[is_hit & is_right],
        truth[is_hit & ~is_right],
        truth[is_missed],
        object_classes[is_false],
    ]


def _majority(count: int, groups: np.ndarray, kinds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted majority of each group, or `EMPTY`. Ties go to the lowest kind."""
    votes = kinds != EMPTY
    width = int(kinds.max(initial=0)) + 1
    cells, places = np.unique(groups[votes] * width + kinds[votes], return_inverse=True)
    ranked = cells[np.argsort(-np.bincount(places, weights[votes]), kind="stable")]
    voted, firsts = np.unique(ranked // width, return_index=True)
    winners = np.full(count, EMPTY)
    winners[voted] = ranked[firsts] % width
    return winners
