"""Spectral front ends: standardised bands, PCA and MNF, after brightness is divided out."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import linalg

from elnas.scene.samples import Windows

Kind = Literal["bands", "pca", "mnf"]

DARKEST = 0.02  # of the mean spectrum's brightness; darker pixels are not brightened further
MAX_WINDOWS = 1500  # that the statistics are taken from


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

    def brightness(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(1 + (values - self.mean) @ self.gauge, DARKEST)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) @ self.matrix / self.brightness(values)[..., None]

    def then(self, matrix: np.ndarray) -> "FrontEnd":
        """This front end with a linear map folded in after it."""
        return replace(self, matrix=(self.matrix @ matrix).astype(np.float32))


def fit_front_end(
    windows: Windows, kind: Kind, components: int = 20, normalise: bool = True
) -> FrontEnd:
    """Fit on the valid pixels of training windows. Every feature has unit variance there."""
    windows = windows[:: -(-len(windows) // MAX_WINDOWS)]
    pixels = windows.values[windows.valid]
    mean = pixels.mean(0, dtype=np.float64)
    gauge = _gauge(pixels, mean) if normalise else np.zeros_like(mean)
    matrix = np.eye(len(mean)) - np.outer(gauge, mean)
    front = FrontEnd(*(array.astype(np.float32) for array in (mean, matrix, gauge)))
    spectra = front(windows.values)
    signal = _covariance(spectra[windows.valid])
    if kind == "bands":
        return front.then(np.diag(_unit_scale(np.diag(signal))))
    noise = _noise(spectra, windows, signal) if kind == "mnf" else None
    axes = linalg.eigh(signal, noise)[1][:, ::-1][:, :components]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])
    return front.then(axes * _unit_scale(np.einsum("bf,bf->f", axes, signal @ axes)))


def _gauge(pixels: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Measures brightness along the mean spectrum; zero for data that has none to divide out.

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
    """The factors that give unit variance, and zero for what is only rounding error."""
    alive = variance > 1e-10 * variance.max()
    return alive / np.sqrt(np.where(alive, variance, 1))


def _noise(spectra: np.ndarray, windows: Windows, signal: np.ndarray) -> np.ndarray:
    """Noise covariance from differences of neighbours, or within classes where there are none."""
    valid = windows.valid
    across = (spectra[:, :, 1:] - spectra[:, :, :-1])[valid[:, :, 1:] & valid[:, :, :-1]]
    along = (spectra[:, 1:] - spectra[:, :-1])[valid[:, 1:] & valid[:, :-1]]
    differences = np.concatenate([across, along])
    if not len(differences):
        differences = spectra[:, windows.radius, windows.radius].copy()
        for target in np.unique(windows.targets):
            differences[windows.targets == target] -= differences[windows.targets == target].mean(0)
    noise = _covariance(differences)
    shrinkage = min(1.0, 1e-3 + len(noise) / len(differences))
    floor = 1e-6 * np.diag(signal) + 1e-9 * np.trace(signal) / len(signal) + 1e-30
    return (1 - shrinkage) * noise + np.diag(shrinkage * np.diag(noise) + floor)
