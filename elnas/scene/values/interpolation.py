"""Linear interpolation across gaps: empty bands, dead detector elements and dead columns."""

from typing import NamedTuple

import numpy as np


class Neighbours(NamedTuple):
    """The nearest live index on each side of a gap, and the second one's weight."""

    before: np.ndarray
    after: np.ndarray
    share: np.ndarray

    def at(self, index: object) -> "Neighbours":
        """Return the neighbours of these elements."""
        return Neighbours(self.before[index], self.after[index], self.share[index])  # type: ignore[call-overload]


def live_neighbours(dead: np.ndarray) -> Neighbours:
    """Return each element's neighbours along the last axis. A live element is its own."""
    size = dead.shape[-1]
    index = np.arange(size)
    before = np.maximum.accumulate(np.where(dead, -1, index), axis=-1)
    after = np.minimum.accumulate(np.where(dead, size, index)[..., ::-1], axis=-1)[..., ::-1]
    before = np.where(before < 0, after, before)
    after = np.where(after == size, before, after)
    share = (index - before) / np.maximum(after - before, 1)
    return Neighbours(before, after, np.where(after > before, share, 0).astype(np.float32))


def band_weights(
    means: np.ndarray, deviations: np.ndarray, bands: np.ndarray, sides: Neighbours
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a, b and c, such that each of `bands` is `a × before + b × after + c`.

    The line is drawn in units of each band's deviation about its mean. One between the values
    themselves would cut across absorption features.
    """
    deviations = np.where(deviations, deviations, 1).astype(np.float64)
    before = deviations[bands] * (1 - sides.share) / deviations[sides.before]
    after = deviations[bands] * sides.share / deviations[sides.after]
    return before, after, means[bands] - before * means[sides.before] - after * means[sides.after]


def fill_bands(
    spectra: np.ndarray, gaps: np.ndarray, means: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """Return `[pixels, bands]` spectra with the bands that `gaps` marks interpolated."""
    sides = live_neighbours(gaps).at(gaps)
    before, after, constant = band_weights(means, deviations, np.flatnonzero(gaps), sides)
    filled = spectra.copy()
    filled[:, gaps] = before * spectra[:, sides.before] + after * spectra[:, sides.after] + constant
    return filled
