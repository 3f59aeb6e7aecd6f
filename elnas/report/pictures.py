"""The scene, its labels, its split and a map as pictures of bounded size."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from elnas.evaluate.splits import LEGEND, TEST, Split
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.regions import regions
from elnas.scene.schema import ClassInfo
from elnas.scene.values.conversion import missing

LONGEST_SIDE = 900
INFRARED_RED_GREEN = (850, 660, 550)  # nm
VERDICTS = Legend(
    (
        ClassInfo(id=1, name="right", color=(205, 212, 218)),
        ClassInfo(id=2, name="wrong", color=(200, 30, 45)),
    )
)


class ScenePictures(NamedTuple):
    scene: Path | None
    read: ReadOptions
    labels: Labels
    split: Split
    classes: Sequence[ClassInfo]

    @property
    def step(self) -> int:
        return -(-max(self.labels.grid.shape) // LONGEST_SIDE)

    def setting(self) -> dict[str, np.ndarray]:
        every = np.s_[:: self.step, :: self.step]
        scene = {"False colour": false_colour(self.scene, self)} if self.scene else {}
        labels = Legend(tuple(self.classes)).paint(self.labels.ids[every])
        return {**scene, "Labels": labels, "Split": LEGEND.paint(self.split.roles[every])}

    def result(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        every = np.s_[:: self.step, :: self.step]
        pictures = {"Map": Legend(tuple(self.classes)).paint(predicted[every])}
        if (tested := self.split.roles == TEST).any():
            verdicts = tested * (1 + (predicted != self.labels.ids))
            pictures["Test errors"] = VERDICTS.paint(verdicts[every])
        return pictures


def false_colour(source: Path, ground: ScenePictures) -> np.ndarray:
    """Near infrared, red and green, or three spread bands, each stretched from 2 to 98%."""
    step, shape = ground.step, ground.labels.grid.shape
    with open_scene(source, ground.read, grid=shape) as scene:
        meta, picture = scene.meta, np.empty((*-(-np.array(shape) // step), 3), np.float32)
        good = np.setdiff1d(np.arange(meta.bands), list(meta.bad_bands | ground.read.dropped))
        bands = good[(len(good) * np.array([0.26, 0.14, 0.08])).astype(int)]
        if meta.wavelengths is not None:
            nearest = good[np.abs(meta.wavelengths[good, None] - INFRARED_RED_GREEN).argmin(0)]
            bands = nearest if len(set(nearest)) == 3 else bands
        for rows, cols, part in regions(scene, 0, 16):
            top, left = -(-rows.start // step), -(-cols.start // step)
            values = part.read(rows, cols)[
                top * step - rows.start :: step, left * step - cols.start :: step, bands
            ]
            values = np.where(missing(values, meta, ground.read), np.nan, values)
            picture[top : top + len(values), left : left + values.shape[1]] = values
    valid = np.asarray(np.isfinite(picture).all(2, keepdims=True))
    low, high = np.percentile(picture[valid[:, :, 0]], [2, 98], axis=0) if valid.any() else (0, 1)
    stretched = np.nan_to_num((picture - low) / np.maximum(high - low, 1e-30)).clip(0, 1)
    return (255 * np.concatenate([stretched, valid], axis=2)).astype(np.uint8)


def panels(pictures: Mapping[str, np.ndarray]) -> Figure:
    """Side by side, or one below the other where the scene is very wide."""
    rows, cols = next(iter(pictures.values())).shape[:2]
    count, stacked = len(pictures), cols > 2.5 * rows
    size = (
        (11, count * (0.4 + 11 * rows / cols))
        if stacked
        else (2.3 * count, 0.35 + min(2.25 * rows / cols, 8))
    )
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(*((count, 1) if stacked else (1, count)), squeeze=False)
    for axes, (title, picture) in zip(grid.flat, pictures.items(), strict=True):
        axes.imshow(picture, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=11)
        axes.spines[:].set_color("#b8bec4")
    return figure
