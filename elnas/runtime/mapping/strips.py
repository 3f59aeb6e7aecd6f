"""Whole lines of a map, and how a model's outputs become their ids, scores and counts."""

import threading
from dataclasses import dataclass, field

import numpy as np

from elnas.runtime.backends.base import Outputs
from elnas.runtime.options import Fault, MapOptions
from elnas.scene.labels.legend import Legend


@dataclass
class Strip:
    """Whole lines of a map. The scores are there on request, with NaN at nodata."""

    top: int
    ids: np.ndarray  # [lines, cols] in the legend's values
    scores: dict[str, np.ndarray]  # "confidence", "novelty" and "probabilities"
    counts: np.ndarray  # pixels for each of the legend's values
    valid: np.ndarray  # pixels with data, in each line
    novel: np.ndarray  # of those, the novel ones
    fault: Fault | None = None  # why these lines of a stream are nodata
    arrival: float = 0.0  # of a stream's first line here, on the monotonic clock
    lock: threading.Lock = field(default_factory=threading.Lock)


class StripPainter:
    """Makes strips and writes tiles into them, from any number of threads.

    Args:
        legend: The values of the map.
        options: Which pixels become "unknown".
    """

    def __init__(self, legend: Legend, options: MapOptions) -> None:
        self._legend = legend
        self._options = options

    def new_strip(self, rows: slice, cols: int, scores: tuple[str, ...]) -> Strip:
        """Return these lines of a map, with no pixel written yet."""
        lines = rows.stop - rows.start
        depths = {"probabilities": [len(self._legend.classes)]}
        return Strip(
            rows.start,
            np.empty((lines, cols), self._legend.dtype),
            {name: np.empty((lines, cols, *depths.get(name, ())), np.float32) for name in scores},
            np.zeros(len(self._legend.values), np.int64),
            np.zeros(lines, np.int64),
            np.zeros(lines, np.int64),
        )

    def blank_strip(self, lines: int, cols: int, scores: tuple[str, ...]) -> Strip:
        """Return lines of nodata."""
        strip = self.new_strip(slice(0, lines), cols, scores)
        self.store_nodata(strip, slice(0, lines), slice(0, cols))
        return strip

    def store_nodata(self, strip: Strip, rows: slice, cols: slice) -> None:
        """Write a tile of nodata into its strip."""
        tile = slice(rows.start - strip.top, rows.stop - strip.top), cols
        strip.ids[tile] = self._legend.nodata
        for layer in strip.scores.values():
            layer[tile] = np.nan
        with strip.lock:
            strip.counts[-1] += strip.ids[tile].size

    def store(self, found: Outputs, strip: Strip, rows: slice, cols: slice) -> None:
        """Write a tile's ids, scores and counts into its strip. `rows` are the scene's."""
        rows = slice(rows.start - strip.top, rows.stop - strip.top)
        index = found["classes"]
        invalid = found["invalid"]
        values = self._legend.values
        unknown = len(values) - 2
        nodata = len(values) - 1
        novel = ~(found["novelty"] <= self._options.max_novelty)
        valid = index.shape[1]
        if self._options.unknown:
            index[novel] = unknown
        if self._options.min_confidence:
            index[found["confidence"] < self._options.min_confidence] = unknown
        if invalid.any():
            index[invalid] = nodata
            novel &= ~invalid
            valid -= invalid.sum(1)
            for name in strip.scores:
                found[name][invalid] = np.nan
        strip.ids[rows, cols] = values.take(index)
        for name, layer in strip.scores.items():
            layer[rows, cols] = found[name]
        with strip.lock:
            strip.counts += np.bincount(index.ravel(), minlength=len(values))
            strip.valid[rows] += valid
            strip.novel[rows] += novel.sum(1)
