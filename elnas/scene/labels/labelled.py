"""Finds the pixels of a scene that are labelled, or were already proposed for labelling."""

from dataclasses import replace

import numpy as np

from elnas.scene.base import Grid
from elnas.scene.labels.reading import read_labels
from elnas.scene.labels.vector.drawings import is_drawing, read_outlines
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.opening import SceneSource
from elnas.scene.options import LabelOptions


def labelled_pixels(first: SceneSource | None, grid: Grid, options: LabelOptions) -> np.ndarray:
    """Return which pixels have a class, or lie in a feature with or without one.

    `first` is the main label file, if there is one. `options.more_labels` count too.
    """
    marked = np.zeros(grid.shape, bool)
    main = options.model_copy(update={"more_labels": None})
    sources = [] if first is None else [(first, main)]
    for source, own in sources + [(path, LabelOptions()) for path in options.more_labels or ()]:
        if is_drawing(source):
            drawing = read_outlines(str(source), own.layer, grid.source)
            drawing = replace(drawing, crs=own.label_crs or drawing.crs)
            marked |= rasterise(drawing, [grid], {}, may_miss=True)[0] > 0
        else:
            marked |= read_labels(source, grid, own).ids >= 0
    return marked
