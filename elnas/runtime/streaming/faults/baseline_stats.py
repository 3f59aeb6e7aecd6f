"""What a stream's spectra are usually like, learned from its own healthy lines."""

import numpy as np

from elnas.runtime.streaming.faults.layout import as_numbers, spread

SAMPLED_BANDS = 24
SAMPLED_COLS = 16
LEARNED_COLS = 96  # of one line
REMEMBERED_PIXELS = 4096
FEWEST_PIXELS = 6  # for each band, before any pixel counts as unusual
UNUSUAL = 5.0  # squared Mahalanobis distance for each band, which is about 1 for usual pixels


class UsualSpectra:
    """A Gaussian of the recent healthy lines' stored values, in some of the used bands.

    Attributes:
        cols: The sampled columns. In BIL, a slip of any size changes the first or the last.
        positions: The sampled bands among the used ones.
        bands: The same among the stored ones.
    """

    def __init__(self, cols: int, used: np.ndarray) -> None:
        self.cols = spread(cols, SAMPLED_COLS)
        self.positions = spread(len(used), SAMPLED_BANDS)
        self.bands = used[self.positions]
        self._pixels = 0
        self._learned_cols = np.union1d(spread(cols, LEARNED_COLS), self.cols)
        self._mean = np.zeros(len(self.bands))
        self._covariance = np.zeros((len(self.bands),) * 2)
        self._whitener = self._covariance
        self._before_lesson = self._state()

    def learn(self, line: np.ndarray) -> None:
        """Take in some pixels of a `[cols, bands]` line."""
        self._before_lesson = self._state()
        spectra = as_numbers(line[self._learned_cols[:, None], self.bands])
        spectra = spectra[~is_flat(spectra)]
        if not len(spectra):
            return
        self._pixels += len(spectra)
        weight = len(spectra) / min(self._pixels, REMEMBERED_PIXELS)
        mean = spectra.mean(0)
        centred = spectra - mean
        step = mean - self._mean
        own = centred.T @ centred / len(spectra) + (1 - weight) * np.outer(step, step)
        self._covariance = (1 - weight) * self._covariance + weight * own
        self._mean = self._mean + weight * step
        if self._pixels < FEWEST_PIXELS * len(self.bands):
            return
        variances = self._covariance.diagonal()
        floor = 1e-5 * variances + 1e-7 * np.median(self._mean**2) + 1e-30  # for exact data
        caution = 1 + 4 * len(self.bands) / self._pixels  # a few pixels understate the spread
        factor = np.linalg.cholesky(caution * len(self.bands) * (self._covariance + np.diag(floor)))
        self._whitener = np.linalg.inv(factor).T

    def forget_last_lesson(self) -> None:
        """Undo the last `learn`, whose line may have held the start of a slip."""
        self._pixels, self._mean, self._covariance, self._whitener = self._before_lesson

    def _state(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        return self._pixels, self._mean, self._covariance, self._whitener

    def distances(self, spectra: np.ndarray) -> np.ndarray:
        """Return how unusual each spectrum of the sampled bands is. It is 0 before learning.

        Fill, which has one value in all bands, is neither usual nor unusual.
        """
        whitened = (spectra - self._mean).reshape(-1, len(self.bands)) @ self._whitener
        distances = np.einsum("ij,ij->i", whitened, whitened).reshape(spectra.shape[:-1])
        distances[is_flat(spectra)] = UNUSUAL
        return distances

    def of_line(self, line: np.ndarray) -> np.ndarray:
        """Return the distance of every pixel of a `[cols, bands]` line."""
        return self.distances(as_numbers(line[:, self.bands]))


def is_flat(spectra: np.ndarray) -> np.ndarray:
    """Return which spectra have one value at both ends and in the middle."""
    first = spectra[..., 0]
    return (first == spectra[..., -1]) & (first == spectra[..., spectra.shape[-1] // 2])
