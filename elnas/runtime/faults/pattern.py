"""Finds slips by the detector's fixed pattern: which of two neighbouring columns reads higher.

It shows a slip of whole pixels in BIP, which leaves every spectrum as it was. A scene's texture
is not trusted with that, since it may move across the lines by itself.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elnas.runtime.faults.layout import Layout, as_numbers
from elnas.runtime.faults.spectra import Rotation

SAMPLED_PAIRS = 384
KEPT_LINES = 8
LEAST_APART = 8  # lines between two of those, so that they share no texture
SHORTEST_SPAN = 16  # lines from the first of those to the last
SIGNIFICANT = 5.0  # deviations of a chance agreement
COLLAPSE = 0.35  # of the usual agreement
CLEAR = 0.6  # the most that any other column's match may have of the best one's
FEWEST_COLUMNS = 12  # that carry a match; the edges of a few pieces may line up by chance
JITTER = 2  # columns by which a rolling aircraft moves a road against the lines before
MOST_FALSE_ALARMS = 4  # each costs a search
DETECTORS_OWN = 0.6  # an agreement that no scene keeps


class FixedPattern:
    """What healthy lines that lie far apart have in common."""

    def __init__(self, layout: Layout) -> None:
        chosen = np.random.default_rng(0).permutation((layout.cols - 1) * layout.bands)
        lefts = np.sort(layout.places(*np.divmod(chosen[:SAMPLED_PAIRS], layout.bands)))
        self._pairs = np.array([lefts, lefts + layout.col_step])
        self._layout = layout
        self._false_alarms = 0
        self._lines: deque[np.ndarray] = deque(maxlen=KEPT_LINES)
        self._numbers: deque[int] = deque(maxlen=KEPT_LINES)
        self._samples: deque[np.ndarray] = deque(maxlen=KEPT_LINES)
        self._weights = np.zeros(len(lefts))
        self._least: float | None = None  # agreement of a line that is in step

    @property
    def is_plain(self) -> bool:
        """Whether a sample shows the pattern well enough to notice its loss."""
        return self._least is not None

    def learn(self, line: np.ndarray, number: int) -> None:
        """Take in a healthy line, and its number."""
        if self._numbers and number - self._numbers[-1] < LEAST_APART:
            return
        self._false_alarms = 0
        self._lines.append(line)
        self._numbers.append(number)
        self._samples.append(self._sampled_signs([line.ravel("K")])[0])
        if number - self._numbers[0] < SHORTEST_SPAN:
            return
        samples = np.array(self._samples)
        self._weights = samples.mean(0)
        usual = _steadiness(samples)
        is_plain = usual > SIGNIFICANT * np.linalg.norm(self._weights)
        self._least = COLLAPSE * usual if is_plain else None

    def is_lost_in(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        """Return which of these flat lines lack a pattern that `is_plain`."""
        return self._sampled_signs(lines) @ self._weights < self._least

    def note_false_alarm(self) -> None:
        """After a few lines that lack the pattern and have not moved, wait for the next lesson."""
        self._false_alarms += 1
        if self._false_alarms >= MOST_FALSE_ALARMS:
            self._least = None

    def find_shift(self, lines: Sequence[np.ndarray], rotation: Rotation) -> int | None:
        """Return the value at which a line begins, if one place alone gives it the pattern.

        Args:
            lines: Lines that may be out of step.
            rotation: Where a spectrum begins in them, if that is known.
        """
        layout = self._layout
        if not self._numbers or self._numbers[-1] - self._numbers[0] < SHORTEST_SPAN:
            return None
        before = np.array([self._signs(line, 0) for line in self._lines])
        steadiness = _steadiness(before)
        usual = before.mean(0)
        signs = np.mean([self._signs(line, rotation.skipped_bytes) for line in lines], axis=0)
        matches = np.fft.irfft(np.fft.rfft(signs) * np.fft.rfft(usual).conj(), layout.size)
        shifts = np.arange(layout.size)
        if rotation.is_known and not layout.is_bil:
            matches[(shifts - rotation.place) % layout.bands != 0] = 0
        shift = int(matches.argmax())
        best = matches[shift]
        is_other_column = (shifts - shift + layout.col_step // 2) // layout.col_step % layout.cols
        rival = matches[is_other_column != 0].max(initial=0)
        if rival >= CLEAR * best or not CLEAR * steadiness < best < steadiness / CLEAR:
            return None
        by_column = layout.as_line(usual * np.roll(signs, -shift)).sum(1)
        if by_column.sum() ** 2 < FEWEST_COLUMNS * (by_column @ by_column):
            return None
        cols, rest = divmod(min(shift, layout.size - shift), layout.col_step)
        may_be_roll = cols <= JITTER and not rest and steadiness < DETECTORS_OWN * layout.size
        return None if shift and may_be_roll and not rotation.is_known else shift

    def _sampled_signs(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        lefts, rights = np.array([line.take(self._pairs) for line in lines]).swapaxes(0, 1)
        return np.subtract(rights > lefts, rights < lefts, dtype=np.float32)

    def _signs(self, line: np.ndarray, skipped_bytes: int) -> np.ndarray:
        numbers = as_numbers(self._layout.joined([line], skipped_bytes))
        return np.sign(np.roll(numbers, -self._layout.col_step) - numbers).astype(np.float32)


def _steadiness(signs: np.ndarray) -> float:
    """Return how well the earlier lines' signs agree with the later ones'."""
    half = len(signs) // 2
    return float(signs[:half].mean(0) @ signs[half:].mean(0))
