"""Running statistics of a stream's healthy spectra, which tell what an outlier is."""

import numpy as np

from elnas.runtime.streaming.faults.layout import as_numbers, spread

SAMPLED_BANDS = 24
SAMPLED_COLS = 16
UPDATE_COLS = 96  # of one line
WINDOW_PIXELS = 4096
MIN_PIXELS = 6  # per band, before any pixel can be an outlier
OUTLIER = 5.0  # squared Mahalanobis distance per band; about 1 for typical pixels


class BaselineStats:
    """A Gaussian over some used bands, fitted to recent healthy lines' stored values.

    Attributes:
        cols: The sampled columns. In BIL, a slip of any size changes the first or the last.
        positions: The sampled bands, as indices into the used bands.
        bands: The same, as indices into the stored bands.
    """

    def __init__(self, cols: int, used: np.ndarray) -> None:
        self.cols = spread(cols, SAMPLED_COLS)
        self.positions = spread(len(used), SAMPLED_BANDS)
        self.bands = used[self.positions]
        self._pixels = 0
        self._update_cols = np.union1d(spread(cols, UPDATE_COLS), self.cols)
        self._mean = np.zeros(len(self.bands))
        self._covariance = np.zeros((len(self.bands),) * 2)
        self._whitener = self._covariance
        self._before_update = self._state()

    def update(self, line: np.ndarray) -> None:
        """Add a sample of a `[cols, bands]` line's pixels."""
        self._before_update = self._state()
        spectra = as_numbers(line[self._update_cols[:, None], self.bands])
        spectra = spectra[~is_flat(spectra)]
        if not len(spectra):
            return
        self._pixels += len(spectra)
        weight = len(spectra) / min(self._pixels, WINDOW_PIXELS)
        mean = spectra.mean(0)
        centred = spectra - mean
        step = mean - self._mean
        own = centred.T @ centred / len(spectra) + (1 - weight) * np.outer(step, step)
        self._covariance = (1 - weight) * self._covariance + weight * own
        self._mean = self._mean + weight * step
        if self._pixels < MIN_PIXELS * len(self.bands):
            return
        variances = self._covariance.diagonal()
        floor = 1e-5 * variances + 1e-7 * np.median(self._mean**2) + 1e-30  # for exact data
        inflation = 1 + 4 * len(self.bands) / self._pixels  # a few pixels understate the spread
        factor = np.linalg.cholesky(
            inflation * len(self.bands) * (self._covariance + np.diag(floor))
        )
        self._whitener = np.linalg.inv(factor).T

    def undo_update(self) -> None:
        """Undo the last `update`, whose line may have held the start of a slip."""
        self._pixels, self._mean, self._covariance, self._whitener = self._before_update

    def _state(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        return self._pixels, self._mean, self._covariance, self._whitener

    def distances(self, spectra: np.ndarray) -> np.ndarray:
        """Return the distance of each spectrum of the sampled bands; 0 until there is enough data.

        Fill, which has one value in all bands, gets exactly `OUTLIER`: neither inlier nor outlier.
        """
        whitened = (spectra - self._mean).reshape(-1, len(self.bands)) @ self._whitener
        distances = np.einsum("ij,ij->i", whitened, whitened).reshape(spectra.shape[:-1])
        distances[is_flat(spectra)] = OUTLIER
        return distances

    def of_line(self, line: np.ndarray) -> np.ndarray:
        """Return the distance of every pixel of a `[cols, bands]` line."""
        return self.distances(as_numbers(line[:, self.bands]))

    def has_outlier(self, line: np.ndarray) -> bool:
        return bool((self.of_line(line) > OUTLIER).any())


def is_flat(spectra: np.ndarray) -> np.ndarray:
    """Return which spectra have one value at both ends and in the middle."""
    first = spectra[..., 0]
    return (first == spectra[..., -1]) & (first == spectra[..., spectra.shape[-1] // 2])
