"""Rows of the reports' tables that combine a score with other data."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.evaluate.scores.score import ClassScore, Score
from elnas.evaluate.scores.suspects import Suspect
from elnas.report.map_data import coordinate_decimals
from elnas.runtime.mapping.summary import Summary
from elnas.scene.base import Grid
from elnas.scene.schema import ClassInfo

FEW_CLASSES = 6
COMPARED_CLASSES = 4


class ClassRow(NamedTuple):
    """A class, how much of the maps it covers, and its score."""

    info: ClassInfo
    map_share: float
    score: ClassScore | None  # None without test pixels
    confused_with: ClassInfo | None  # the most frequent wrong prediction for this class
    confused_share: float  # of its test pixels


class ConfusedPair(NamedTuple):
    """Two classes, by their index in the confusion matrix, and the errors between them."""

    first: int
    second: int
    forward: int  # pixels of the first that are mapped as the second
    backward: int
    share: float  # of the two classes' test pixels


class SuspectRow(NamedTuple):
    """A possibly mislabelled object, and its location."""

    suspect: Suspect
    shown_scene: int | None  # its scene's position among those on the report's map
    coordinates: tuple[str, str] | None  # x and y in the scene's CRS


def class_rows(
    classes: Sequence[ClassInfo], summaries: Sequence[Summary], score: Score | None
) -> list[ClassRow]:
    """Return a row for each class, with its share of all the maps that `summaries` describe."""
    mapped: Counter[int] = Counter()
    for summary in summaries:
        mapped.update({cover.id: cover.pixels for cover in summary.classes})
    total = max(mapped.total(), 1)
    rows = []
    for index, item in enumerate(classes):
        row = ClassRow(item, mapped[item.id] / total, None, None, 0.0)
        if score and score.per_class[index].pixels:
            own = score.per_class[index]
            mistakes = np.array(score.confusion[index][:-1])
            mistakes[index] = 0
            row = row._replace(
                score=own,
                confused_with=classes[int(mistakes.argmax())] if mistakes.any() else None,
                confused_share=mistakes.max() / own.pixels,
            )
        rows.append(row)
    return rows


def most_confused(rows: Sequence[ClassRow]) -> list[int]:
    """Return the ids of a few classes to compare: all, or else the most confused ones."""
    ids = []
    for row in sorted(rows, key=lambda row: (-row.confused_share, -row.map_share)):
        ids.append(row.info.id)
        if row.confused_with:
            ids.append(row.confused_with.id)
    return list(dict.fromkeys(ids))[: len(rows) if len(rows) <= FEW_CLASSES else COMPARED_CLASSES]


def most_confused_pair(confusion: Sequence[Sequence[int]]) -> ConfusedPair | None:
    """Return the two classes that lose the largest share of their pixels to each other, if any."""
    counts = np.array(confusion)
    sizes = counts.sum(1)
    errors = counts[:, : len(counts)] * ~np.eye(len(counts), dtype=bool)
    shares = (errors + errors.T) / np.maximum(sizes[:, None] + sizes, 1)
    if not shares.any():
        return None
    first, second = divmod(int(np.where(errors >= errors.T, shares, 0).argmax()), len(counts))
    forward, backward = int(errors[first, second]), int(errors[second, first])
    return ConfusedPair(first, second, forward, backward, float(shares[first, second]))


def suspect_row(suspect: Suspect, grid: Grid, shown: Sequence[int]) -> SuspectRow:
    """Return a suspect's row, given its scene's grid and the scenes on the report's map."""
    coordinates = None
    if grid.transform is not None:
        row, col = suspect.place
        x, y = grid.transform * (col + 0.5, row + 0.5)
        decimals = coordinate_decimals(grid)
        coordinates = f"{x:.{decimals}f}", f"{y:.{decimals}f}"
    position = shown.index(suspect.scene) if suspect.scene in shown else None
    return SuspectRow(suspect, position, coordinates)
