"""Joins a map's pixels into objects strip by strip, and emits each as soon as it is complete."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from elnas.runtime.backends.base import spans
from elnas.runtime.mapping.counts import positions, widened
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.options import JoinOptions
from elnas.runtime.objects.runs import components, run_starts, touching
from elnas.scene.labels.legend import Legend

MAX_COUNTS = 1 << 23  # cells of `counts` in one step, if every pixel were an object
MAX_VALUES = 1 << 21  # of the spectra that are read at once
NO_RUNS = np.empty((4, 0), np.int64)

# The columns of `Objects.sums`. Only a stream's lines have an arrival time.
ROW, COL, CONFIDENCE, ARRIVAL, FIRST_BAND = range(5)


@dataclass(frozen=True)
class Objects:
    """The statistics of some objects, with one array row for each."""

    counts: np.ndarray  # pixels of each of the legend's values
    sums: np.ndarray  # over the pixels, in the columns above
    boxes: np.ndarray  # first row, first column, and the row and the column after the last
    runs: np.ndarray  # on request, `[4, runs]`: object, row, first column, column after the last

    @classmethod
    def empty(cls, count: int, legend: Legend, bands: int = 0) -> "Objects":
        """Return objects with no pixels yet, and with room for spectra of this many bands."""
        boxes = np.empty((count, 4), np.int64)
        boxes[:, :2] = np.iinfo(np.int64).max
        boxes[:, 2:] = 0
        counts = np.zeros((count, len(legend.values)), np.int64)
        return cls(counts, np.zeros((count, FIRST_BAND + bands)), boxes, NO_RUNS)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def bands(self) -> int:
        """The length of the spectra; 0 unless they were asked for."""
        return self.sums.shape[1] - FIRST_BAND

    def take(self, chosen: np.ndarray) -> "Objects":
        """Return the objects at these indices."""
        runs = self.runs
        if runs.size:
            places = np.full(len(self), -1)
            places[chosen] = np.arange(len(chosen))
            runs = runs[:, places[runs[0]] >= 0]
            runs[0] = places[runs[0]]
        return Objects(self.counts[chosen], self.sums[chosen], self.boxes[chosen], runs)

    def view(self, index: int) -> "Objects":
        """Return one object, as a view of these arrays."""
        own = slice(index, index + 1)
        return Objects(self.counts[own], self.sums[own], self.boxes[own], NO_RUNS)

    def add_runs(
        self,
        owners: np.ndarray,
        kinds: np.ndarray,
        places: tuple[np.ndarray, np.ndarray, np.ndarray],
        confidences: np.ndarray,
        strip: Strip,
    ) -> None:
        """Add runs of a strip's pixels to their objects.

        Args:
            owners: Each run's object.
            kinds: The position of its value in the legend.
            places: Its row, its first column and the column after its last.
            confidences: The sum over its pixels.
        """
        rows, lefts, rights = places
        lengths = rights - lefts
        np.add.at(self.counts.ravel(), owners * self.counts.shape[1] + kinds, lengths)
        sums = {
            ROW: rows * lengths,
            COL: (lefts + rights - 1) * lengths / 2,
            CONFIDENCE: confidences,
        }
        if strip.arrivals is not None:
            sums[ARRIVAL] = strip.arrivals[rows - strip.top] * lengths
        for column, weights in sums.items():
            self.sums[:, column] += np.bincount(owners, weights, len(self))
        self._widen(owners, rows, lefts, rows + 1, rights)
        if self.bands and len(owners):
            across = np.arange(lengths.sum()) + (rights - lengths.cumsum()).repeat(lengths)
            down = (rows - strip.top).repeat(lengths)
            self._add_spectra(owners.repeat(lengths), down, across, strip)

    def add_objects(self, owners: np.ndarray, parts: "Objects") -> None:
        """Merge other objects into their owners."""
        np.add.at(self.counts, owners, parts.counts)
        np.add.at(self.sums, owners, parts.sums)
        self._widen(owners, *parts.boxes.T)

    def _add_spectra(
        self, owners: np.ndarray, down: np.ndarray, across: np.ndarray, strip: Strip
    ) -> None:
        """Add the spectra of these pixels. They are read in windows, since a strip may be wide."""
        rows = slice(int(down.min()), int(down.max()) + 1)
        width = max(MAX_VALUES // (self.bands * (rows.stop - rows.start)), 1)
        for cols in spans(slice(int(across.min()), int(across.max()) + 1), width):
            pixels = np.flatnonzero((cols.start <= across) & (across < cols.stop))
            if not len(pixels):
                continue
            pixels = pixels[owners[pixels].argsort(kind="stable")]
            present, starts = np.unique(owners[pixels], return_index=True)
            window = strip.read_spectra(rows, cols)
            spectra = window[down[pixels] - rows.start, across[pixels] - cols.start]
            self.sums[present, FIRST_BAND:] += np.add.reduceat(spectra, starts, dtype=np.float64)

    def _widen(self, owners: np.ndarray, *sides: np.ndarray) -> None:
        for column, side in enumerate(sides):
            extreme = np.minimum if column < 2 else np.maximum
            extreme.at(self.boxes[:, column], owners, side)


class ObjectFinder:
    """Keeps only the last line's runs and their objects' sums, so memory depends on width alone.

    Args:
        background: The ids between objects. Without any, each patch of one class is an object.
        keeps_runs: Whether objects keep their runs, which takes memory in proportion to their size.
        bands: The length of the objects' spectra, or 0 for none.
    """

    def __init__(
        self,
        legend: Legend,
        background: Collection[int],
        options: JoinOptions,
        keeps_runs: bool = False,
        bands: int = 0,
    ) -> None:
        self._options = options
        self._keeps_runs = keeps_runs
        self._bands = bands
        self._open = Objects.empty(0, legend, bands)
        self._last = NO_RUNS  # of the last line: object, id, first column, column after the last
        self.set_classes(legend, background)

    def set_classes(self, legend: Legend, background: Collection[int]) -> None:
        """Switch to a legend that begins with the current one's classes."""
        self._open = replace(self._open, counts=widened(self._open.counts, legend))
        self._legend = legend
        self._joins_classes = bool(background)
        self._is_foreground = ~np.isin(legend.values, [*background, legend.nodata])

    def add(self, strip: Strip) -> Iterator[Objects]:
        """Add the next strip, which has its confidence, and yield the objects that it completes."""
        lines, cols = strip.ids.shape
        step = max(MAX_COUNTS // (cols * len(self._legend.values)), 1)
        for first in range(0, lines, step):
            yield self._add(strip, slice(first, first + step))

    def end(self) -> Objects:
        """Return the objects that reach the last line, as if background followed it."""
        objects = self._open
        self._open = Objects.empty(0, self._legend, self._bands)
        self._last = NO_RUNS
        return self._finished(objects, np.arange(len(objects)))

    def _add(self, strip: Strip, part: slice) -> Objects:
        ids = strip.ids[part]
        top = strip.top + part.start
        lines, cols = ids.shape
        starts, lengths = run_starts(ids)
        values = ids.ravel()[starts]
        kinds = positions(self._legend, values)
        kept = np.flatnonzero(self._is_foreground[kinds])
        if not len(kept):
            return self.end()
        confidences = np.add.reduceat(strip.scores["confidence"][part].ravel(), starts)[kept]
        values = values[kept]
        rows, lefts = np.divmod(starts[kept], cols)
        rights = lefts + lengths[kept]
        count, earlier, owners = self._join(values, rows, lefts, rights, cols)

        objects = Objects.empty(count, self._legend, self._bands)
        places = top + rows, lefts, rights
        objects.add_runs(owners, kinds[kept], places, confidences, strip)
        objects.add_objects(earlier, self._open)
        if self._keeps_runs:
            old = self._open.runs
            runs = np.hstack([[earlier[old[0]], *old[1:]], [owners, *places]])
            objects = replace(objects, runs=runs)

        is_open = objects.boxes[:, 2] == top + lines
        self._open = objects.take(np.flatnonzero(is_open))
        last = slice(rows.searchsorted(lines - 1), None)
        open_owners = is_open.cumsum()[owners[last]] - 1
        self._last = np.array([open_owners, values[last], lefts[last], rights[last]])
        return self._finished(objects, np.flatnonzero(~is_open))

    def _join(
        self, values: np.ndarray, rows: np.ndarray, lefts: np.ndarray, rights: np.ndarray, cols: int
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the number of objects, the object of each open one, and that of each new run."""
        last_owners, last_values, last_lefts, last_rights = self._last
        line_starts = (rows + 1) * (cols + 1)
        starts = np.concatenate([last_lefts, line_starts + lefts])
        stops = np.concatenate([last_rights, line_starts + rights])
        first, second = touching(starts, stops, cols, self._options.connectivity)
        if not self._joins_classes:
            all_values = np.concatenate([last_values, values])
            is_alike = all_values[first] == all_values[second]
            first = first[is_alike]
            second = second[is_alike]
        known = len(self._open)
        nodes = np.concatenate([last_owners, np.arange(known, known + len(values))])
        count, owners = components(known + len(values), (nodes[first], nodes[second]))
        return count, owners[:known], owners[known:]

    def _finished(self, objects: Objects, chosen: np.ndarray) -> Objects:
        """Return those that are large enough, by their last line and then from the left."""
        chosen = chosen[objects.counts[chosen].sum(1) >= self._options.min_pixels]
        top, left, bottom, _ = objects.boxes[chosen].T
        return objects.take(chosen[np.lexsort((top, left, bottom))])
