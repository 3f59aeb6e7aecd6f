"""Any tool's class map and its confidence, opened for scoring and read a strip at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError, Option
from elnas.evaluate.splits import TEST, Split
from elnas.progress import log
from elnas.records import Frozen
from elnas.scene.base import Scene
from elnas.scene.formats.envi.reader import NAMES_KEY
from elnas.scene.labels.legend import UNKNOWN_KEY
from elnas.scene.labels.names import BACKGROUND, match_ids, real_names
from elnas.scene.labels.raster.id_raster import IdRaster
from elnas.scene.labels.raster.stripwise import count_ids, strips, translate
from elnas.scene.labels.reading import Labels

SHIFT_GAIN = 0.2  # of the test pixels must become right to warn of shifted ids
SHIFT_SAMPLE = 20_000  # test pixels of each strip


class MapReading(Frozen):
    """Options for a map from another tool, which has no elnas tags."""

    model_config = ConfigDict(title="Other tools' maps")

    radius: int | None = Field(
        None, ge=0, description="The model's radius in pixels, if its map does not record one."
    )
    id_offset: int = Field(0, ge=-(2**30), le=2**30, description="Add this to the map's ids.")
    ranked_ids: bool = Field(
        False, description="The map counts the labels' classes in order, from 0 after the offset."
    )


def class_names(raster: Scene) -> dict[int, str]:
    """Return the names of a map's classes by id, without its value for "unknown"."""
    unknown = raster.meta.tags.get(UNKNOWN_KEY)
    return {key: name for key, name in raster.meta.names.items() if str(key) != unknown}


class ClassMap:
    """A map in the ids of the labels that score it. `class_map[rows]` reads a strip.

    Classes are matched by name where both have names, and else by id. `classes` are the labels' ids
    over all maps of a batch, of which one map's labels may hold only some.

    Attributes:
        path: The map's file.
        tags: The map's metadata about its model.
        names: Its class names, under the labels' ids.
    """

    def __init__(
        self, raster: Scene, labels: Labels, reading: MapReading, classes: np.ndarray | None = None
    ) -> None:
        self.path = raster.path
        self.tags = raster.meta.tags
        self._labels = labels
        self._classes = np.array(list(count_ids(labels.ids)), int) if classes is None else classes
        is_ours = NAMES_KEY in self.tags
        self._raster = IdRaster(raster, labels.grid, keep_zero=not is_ours)
        self._reading = MapReading() if is_ours else reading
        is_renumbered = self._reading.id_offset or self._reading.ranked_ids
        names = {} if is_renumbered else class_names(raster)
        self._changes = self._match(names)
        self.names = {self._changes[key]: name for key, name in names.items()}
        self._may_be_shifted = not (is_ours or (real_names(names) and real_names(labels.names)))
        if labels.by_alphabet and not real_names(names):
            self._check_alphabet()

    def __getitem__(self, rows: slice) -> np.ndarray:
        ids = _renumbered(self._raster[rows], self._classes, self._reading)
        moved = {old: new for old, new in self._changes.items() if old != new}
        return translate(ids, moved) if moved else ids

    def thinned(self, step: int) -> np.ndarray:
        """Return every `step`th row and column, for a picture."""
        parts = [
            self[rows][-rows.start % step :: step, ::step].copy()
            for rows in strips(self._labels.grid.shape)
        ]
        return np.concatenate(parts)

    def point_out_shift(self, split: Split) -> None:
        """Warn if many more test pixels would be right under other numbering."""
        if not self._may_be_shifted:
            return
        readings = {
            "": self._reading,
            "--id-offset 1": MapReading(id_offset=1),
            "--id-offset -1": MapReading(id_offset=-1),
            "--ranked-ids": MapReading(ranked_ids=True),
            "--ranked-ids --id-offset -1": MapReading(id_offset=-1, ranked_ids=True),
        }
        right: Counter[str] = Counter()
        total = 0
        for rows in strips(split.roles.shape):
            tested = split.roles[rows] == TEST
            step = int(np.count_nonzero(tested)) // SHIFT_SAMPLE + 1
            truth = self._labels.ids[rows][tested][::step]
            predicted = self._raster[rows][tested][::step]
            total += step * len(truth)
            for option, reading in readings.items():
                right[option] += step * np.sum(
                    _renumbered(predicted, self._classes, reading) == truth
                )
        best, most_right = right.most_common(1)[0]
        if most_right > right[""] + SHIFT_GAIN * total:
            log.warning(
                f"The ids of {self.path} look shifted: with {best}, {most_right / total:.0%} of "
                "the test pixels would be right."
            )

    def _match(self, names: Mapping[int, str]) -> dict[int, int]:
        present = self._classes.tolist()
        labelled = {key: name for key, name in self._labels.names.items() if key in present}
        changes = match_ids({*names, *present}, names, labelled, (self.path, "the labels"))
        mapped = set(real_names(names).values()) - {BACKGROUND}
        named = {key: name for key, name in real_names(labelled).items() if name != BACKGROUND}
        reached = {changes[key] for key in names}
        lacking = [labelled[key] for key in named if key not in reached]
        if mapped and lacking:
            text = (
                f"{self.path} has no class called {', '.join(map(repr, lacking))}. It has "
                f"{', '.join(map(repr, names.values()))}."
            )
            if len(lacking) == len(present):
                raise ElnasError(f"{text} Give the labels' classes the map's names.")
            log.warning(f"{text} Those labels count as errors.")
        return changes

    def _check_alphabet(self) -> None:
        """Refuse to guess which of a nameless map's classes a drawing leaves out."""
        for rows in strips(self._labels.grid.shape):
            if others := set(count_ids(self[rows])) - {0, *self._classes.tolist()}:
                raise ElnasError(
                    f"The labels have names and no ids, and {self.path} has ids and no names. "
                    f"Numbering the names by alphabet leaves its id {min(others)} unmatched. Say "
                    "which id each name has with ",
                    Option("class_names"),
                    ".",
                )


class ConfidenceMap:
    """A raster of values from 0 to 1. `confidence[rows]` reads a strip, with NaN for nodata."""

    def __init__(self, raster: Scene, shape: tuple[int, int]) -> None:
        self._raster = raster
        self._message = f"{raster.path} should hold values from 0 to 1 on a {shape} grid."
        if raster.grid.shape != shape:
            raise ElnasError(self._message)

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self._raster.read(rows)[:, :, 0].astype(np.float32)
        values[values == self._raster.meta.nodata] = np.nan
        if (values < 0).any() or (values > 1.001).any():
            raise ElnasError(self._message)
        return values


def check_same_classes(maps: Sequence[ClassMap], labels: Labels) -> None:
    """Refuse maps that disagree on what an id means, unless the labels name that id."""
    for first, second in combinations(maps, 2):
        own = real_names(first.names)
        theirs = real_names(second.names)
        for key in sorted(own.keys() & theirs.keys() - real_names(labels.names).keys()):
            if own[key] != theirs[key] and (labels.ids == key).any():
                raise ElnasError(
                    f"Id {key} is '{first.names[key]}' in {first.path} and '{second.names[key]}' "
                    f"in {second.path}. Name the labels' classes with ",
                    Option("class_names"),
                    ".",
                )


def _renumbered(ids: np.ndarray, classes: np.ndarray, reading: MapReading) -> np.ndarray:
    if reading.id_offset:
        ids = np.where(ids < 0, -1, ids + reading.id_offset)
    if reading.ranked_ids:
        ids = np.where((ids >= 0) & (ids < len(classes)), classes[ids % len(classes)], -1)
    return ids
