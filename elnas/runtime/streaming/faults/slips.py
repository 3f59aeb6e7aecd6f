"""Detects dropped or inserted bytes, and finds where the real lines begin.

The evidence is that outliers become inliers when a line is read from another byte offset. A new
material is an outlier too, but no offset makes it an inlier.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.streaming.faults.baseline_stats import OUTLIER, BaselineStats, is_flat
from elnas.runtime.streaming.faults.layout import Layout, as_numbers
from elnas.scene.schema import Bands
from elnas.scene.values.conversion import convert_lines
from elnas.scene.values.light import class_angles
from elnas.scene.values.recipe import Recipe

CONFIRMING_LINES = 3
CLEAR_GAIN = 4.0  # the factor by which a framing must change a pixel's distance to count
MIN_BANDS = 6  # with fewer, a foreign spectrum can look like a known one, rotated
MIN_MARGIN = 1.5  # of the best line start over the second best, in summed log distances


class Framing(NamedTuple):
    """An alternative way to cut a stream into lines."""

    layout: Layout
    start: int  # the byte of each received line at which a real one begins

    def of(self, line: np.ndarray) -> np.ndarray:
        """Return the real pixels in a received line, each at the column where its bytes begin."""
        pixels = self.layout.line(self.layout.values(line, self.start))
        return np.roll(pixels, self.start // line.itemsize // int(self.layout.places(1, 0)), axis=0)


class SlipDetector:
    """Tracks whether a stream has slipped. `layouts` are the orders that its values may have.

    Attributes:
        framing: The confirmed true framing, or None while the stream is in step.
    """

    def __init__(
        self, baseline: BaselineStats, layouts: Sequence[Layout], recipe: Recipe, bands: Bands
    ) -> None:
        self.framing: Framing | None = None
        self._is_next_suspect = False
        self._baseline = baseline
        self._layouts = layouts
        self._recipe = recipe
        self._bands = bands
        self._slipped: deque[np.ndarray] = deque(maxlen=CONFIRMING_LINES)

    def shows_in(self, line: np.ndarray) -> bool:
        """Return whether this line shows the confirmed slip. A line that refutes the slip ends it.

        A grey belt does neither, and has the same classes in any framing.
        """
        if self.framing is None:
            return False
        for framing in (self.framing, self._aligned([line], self.framing)):
            votes, objections = self._evidence(line, framing)
            if votes.sum() > objections.sum():
                self.framing = framing
                self._slipped.append(line)
                return True
        if self._evidence(line, self.framing)[1].any():
            self.framing = None
            return False
        return self._baseline.has_outlier(line)  # as at the edge of an object

    def is_suspect(self, line: np.ndarray) -> bool:
        """Return whether a line with outliers, or the next one, looks slipped on its own."""
        return self._is_next_suspect or bool(self._framings_of(line))

    def _framings_of(self, line: np.ndarray) -> list[Framing]:
        """Return the framings that explain this line on its own."""
        if not self._baseline.has_outlier(line[self._baseline.cols]):
            return []
        return [found for layout in self._layouts if (found := self._search(line, layout))]

    def candidates(self, following: np.ndarray) -> list[Framing]:
        """Return the framings that explain the line after an outlier, and note if there are any."""
        framings = self._framings_of(following)
        self._is_next_suspect = bool(framings)
        return framings

    def confirm(self, candidates: Sequence[Framing], lines: Sequence[np.ndarray]) -> bool:
        """Adopt the first candidate that explains these lines, and return whether one does."""
        for framing in (self._aligned(lines, found) for found in candidates):
            # One line may show nothing: if an object ends in it, every framing mixes two spectra.
            if sum(self._explains(line, framing) for line in lines) >= CONFIRMING_LINES - 1:
                self.framing = framing
                self._slipped.clear()
                self._baseline.undo_update()
                return True
        return False

    def reframe(self, start_after_pause: int | None) -> int | None:
        """If it is certain at which byte the real lines begin, end the slip and return that byte.

        In BIP the spectra show only where a pixel begins. A pause at such a byte gives the column.
        """
        if self.framing is None or len(self._slipped) < CONFIRMING_LINES:
            return None
        layout, start = self.framing
        if layout.is_bil:
            start, margin = self._best_start(self._slipped, self.framing)
            self._slipped.clear()  # the next search gets new lines
            is_certain = margin > MIN_MARGIN
        else:
            pixel_bytes = layout.bands * self._slipped[0].itemsize
            is_certain = ((start_after_pause or 0) - start) % pixel_bytes == 0
            start = start_after_pause or 0
        if not (start and is_certain):
            return None
        self.framing = None
        return start

    def _search(self, line: np.ndarray, layout: Layout) -> Framing | None:
        """Return the framing that most improves the sampled pixels, if it explains the line."""
        cols = self._baseline.cols
        starts = layout.places(cols[:, None], np.arange(layout.bands))
        shifted = [layout.values(line, skipped) for skipped in range(line.itemsize)]
        distances = np.array([self._distances_at(values, starts, layout) for values in shifted])
        current = distances[0, :, :1]
        gains = np.where(_is_explained(current, distances), np.log1p(current), 0)
        if len(self._baseline.bands) < MIN_BANDS:
            gains[0] = 0
        if not gains.any():
            return None
        skipped, band = np.unravel_index(gains.sum(1).argmax(), gains[:, 0].shape)
        col = cols[gains[skipped, :, band].argmax()] if layout.is_bil else 0
        start = int(layout.places(col, int(band)) * line.itemsize + skipped)
        framing = self._aligned([line], Framing(layout, start))
        return framing if self._explains(line, framing) else None

    def _aligned(self, lines: Sequence[np.ndarray], near: Framing) -> Framing:
        """Refine a BIL framing to the column that fits best. In BIP all columns fit equally."""
        if not near.layout.is_bil:
            return near
        return Framing(near.layout, self._best_start(lines, near)[0])

    def _best_start(self, lines: Sequence[np.ndarray], near: Framing) -> tuple[int, float]:
        """Return the best start of a BIL line near this one, and its margin over the next best.

        An inlier spectrum begins at each of a real line's first `cols` values, and nowhere else.
        """
        layout, start = near
        size = lines[0].itemsize
        cols = layout.cols
        places = start // size + np.arange(-2 * cols, 2 * cols)
        framings = (layout.values(line, start % size) for line in lines)
        distances = [self._distances_at(values, places, layout) for values in framings]
        sums = np.log(np.clip(distances, 1, 1e12)).mean(0).cumsum()
        totals = (sums[cols:] - sums[:-cols])[: cols * layout.bands]
        best, second = totals.argsort()[:2]
        first_byte = int(places[best + 1] * size + start % size) % lines[0].nbytes
        return first_byte, totals[second] - totals[best]

    def _distances_at(self, values: np.ndarray, starts: np.ndarray, layout: Layout) -> np.ndarray:
        """Return the distance of the spectrum that begins at each place."""
        places = starts[..., None] + layout.places(0, self._baseline.bands)
        return self._baseline.distances(as_numbers(values.take(places, mode="wrap")))

    def _evidence(self, line: np.ndarray, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
        """Return which pixels the framing fixes, and which it breaks."""
        layout = framing.layout
        current = self._baseline.of_line(line)
        other = self._baseline.of_line(framing.of(line))
        if not layout.is_bil:  # there a received pixel holds parts of two real ones
            other = np.maximum(other, np.roll(other, 1))
            return _is_explained(current, other), _is_explained(other, _wider(current))
        return _is_explained(current, other), _is_explained(other, current)

    def _explains(self, line: np.ndarray, framing: Framing) -> bool:
        votes, objections = self._evidence(line, framing)
        if votes.sum() <= 2 * objections.sum():
            return False
        with_data = ~is_flat(as_numbers(line[:, self._baseline.bands]))
        inliers = self._baseline.of_line(framing.of(line)) < OUTLIER
        return inliers.sum() > with_data.sum() / 2 and not self._are_classes(line, framing, votes)

    def _are_classes(self, line: np.ndarray, framing: Framing, pixels: np.ndarray) -> bool:
        """Return whether these pixels, as received, are a class that has not appeared yet.

        One class's peak may lie a few bands from another's, and so look like that class slipped.
        """
        values, _ = convert_lines(self._recipe, [line, framing.of(line)])
        current, other = values[:, pixels]
        to_class = np.median(class_angles(self._bands, current))
        return bool(to_class < np.median(_angles(current, other)) / 3)


def _is_explained(current: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (current > OUTLIER) & (other < np.minimum(OUTLIER, current / CLEAR_GAIN))


def _wider(distances: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([np.roll(distances, step) for step in (-1, 0, 1)])


def _angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.arccos(np.clip((first * second).sum(1) / np.maximum(lengths, 1e-30), -1, 1))
