"""Finds slips by the spectra: after most, a pixel's bands are those of a real one, rotated.

A new material is unfamiliar too, but no other way of reading its bytes makes it familiar.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.faults.layout import Layout, as_numbers, spread

SAMPLED_BANDS = 24
SAMPLED_COLS = 16
LEARNED_COLS = 96  # of one line
REMEMBERED_PIXELS = 4096
UNFAMILIAR = 3.5  # squared Mahalanobis distance for each band, which is about 1 for usual pixels
FAMILIAR = 3.0
SOME_GAIN = 2.0  # times that another reading cuts the distance, for a line to be held back
CLEAR_GAIN = 4.0  # and for it to explain a pixel
ALIEN = 30.0  # a distance at which one pixel is evidence enough
LEAST_EVIDENCE = 8.0  # the logarithms of those gains, summed over the pixels
FEWEST_PIXELS = 6  # for each band, before any pixel counts as unfamiliar
MOST_TOLERANCE = 30.0
LEAST_MARGIN = 1.5  # by which the best start of a line beats any other, in summed log distances


class Rotation(NamedTuple):
    """Where a real spectrum begins, in lines that are out of step."""

    layout: Layout
    skipped_bytes: int = 0  # before the first whole value
    place: int = 0  # of the spectrum's first band, in values

    @property
    def is_known(self) -> bool:
        """Whether it says more than the layout."""
        return bool(self.skipped_bytes or self.place)


class UsualSpectra:
    """A Gaussian of the recent healthy lines' stored values, in some of their bands.

    Attributes:
        cols: The sampled columns. In BIL, a slip of any size changes the first or the last.
        bands: The sampled bands.
        pixels: How many pixels it has learned from.
        live: 1 for each sampled band, but 0 for one that never changes, such as an empty one.
    """

    def __init__(self, cols: int, bands: int) -> None:
        self.cols = spread(cols, SAMPLED_COLS)
        self.bands = spread(bands, SAMPLED_BANDS)
        self.pixels = 0
        self.live = np.ones(len(self.bands))
        self._learned_cols = np.union1d(spread(cols, LEARNED_COLS), self.cols)
        self._mean = np.zeros(len(self.bands))
        self._covariance = np.zeros((len(self.bands),) * 2)
        self._whitener = self._covariance
        self._tolerance = 1.0
        self._weights = np.ones(len(self.bands))

    def learn(self, line: np.ndarray, is_examined: bool) -> None:
        """Take in some pixels of a `[cols, bands]` line; alien ones only if it `is_examined`."""
        spectra = as_numbers(line[self._learned_cols[:, None], self.bands])
        spectra = spectra[~is_fill(spectra)]
        if not is_examined:
            spectra = spectra[self.distances(spectra) < ALIEN]
        if not len(spectra):
            return
        self.pixels += len(spectra)
        weight = len(spectra) / min(self.pixels, REMEMBERED_PIXELS)
        mean = spectra.mean(0)
        centred = spectra - mean
        step = mean - self._mean
        own = centred.T @ centred / len(spectra) + (1 - weight) * np.outer(step, step)
        self._covariance = (1 - weight) * self._covariance + weight * own
        self._mean += weight * step
        if self.pixels < FEWEST_PIXELS * len(self.bands):
            return
        variances = self._covariance.diagonal()
        if variances.any():
            self.live = np.sign(variances)
        floor = 1e-5 * variances + 1e-7 * np.median(self._mean**2) + 1e-30  # for exact data
        caution = 1 + 4 * len(self.bands) / self.pixels  # a few pixels understate the spread
        factor = np.linalg.cholesky(caution * len(self.bands) * (self._covariance + np.diag(floor)))
        self._whitener = np.linalg.inv(factor).T

    def note_healthy(self, lines: int, were_odd: bool) -> None:
        """Adapt the distances' scale, so that few healthy lines are odd in any kind of scene."""
        factor = 1.15 if were_odd else 0.996**lines
        self._tolerance = min(max(self._tolerance * factor, 1.0), MOST_TOLERANCE)
        self._weights.fill(1 / self._tolerance)

    def distances(self, spectra: np.ndarray) -> np.ndarray:
        """Return how unusual each spectrum of the sampled bands is. It is 0 before learning."""
        whitened = (spectra - self._mean).reshape(-1, len(self.bands)) @ self._whitener
        whitened *= whitened
        return (whitened @ self._weights).reshape(spectra.shape[:-1])

    def may_be_rotated(self, line: np.ndarray, layout: Layout) -> bool:
        """Return whether another reading of this line alone brings an odd pixel much nearer."""
        framed, readings = self._readings([line, line], layout)
        return bool((readings < framed / SOME_GAIN)[:, _is_unfamiliar(framed[..., 0])].any())

    def find_rotation(self, lines: Sequence[np.ndarray], layout: Layout) -> Rotation | None:
        """Return how the bands are rotated in all these lines, or None if they are not.

        The last line only completes the spectra of the one before it.
        """
        framed, readings = self._readings(lines, layout)
        explains = _is_unfamiliar(framed) & (readings < np.minimum(FAMILIAR, framed / CLEAR_GAIN))
        if not layout.is_bil:  # else the end of a piece would be explained by the belt beside it
            starts = self._starts(len(lines), layout)[..., :1] + layout.bands
            explains &= self._distances_at(layout.joined(lines), starts, layout) > UNFAMILIAR
        votes = explains.all(1)
        objections = ((framed < FAMILIAR) & (readings > CLEAR_GAIN * framed)).all(1)
        with np.errstate(all="ignore"):  # only the votes count, and those are finite
            gains = np.where(votes, np.log(framed / (readings + 1)).sum(1), 0)
        is_possible = _fit_the_columns(gains, objections, layout)
        if not is_possible.any():
            return None
        totals = np.where(is_possible, gains.sum(1), -np.inf)
        skipped, turn = np.unravel_index(totals.argmax(), totals.shape)
        col = self.cols[gains[skipped, :, turn].argmax()]
        return Rotation(layout, int(skipped), int(layout.places(col, np.array(turn))))

    def refutes(self, lines: Sequence[np.ndarray], rotation: Rotation) -> bool:
        """Return whether some column is familiar as it stands, and would not be if it were turned.

        A turn of one band in BIL cannot be refuted so, since it may hold for one column alone.
        """
        layout = rotation.layout
        turn = rotation.place // layout.band_step % layout.bands
        if layout.is_bil and turn in (1, layout.bands - 1):
            return False
        starts = self._starts(len(lines), layout)
        framed = self._distances_at(layout.joined(lines), starts[..., 0], layout)
        values = layout.joined(lines, rotation.skipped_bytes)
        turned = self._distances_at(values, starts[..., turn], layout)
        beside = self._distances_at(values, starts[..., turn] - layout.col_step, layout)
        return bool(((framed < FAMILIAR) & (np.minimum(turned, beside) > ALIEN)).all(0).any())

    def find_line_start(self, lines: Sequence[np.ndarray], rotation: Rotation) -> int | None:
        """Return the value at which a BIL line begins, where the spectra show it beyond doubt.

        Familiar spectra begin at each of a line's first `cols` values, and at no other.
        """
        layout = rotation.layout
        values = layout.joined(lines, rotation.skipped_bytes)
        first = rotation.place - 2 * layout.cols
        places = (first + np.arange(4 * layout.cols)) % layout.size
        places = places + layout.size * np.arange(len(lines) - 2)[:, None]
        distances = self._distances_at(values, places, layout)
        costs = np.log(distances.clip(1, 1e12)).mean(0)
        sums = np.concatenate([[0], costs.cumsum()])
        totals = (sums[layout.cols :] - sums[: -layout.cols])[: layout.size]
        best, second = totals.argsort()[:2]
        is_familiar = np.median(distances[:, best : best + layout.cols]) < FAMILIAR
        if not is_familiar or totals[second] - totals[best] < LEAST_MARGIN:
            return None
        return int(first + best) % layout.size

    def _readings(
        self, lines: Sequence[np.ndarray], layout: Layout
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sampled pixels' distances as they are, and in every other reading.

        The axes are the bytes skipped (only in the second), the lines, the columns, and the bands
        by which a spectrum begins later.
        """
        starts = self._starts(len(lines), layout)
        every = layout.readings(lines)
        readings = np.array([self._distances_at(values, starts, layout) for values in every])
        return readings[0, :, :, :1], readings

    def _starts(self, lines: int, layout: Layout) -> np.ndarray:
        """Return the place of each band of the sampled columns, in all lines but the last."""
        places = layout.places(self.cols[:, None], np.arange(layout.bands))
        return places + layout.size * np.arange(lines - 1)[:, None, None]

    def _distances_at(self, values: np.ndarray, places: np.ndarray, layout: Layout) -> np.ndarray:
        spectra = as_numbers(values[places[..., None] + self.bands * layout.band_step])
        return np.where(is_fill(spectra), np.inf, self.distances(spectra))


def _fit_the_columns(gains: np.ndarray, objections: np.ndarray, layout: Layout) -> np.ndarray:
    """Return which readings suit the columns that they mend and those that they would spoil.

    A slip turns all columns, but for one of less than a band in BIL, which turns those at one end
    of the line by one band. A grey belt neither votes nor objects.
    """
    votes = gains > 0
    fits = (votes.sum(1) > 2 * objections.sum(1)) & (gains.sum(1) > LEAST_EVIDENCE)
    if layout.is_bil and layout.bands > 1:
        fits[0, 1] |= votes[0, 0, 1]
        fits[0, -1] |= votes[0, -1, -1]
    return fits


def is_fill(spectra: np.ndarray) -> np.ndarray:
    """Return which spectra have one value at both ends and in the middle."""
    first = spectra[..., 0]
    return (first == spectra[..., -1]) & (first == spectra[..., spectra.shape[-1] // 2])


def _is_unfamiliar(distances: np.ndarray) -> np.ndarray:
    return (distances > UNFAMILIAR) & (distances < np.inf)  # fill is infinitely far


def is_garbage(stored: np.ndarray) -> bool:
    """Return whether a line's sampled values jump about the whole range of their type."""
    dtype = stored.dtype
    if min(stored.shape) < 2 or dtype.kind == "b":
        return False
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            powers = np.log10(np.abs(stored[np.isfinite(stored) & (stored != 0)]))
        return len(powers) > 1 and bool(np.median(np.abs(np.diff(powers))) > 4)
    jumps = np.abs(np.diff(np.diff(as_numbers(stored), axis=0), axis=1))
    return bool(np.median(jumps) > 0.25 * 256.0**dtype.itemsize)
