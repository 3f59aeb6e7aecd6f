"""Finds that bytes were dropped or inserted, and where the real lines begin.

The evidence is that unusual spectra become usual ones when a line is read from another byte on. A
new material is unusual too, but no other reading makes it usual.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.streaming.faults.baseline_stats import UNUSUAL, UsualSpectra, is_flat
from elnas.runtime.streaming.faults.layout import Layout, as_numbers
from elnas.scene.schema import Bands
from elnas.scene.values.conversion import convert_lines
from elnas.scene.values.light import class_angles
from elnas.scene.values.recipe import Recipe

CONFIRMING_LINES = 3
CLEAR_GAIN = 4.0  # times that a reading must cut a pixel's distance, or raise it, to count
FEWEST_BANDS = 6  # with fewer, a foreign spectrum may well be a usual one with its bands rotated
LEAST_MARGIN = 1.5  # by which the best start of a line beats any other, in summed log distances


class Reading(NamedTuple):
    """Another way to cut a stream into lines."""

    layout: Layout
    start: int  # the byte of each received line at which a real one begins

    def of(self, line: np.ndarray) -> np.ndarray:
        """Return the real pixels in a received line, each at the column where its bytes begin."""
        pixels = self.layout.line(self.layout.values(line, self.start))
        return np.roll(pixels, self.start // line.itemsize // int(self.layout.places(1, 0)), axis=0)


class Slips:
    """Follows a stream into and out of step.

    Args:
        usual: What its healthy spectra are like.
        layouts: The orders that its values may have.
        recipe: How they become the model's.
        bands: The model's bands.

    Attributes:
        reading: The one that has been confirmed, until a line refutes it.
    """

    def __init__(
        self, usual: UsualSpectra, layouts: Sequence[Layout], recipe: Recipe, bands: Bands
    ) -> None:
        self.reading: Reading | None = None
        self._is_next_suspect = False
        self._usual = usual
        self._layouts = layouts
        self._recipe = recipe
        self._bands = bands
        self._slipped: deque[np.ndarray] = deque(maxlen=CONFIRMING_LINES)

    def shows_in(self, line: np.ndarray) -> bool:
        """Return whether the confirmed slip shows in this line. One that refutes it ends it.

        A grey belt does neither, and has the same classes in any reading.
        """
        if self.reading is None:
            return False
        for reading in (self.reading, self._aligned([line], self.reading)):
            votes, objections = self._evidence(line, reading)
            if votes.sum() > objections.sum():
                self.reading = reading
                self._slipped.append(line)
                return True
        if self._evidence(line, self.reading)[1].any():
            self.reading = None
            return False
        return bool((self._usual.of_line(line) > UNUSUAL).any())  # as where a piece begins or ends

    def is_suspect(self, line: np.ndarray) -> bool:
        """Return whether an unusual line, or the one after it, would by itself look slipped."""
        return self._is_next_suspect or bool(self._readings_of(line))

    def _readings_of(self, line: np.ndarray) -> list[Reading]:
        """Return the readings that would explain this line, if it stood alone."""
        if not (self._usual.of_line(line[self._usual.cols]) > UNUSUAL).any():
            return []
        return [found for layout in self._layouts if (found := self._search(line, layout))]

    def begins(self, later: Sequence[np.ndarray], is_last: bool) -> bool | None:
        """Return whether one reading explains the lines after an unusual one; None: it needs more.

        The unusual line itself shows nothing, since a slip leaves a part of its own line in step.
        """
        if not later:
            return False if is_last else None
        candidates = self._readings_of(later[0])
        self._is_next_suspect = bool(candidates)
        if candidates and len(later) < CONFIRMING_LINES:
            return False if is_last else None
        later = later[:CONFIRMING_LINES]
        for reading in (self._aligned(later, found) for found in candidates):
            # One line may show nothing: where a piece ends in it, any reading mixes two spectra.
            if sum(self._explains(line, reading) for line in later) >= CONFIRMING_LINES - 1:
                self.reading = reading
                self._slipped.clear()
                self._usual.forget_last_lesson()
                return True
        return False

    def line_start(self, start_after_pause: int | None) -> int | None:
        """Return the byte at which the real lines begin, if that is beyond doubt.

        In BIP the spectra show only where a pixel begins. A pause at such a byte shows the column.
        """
        assert self.reading
        if len(self._slipped) < CONFIRMING_LINES:
            return None
        layout, start = self.reading
        if layout.is_bil:
            start, margin = self._best_start(self._slipped, self.reading)
            self._slipped.clear()  # the next search gets new lines
            return start if start and margin > LEAST_MARGIN else None
        pixel_bytes = layout.bands * self._slipped[0].itemsize
        if start_after_pause and (start_after_pause - start) % pixel_bytes == 0:
            return start_after_pause
        return None

    def _search(self, line: np.ndarray, layout: Layout) -> Reading | None:
        """Return the reading that does most for the sampled pixels, if it explains the line."""
        cols = self._usual.cols
        starts = layout.places(cols[:, None], np.arange(layout.bands))
        shifted = [layout.values(line, skipped) for skipped in range(line.itemsize)]
        distances = np.array([self._distances_at(values, starts, layout) for values in shifted])
        framed = distances[0, :, :1]
        gains = np.where(_is_explained(framed, distances), np.log1p(framed), 0)
        if len(self._usual.bands) < FEWEST_BANDS:
            gains[0] = 0
        if not gains.any():
            return None
        skipped, band = np.unravel_index(gains.sum(1).argmax(), gains[:, 0].shape)
        col = cols[gains[skipped, :, band].argmax()] if layout.is_bil else 0
        start = int(layout.places(col, int(band)) * line.itemsize + skipped)
        reading = self._aligned([line], Reading(layout, start))
        return reading if self._explains(line, reading) else None

    def _aligned(self, lines: Sequence[np.ndarray], near: Reading) -> Reading:
        """Return the reading from the column that suits these lines best. In BIP all are alike."""
        if not near.layout.is_bil:
            return near
        return Reading(near.layout, self._best_start(lines, near)[0])

    def _best_start(self, lines: Sequence[np.ndarray], near: Reading) -> tuple[int, float]:
        """Return the best start of a BIL line near this one, and its margin over the next best.

        Usual spectra begin at each of a real line's first `cols` values, and at no other.
        """
        layout, start = near
        size = lines[0].itemsize
        cols = layout.cols
        places = start // size + np.arange(-2 * cols, 2 * cols)
        readings = (layout.values(line, start % size) for line in lines)
        distances = [self._distances_at(values, places, layout) for values in readings]
        sums = np.log(np.clip(distances, 1, 1e12)).mean(0).cumsum()
        totals = (sums[cols:] - sums[:-cols])[: cols * layout.bands]
        best, second = totals.argsort()[:2]
        first_byte = int(places[best + 1] * size + start % size) % lines[0].nbytes
        return first_byte, totals[second] - totals[best]

    def _distances_at(self, values: np.ndarray, starts: np.ndarray, layout: Layout) -> np.ndarray:
        """Return the distance of the spectrum that begins at each place."""
        places = starts[..., None] + layout.places(0, self._usual.bands)
        return self._usual.distances(as_numbers(values.take(places, mode="wrap")))

    def _evidence(self, line: np.ndarray, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """Return which pixels the reading mends, and which it spoils."""
        layout = reading.layout
        framed = self._usual.of_line(line)
        other = self._usual.of_line(reading.of(line))
        if not layout.is_bil:  # there a received pixel holds parts of two real ones
            other = np.maximum(other, np.roll(other, 1))
            return _is_explained(framed, other), _is_explained(other, _wider(framed))
        return _is_explained(framed, other), _is_explained(other, framed)

    def _explains(self, line: np.ndarray, reading: Reading) -> bool:
        votes, objections = self._evidence(line, reading)
        if votes.sum() <= 2 * objections.sum():
            return False
        with_data = ~is_flat(as_numbers(line[:, self._usual.bands]))
        usual = self._usual.of_line(reading.of(line)) < UNUSUAL
        return usual.sum() > with_data.sum() / 2 and not self._are_classes(line, reading, votes)

    def _are_classes(self, line: np.ndarray, reading: Reading, pixels: np.ndarray) -> bool:
        """Return whether these pixels, as they stand, are a class that has not come so far.

        One class's peak may lie some bands from another's, and look like that one slipped.
        """
        values, _ = convert_lines(self._recipe, [line, reading.of(line)])
        framed, other = values[:, pixels]
        to_class = np.median(class_angles(self._bands, framed))
        return bool(to_class < np.median(_angles(framed, other)) / 3)


def _is_explained(framed: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (framed > UNUSUAL) & (other < np.minimum(UNUSUAL, framed / CLEAR_GAIN))


def _wider(distances: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([np.roll(distances, step) for step in (-1, 0, 1)])


def _angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.arccos(np.clip((first * second).sum(1) / np.maximum(lengths, 1e-30), -1, 1))
