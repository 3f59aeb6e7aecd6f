"""Finds the pixels of a scene that are labelled, or were already proposed for labelling."""

from dataclasses import replace

import numpy as np

from elnas.scene.base import Grid
from elnas.scene.labels.reading import read_labels
from elnas.scene.labels.vector.drawings import Drawing, is_drawing, read_outlines
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.opening import SceneSource
from elnas.scene.options import LabelOptions


def labelled_pixels(first: SceneSource | None, grid: Grid, options: LabelOptions) -> np.ndarray:
    """Return which pixels have a class, or lie in a feature with or without one.

    `first` is the main label file, if there is one. `options.more_labels` count too.
    """
    marked = np.zeros(grid.shape, bool)
    if is_drawing(first):
        drawing = read_outlines(str(first), options.layer)
        marked |= _covered(replace(drawing, crs=options.label_crs or drawing.crs), grid)
    elif first is not None:
        alone = options.model_copy(update={"more_labels": None})
        marked |= read_labels(first, grid, alone).ids >= 0
    for path in options.more_labels or ():
        if is_drawing(path):
            marked |= _covered(read_outlines(path), grid)
        else:
            marked |= read_labels(path, grid).ids >= 0
    return marked


def _covered(drawing: Drawing, grid: Grid) -> np.ndarray:
    return rasterise(drawing, [grid], {}, may_miss=True)[0] > 0
