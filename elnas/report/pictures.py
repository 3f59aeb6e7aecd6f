"""The scene, its labels, its split or folds and a map as pictures of bounded size."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from elnas.evaluate.splits import LEGEND, TEST, Split
from elnas.scene.base import Metadata
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.regions import regions
from elnas.scene.schema import ClassInfo
from elnas.scene.values.conversion import missing

LONGEST_SIDE = 900
INFRARED_RED_GREEN = (850, 660, 550)  # nm
BAND_POSITIONS = (0.26, 0.14, 0.08)  # where those usually lie among the bands
RIGHT = ClassInfo(id=1, name="right", color=(205, 212, 218))
WRONG = ClassInfo(id=2, name="wrong", color=(200, 30, 45))
VERDICTS = Legend((RIGHT, WRONG))


class FoldMap(NamedTuple):
    """The fold that tests each pixel of a scene."""

    legend: Legend
    numbers: np.ndarray  # from 1; 0 where there is no label
    tested: np.ndarray  # whether any fold does


class ScenePictures(NamedTuple):
    """Draws RGBA pictures of one labelled scene. With `folds`, they replace the split."""

    scene: SceneSource | None
    read: ReadOptions
    labels: Labels
    split: Split
    classes: Sequence[ClassInfo]
    folds: FoldMap | None = None

    @property
    def step(self) -> int:
        """Every how many rows and columns a pixel is shown."""
        return math.ceil(max(self.labels.grid.shape) / LONGEST_SIDE)

    @property
    def roles_title(self) -> str:
        return "Folds" if self.folds else "Split"

    @property
    def roles_legend(self) -> Legend:
        return self.folds.legend if self.folds else LEGEND

    def setting(self) -> dict[str, np.ndarray]:
        """Return pictures of the scene, the labels, and the split or the folds, by title."""
        pictures = {}
        if self.scene is not None:
            shape = self.labels.grid.shape
            pictures["False colour"] = false_colour(self.scene, self.read, shape, self.step)
        pictures["Labels"] = self._paint_classes(self.labels.ids)
        roles = self.folds.numbers if self.folds else self.split.roles
        pictures[self.roles_title] = self.roles_legend.paint(self._thinned(roles))
        return pictures

    def result(
        self, mapped: np.ndarray, held_out: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Return pictures of a map and of its errors on the test pixels, by title.

        Under cross-validation the errors are those of `held_out`, the classes that the folds gave.
        """
        pictures = {"Map": self._paint_classes(mapped)}
        if self.folds:
            tested = self._thinned(self.folds.tested)
        else:
            tested = self._thinned(self.split.roles) == TEST
        if tested.any():
            scored = mapped if held_out is None else held_out
            is_right = self._thinned(scored) == self._thinned(self.labels.ids)
            verdicts = np.where(is_right, RIGHT.id, WRONG.id)
            pictures["Test errors"] = VERDICTS.paint(np.where(tested, verdicts, 0))
        return pictures

    def _thinned(self, values: np.ndarray) -> np.ndarray:
        """Return the pixels that are shown, of an array that may have been thinned already."""
        if values.shape != self.labels.grid.shape:
            return values
        return values[:: self.step, :: self.step]

    def _paint_classes(self, ids: np.ndarray) -> np.ndarray:
        return Legend(tuple(self.classes)).paint(self._thinned(ids))


def false_colour(
    source: SceneSource, read: ReadOptions, shape: tuple[int, int], step: int
) -> np.ndarray:
    """Return every `step`th pixel of three bands as RGBA, each band stretched from 2 to 98%."""
    picture = np.empty((math.ceil(shape[0] / step), math.ceil(shape[1] / step), 3), np.float32)
    with open_scene(source, read, grid=shape) as scene:
        bands = _false_colour_bands(scene.meta, read)
        for rows, cols, part in regions(scene, 0, 16):
            top = math.ceil(rows.start / step)
            left = math.ceil(cols.start / step)
            values = part.read(rows, cols)[
                top * step - rows.start :: step, left * step - cols.start :: step, bands
            ]
            values = np.where(missing(values, scene.meta, read), np.nan, values)
            picture[top : top + len(values), left : left + values.shape[1]] = values
    valid = np.asarray(np.isfinite(picture).all(2, keepdims=True))
    low, high = np.percentile(picture[valid[:, :, 0]], [2, 98], axis=0) if valid.any() else (0, 1)
    stretched = np.nan_to_num((picture - low) / np.maximum(high - low, 1e-30)).clip(0, 1)
    return (255 * np.concatenate([stretched, valid], axis=2)).astype(np.uint8)


def panels(pictures: Mapping[str, np.ndarray]) -> Figure:
    """Return the titled pictures side by side, or one below the other if the scene is very wide."""
    rows, cols = next(iter(pictures.values())).shape[:2]
    count = len(pictures)
    if cols > 2.5 * rows:
        layout = (count, 1)
        inches = (11.0, count * (0.4 + 11 * rows / cols))
    else:
        layout = (1, count)
        inches = (2.3 * count, 0.35 + min(2.25 * rows / cols, 8))
    figure = Figure(figsize=inches, layout="constrained")
    grid = figure.subplots(*layout, squeeze=False)
    for axes, (title, picture) in zip(grid.flat, pictures.items(), strict=True):
        axes.imshow(picture, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=11)
        axes.spines[:].set_color("#b8bec4")
    return figure


def _false_colour_bands(meta: Metadata, read: ReadOptions) -> np.ndarray:
    """Return the near-infrared, red and green bands, or without wavelengths three likely ones."""
    good = np.setdiff1d(np.arange(meta.bands), list(meta.bad_bands | read.dropped_in(meta)))
    if meta.wavelengths is not None:
        nearest = good[np.abs(meta.wavelengths[good, None] - INFRARED_RED_GREEN).argmin(0)]
        if len(set(nearest)) == 3:
            return nearest
    return good[(len(good) * np.array(BAND_POSITIONS)).astype(int)]
