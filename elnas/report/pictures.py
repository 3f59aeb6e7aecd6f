"""The static images of a comparison: the scene, its labels, its split and each map."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from elnas.evaluate.splits import LEGEND, TEST, Split
from elnas.report.false_colour import false_colour
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.schema import ClassInfo
from elnas.scene.subsampling import whole

MAX_SIDE = 900
RIGHT = ClassInfo(id=1, name="right", color=(160, 203, 232))
WRONG = ClassInfo(id=2, name="wrong", color=(200, 30, 45))
VERDICTS = Legend((RIGHT, WRONG))


class ScenePictures(NamedTuple):
    """Draws RGBA pictures of one labelled scene."""

    scene: SceneSource | None
    read: ReadOptions
    labels: Labels
    split: Split
    classes: Sequence[ClassInfo]

    @property
    def step(self) -> int:
        """The row and column step for subsampling."""
        return math.ceil(max(self.labels.grid.shape) / MAX_SIDE)

    def setting(self) -> dict[str, np.ndarray]:
        """Return pictures of the scene, the labels and the split, by title."""
        pictures = {}
        if self.scene is not None:
            shape = self.labels.grid.shape
            with open_scene(self.scene, self.read, grid=shape) as scene:
                cutout = whole(shape, (self.step, self.step))
                pictures["False colour"] = false_colour(scene, self.read, [cutout])[0]
        pictures["Labels"] = self._paint_classes(self._subsample(self.labels.ids))
        pictures["Split"] = LEGEND.paint(self._subsample(self.split.roles))
        return pictures

    def result(self, mapped: np.ndarray) -> dict[str, np.ndarray]:
        """Return pictures of a map that is subsampled by `step`, and of its errors, by title."""
        pictures = {"Map": self._paint_classes(mapped)}
        tested = self._subsample(self.split.roles) == TEST
        if tested.any():
            verdicts = np.where(mapped == self._subsample(self.labels.ids), RIGHT.id, WRONG.id)
            pictures["Test errors"] = VERDICTS.paint(np.where(tested, verdicts, 0))
        return pictures

    def _subsample(self, values: np.ndarray) -> np.ndarray:
        return values[:: self.step, :: self.step]

    def _paint_classes(self, ids: np.ndarray) -> np.ndarray:
        return Legend(tuple(self.classes)).paint(ids)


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
