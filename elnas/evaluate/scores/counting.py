"""Counts a map's right and wrong test pixels a strip at a time, in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from elnas.evaluate.geometry import near_value
from elnas.evaluate.scores.intervals import ObjectGroups, group_count, object_intervals
from elnas.evaluate.scores.metrics import Headline, Reliability, matrix_scores
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.scene.labels.raster.stripwise import class_index, strips


class Rows(Protocol):
    """A 2-D array, or a raster that is read by slices of rows."""

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


class ScoredPixels(NamedTuple):
    """The test pixels of one strip, with a `truth` and a group for each, in reading order."""

    rows: slice
    mask: np.ndarray  # over the strip
    truth: np.ndarray  # class indices
    groups: np.ndarray  # of independent objects

    def pick(self, raster: Rows) -> np.ndarray:
        """Return a raster's values at these pixels."""
        return raster[self.rows][self.mask]

    def overlapping(self, splits: Sequence[Split], radius: int) -> np.ndarray:
        """Return which pixels' windows overlap a training window of their own fold."""
        found = np.zeros(self.mask.shape, bool)
        for split in splits:
            close = near_value(split.roles, TRAIN, 2 * radius, self.rows)
            found |= close & (split.roles[self.rows] == TEST)
        return found[self.mask]


def scored_pixels(
    ids: np.ndarray,
    splits: Sequence[Split],
    classes: np.ndarray,
    objects: ObjectGroups,
    apart_at: int | None = None,
) -> Iterator[ScoredPixels]:
    """Yield the test pixels of one scene, strip by strip.

    Args:
        ids: The labels.
        splits: The scene's split in each fold. Without any, every labelled pixel is tested.
        classes: The class ids, sorted.
        objects: Counts the objects, over all scenes.
        apart_at: Leave out the pixels whose windows of this radius overlap a training window.
    """
    for rows in strips(ids.shape):
        mask = np.full(ids[rows].shape, not splits)
        for split in splits:
            tested = split.roles[rows] == TEST
            if apart_at is not None:
                tested &= ~near_value(split.roles, TRAIN, 2 * apart_at, rows)
            mask |= tested
        index = class_index(ids[rows], classes)
        mask &= index < len(classes)
        if mask.any():
            yield ScoredPixels(rows, mask, index[mask], objects.assign(index, mask))


class ConfusionCounts:
    """One map's test pixels, by true class, group of objects and predicted class.

    Attributes:
        counts: Of all test pixels.
        overlapping: Of those whose windows overlap a training window.
        reliability: Of the map's confidence.
    """

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, group_count(classes), classes + 1), int)
        self.overlapping = np.zeros_like(self.counts)
        self.reliability = Reliability()

    def add(
        self,
        pixels: ScoredPixels,
        predicted: np.ndarray,
        is_overlapping: np.ndarray,
        confidence: Rows | None = None,
    ) -> None:
        """Count a strip's pixels, given their predicted class indices."""
        cells = np.ravel_multi_index((pixels.truth, pixels.groups, predicted), self.counts.shape)
        for table, own in ((self.counts, cells), (self.overlapping, cells[is_overlapping])):
            table += np.bincount(own, minlength=table.size).reshape(table.shape)
        if confidence is not None:
            self.reliability.add(pixels.pick(confidence), predicted == pixels.truth)


def headline(counts: np.ndarray) -> Headline:
    """Return the four scores of `ConfusionCounts.counts`, with their intervals."""
    measured = matrix_scores(counts.sum(1))
    return Headline(**measured, pixels=counts.sum(), intervals=object_intervals(counts))
