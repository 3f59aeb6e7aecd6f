"""Spectral front ends: standardised bands, PCA and MNF, after brightness is divided out."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import linalg

from elnas.scene.sampling.samples import Windows

Kind = Literal["bands", "pca", "mnf", "mixed"]  # mixed: half MNF and half PCA

DARKEST = 0.02  # of the mean spectrum's brightness; darker pixels are not brightened further
MAX_PIXELS = 50_000  # that the statistics are taken from


@dataclass(frozen=True)
class FrontEnd:
    """Maps a spectrum x to `(x - mean) @ matrix / brightness(x)`.

    Brightness is `1 + (x - mean) @ gauge`: linear in x, and 1 for the mean spectrum. The matrix
    sends the mean spectrum to zero, so the features do not change when x is scaled. With a zero
    gauge the front end is a plain projection.
    """

    mean: np.ndarray  # [bands]
    matrix: np.ndarray  # [bands, features]
    gauge: np.ndarray  # [bands]

    @property
    def normalises(self) -> bool:
        return bool(self.gauge.any())

    def centres_like(self, other: "FrontEnd") -> bool:
        """Whether both subtract the same mean and divide by the same brightness."""
        return np.array_equal(self.mean, other.mean) and np.array_equal(self.gauge, other.gauge)

    def brightness(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(1 + (values - self.mean) @ self.gauge, DARKEST)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) @ self.matrix / self.brightness(values)[..., None]

    def with_log_brightness(self, values: np.ndarray) -> np.ndarray:
        """Return the features of spectra, with the logarithm of their brightness as one more."""
        return np.concatenate([self(values), np.log(self.brightness(values))[..., None]], axis=-1)

    def with_brightness(self) -> "FrontEnd":
        """Return it with `1 - 1 / brightness` as one more feature, which has the same form."""
        return replace(self, matrix=np.column_stack([self.matrix, self.gauge]))

    def then(self, matrix: np.ndarray) -> "FrontEnd":
        """Return this front end with a linear map folded in after it."""
        return replace(self, matrix=(self.matrix @ matrix).astype(np.float32))


class SpectralStatistics:
    """The mean, signal and noise of the valid pixels of training windows.

    Any number of front ends can be made from them, and all of those centre alike.
    """

    def __init__(self, windows: Windows, normalise: bool = True) -> None:
        windows = windows[:: -(-windows.valid.size // MAX_PIXELS)]
        pixels = windows.values[windows.valid]
        mean = pixels.mean(0, dtype=np.float64)
        gauge = _gauge(pixels, mean) if normalise else np.zeros_like(mean)
        matrix = np.eye(len(mean)) - np.outer(gauge, mean)
        self.centring = FrontEnd(*(array.astype(np.float32) for array in (mean, matrix, gauge)))
        spectra = self.centring(pixels)
        signal = _covariance(spectra)
        self._scale = _unit_scale(np.diag(signal))
        self._signal = signal * np.outer(self._scale, self._scale)
        standardised = np.zeros(windows.values.shape, np.float32)
        standardised[windows.valid] = spectra * self._scale
        self._noise = _noise(standardised, windows.valid, self._signal)

    def front_end(self, kind: Kind, components: int = 20) -> FrontEnd:
        """Return a front end whose features have a mean variance of 1.

        PCA and MNF start from the standardised bands and are whitened half way: a component keeps
        the root of its eigenvalue as its variance. Whitened fully, weak ones drown strong ones.
        """
        if kind == "bands":
            return self.centring.then(np.diag(self._scale))
        pca_count = {"pca": components, "mnf": 0, "mixed": components // 2}[kind]
        parts = []
        if components > pca_count:
            parts.append(_leading_axes(self._signal, self._noise, components - pca_count))
        if pca_count:
            parts.append(_leading_axes(self._signal, None, pca_count))
        return self.centring.then(self._scale[:, None] * np.hstack(parts))


def fit_front_end(
    windows: Windows, kind: Kind, components: int = 20, normalise: bool = True
) -> FrontEnd:
    """Return one front end of the windows' `SpectralStatistics`."""
    return SpectralStatistics(windows, normalise).front_end(kind, components)


def _leading_axes(signal: np.ndarray, noise: np.ndarray | None, count: int) -> np.ndarray:
    """Return the axes of most signal, or of most signal to noise, whitened half way."""
    variances, axes = linalg.eigh(signal, noise)
    variances = variances[::-1][:count]
    axes = axes[:, ::-1][:, :count]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])
    half = np.sqrt(_unit_scale(variances))
    return axes * half / (np.sqrt(np.mean(variances * half**2)) or 1)


def _gauge(pixels: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the vector that measures brightness along the mean spectrum, or zeros for none.

    Centred data, such as principal components, has no brightness, and in fewer than four bands
    brightness is too much of what there is to know.
    """
    if len(mean) < 4 or not mean.any():
        return np.zeros_like(mean)
    gauge = mean / (mean @ mean)
    return gauge if np.mean(pixels @ gauge < -DARKEST) < 0.01 else np.zeros_like(mean)


def _covariance(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(0, dtype=np.float64)
    return centred.T @ centred / len(rows)


def _unit_scale(variance: np.ndarray) -> np.ndarray:
    """Return the factors that give unit variance, and zero for what is only rounding error."""
    alive = variance > 1e-10 * variance.max()
    return alive / np.sqrt(np.where(alive, variance, 1))


def _noise(spectra: np.ndarray, valid: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Return the noise covariance of standardised spectra, from differences of neighbours.

    Where those are few or none, it leans on what the other bands cannot predict of each band.
    """
    across = (spectra[:, :, 1:] - spectra[:, :, :-1])[valid[:, :, 1:] & valid[:, :, :-1]]
    along = (spectra[:, 1:] - spectra[:, :-1])[valid[:, 1:] & valid[:, :-1]]
    differences = np.concatenate([across, along])
    ridge = np.eye(len(signal))
    residual = np.diag(1 / np.diag(np.linalg.inv(signal + 1e-3 * ridge)))
    if len(differences) <= len(signal):
        return residual
    share = len(signal) / len(differences)
    return (1 - share) * _covariance(differences) / 2 + share * residual + 5e-3 * ridge
