"""Linear discriminant analysis with a shrunken covariance, which needs few labels."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.covariance import ledoit_wolf

ABSENT = -30.0  # the logit of a class without pixels


class Discriminant(NamedTuple):
    """Gives the logits `(x - mean) @ matrix + bias`, for classes that are equally common."""

    mean: np.ndarray  # [bands]
    matrix: np.ndarray  # [bands, classes]
    bias: np.ndarray  # [classes]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return (spectra - self.mean) @ self.matrix + self.bias


def fit_discriminant(spectra: np.ndarray, targets: np.ndarray, class_count: int) -> Discriminant:
    """Fit on `[pixels, bands]`. A class shapes the covariance as the root of its size."""
    mean = spectra.mean(0, dtype=np.float64)
    deviation = spectra.std(0, dtype=np.float64)
    deviation[deviation <= 1e-6 * np.abs(mean)] = np.inf  # a constant band says nothing
    standard = (spectra - mean) / deviation

    sizes = np.bincount(targets, minlength=class_count)
    centres = np.zeros((class_count, len(mean)))
    np.add.at(centres, targets, standard / sizes[targets, None])
    weights = sizes[targets] ** -0.5
    residuals = (standard - centres[targets]) * np.sqrt(weights / weights.mean())[:, None]

    spread = np.sqrt(((residuals**2).sum(0) + 0.01) / len(residuals))  # never 0, even for one pixel
    correlation = ledoit_wolf(residuals / spread, assume_centered=True)[0]
    np.fill_diagonal(correlation, 1 + 1e-6)
    matrix = linalg.solve(correlation * np.outer(spread, spread), centres.T, assume_a="pos")
    bias = np.where(sizes, -(centres * matrix.T).sum(1) / 2, ABSENT)
    parts = (mean, matrix / deviation[:, None], bias)
    return Discriminant(*(part.astype(np.float32) for part in parts))
