"""Strips of a map, and how a model's outputs become their ids, scores and counts."""

import threading
from collections.abc import Callable

import numpy as np

from elnas.runtime.backends.base import Outputs
from elnas.runtime.options import Fault, MapOptions
from elnas.scene.base import Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.values.conversion import convert
from elnas.scene.values.recipe import Recipe


class Strip:
    """Whole lines of a map. It starts uninitialised; any number of threads store tiles in it.

    Attributes:
        ids: `[lines, cols]` in the legend's values.
        scores: Those requested of "confidence", "novelty" and "probabilities"; NaN at nodata.
        counts: The number of pixels for each of the legend's values.
        valid: The number of pixels with data in each line.
        novel: How many of those are novel.
        read_spectra: Returns a window of the strip's own rows and columns as the model reads it.
            A strip of nodata may lack it, and a file's scene must still be open.
    """

    left = 0  # the first column, where a mosaic is read in blocks
    fault: Fault | None = None  # why these lines of a stream are nodata
    arrivals: np.ndarray | None = None  # monotonic time at which a stream received each line
    read_spectra: Callable[[slice, slice], np.ndarray]

    def __init__(self, legend: Legend, rows: slice, cols: int, scores: tuple[str, ...]) -> None:
        shape = rows.stop - rows.start, cols
        shapes = {"probabilities": (*shape, len(legend.classes))}
        self.top: int = rows.start
        self.ids = np.empty(shape, legend.dtype)
        self.scores = {name: np.empty(shapes.get(name, shape), np.float32) for name in scores}
        self.counts = np.zeros(len(legend.values), np.int64)
        self.valid = np.zeros(shape[0], np.int64)
        self.novel = np.zeros(shape[0], np.int64)
        self.lock = threading.Lock()
        self._legend = legend

    def store_nodata(self, rows: slice, cols: slice) -> None:
        """Fill a tile with nodata. `rows` are the scene's."""
        tile = slice(rows.start - self.top, rows.stop - self.top), cols
        self.ids[tile] = self._legend.nodata
        for layer in self.scores.values():
            layer[tile] = np.nan
        with self.lock:
            self.counts[-1] += self.ids[tile].size

    def store(self, found: Outputs, rows: slice, cols: slice, options: MapOptions) -> None:
        """Store a tile's ids, scores and counts. `rows` are the scene's."""
        rows = slice(rows.start - self.top, rows.stop - self.top)
        index = found["classes"]
        invalid = found["invalid"]
        values = self._legend.values
        unknown = len(values) - 2
        nodata = len(values) - 1
        novel = ~(found["novelty"] <= options.max_novelty)
        valid = index.shape[1]
        if options.unknown:
            index[novel] = unknown
        if options.min_confidence:
            index[found["confidence"] < options.min_confidence] = unknown
        if invalid.any():
            index[invalid] = nodata
            novel &= ~invalid
            valid -= invalid.sum(1)
            for name in self.scores:
                found[name][invalid] = np.nan
        self.ids[rows, cols] = values.take(index)
        for name, layer in self.scores.items():
            layer[rows, cols] = found[name]
        with self.lock:
            self.counts += np.bincount(index.ravel(), minlength=len(values))
            self.valid[rows] += valid
            self.novel[rows] += novel.sum(1)


def read_spectra(scene: Scene, recipe: Recipe, top: int, rows: slice, cols: slice) -> np.ndarray:
    """Return a window in the model's bands and units. `rows` count from the scene's row `top`."""
    stored = scene.read(slice(top + rows.start, top + rows.stop), recipe.support(cols))
    return converted(recipe, stored, cols)


def converted(recipe: Recipe, stored: np.ndarray, cols: slice) -> np.ndarray:
    """Return the columns `cols` as the model reads them, from those of `recipe.support(cols)`."""
    values = np.empty((len(stored), cols.stop - cols.start, len(recipe.model_means)), np.float32)
    convert(recipe, stored, cols, values)
    return values
