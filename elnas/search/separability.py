"""How well a set of bands keeps the classes apart, as the search for bands judges it.

A class is a few clusters of spectra, since a belt or a town holds several materials. All clusters
share one covariance, so the confusion of two follows from their Mahalanobis distance.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import linalg
from scipy.cluster.vq import kmeans, vq
from scipy.spatial.distance import pdist

from elnas.features.window import Window
from elnas.network.head import window_shares
from elnas.scene.sampling.pixels import PRIOR, class_weights
from elnas.scene.sampling.samples import rank_in_group, thin
from elnas.training.inputs import TrainingSet
from elnas.training.teachers import FIELD_DECAY, FIELD_EDGE_STOP

MAX_WINDOWS = 4000
LIGHT_DEVIATION = 0.25  # of the log brightness; a class keeps its name in other light
NOISE_SHARE = 0.5  # of the variance within a window, which voting does not average away
SHRINKAGE = 0.02  # of the variance in a band that the others cannot predict
RIDGE = 1e-6  # of a band's variance
CLUSTERS = 10  # of a class, at most
CLUSTER_WINDOWS = 4  # on average, at least
MAX_PAIRS = 3000  # of clusters; the nearest ones count
TAIL = 20.0  # degrees of freedom: real classes have more outliers than Gaussians do


class Separability:
    """Gives the expected confusion of any set of bands. Bands are positions in the samples."""

    def __init__(self, data: TrainingSet, seed: int) -> None:
        rng = np.random.default_rng(seed)
        chosen = thin(data.table.targets, MAX_WINDOWS, rng)
        targets = data.table.targets[chosen]
        spectra, noise, light = _window_spectra(data, chosen)
        clusters = _cluster(spectra, targets, rng)
        sizes = np.bincount(clusters)
        means = np.zeros((len(sizes), spectra.shape[1]))
        np.add.at(means, clusters, spectra / sizes[clusters, None])
        residuals = spectra - means[clusters]
        within = residuals.T @ residuals / len(residuals)
        unexplained = 1 / np.diag(np.linalg.inv(within + noise + RIDGE * np.eye(len(within))))
        self._covariance = (
            within
            + NOISE_SHARE * noise
            + np.outer(light, light)
            + np.diag(SHRINKAGE * unexplained + RIDGE)
        )
        shares = np.bincount(clusters, class_weights(targets, data.label_counts, PRIOR))
        classes = np.zeros(len(sizes), int)
        classes[clusters] = targets
        first, second = _rival_pairs(means, classes, self._covariance)
        self._differences = means[first] - means[second]  # [pairs, bands]
        self._pair_weights = np.sqrt(shares[first] * shares[second])

    def confusion(self, bands: Sequence[int]) -> float:
        """Return the confusion with these bands."""
        whitened = self._whiten(bands, self._differences[:, bands].T)
        return float(self._confusion(np.square(whitened).sum(0)))

    def confusion_with_each(self, bands: Sequence[int]) -> np.ndarray:
        """Return the confusion with these bands and each band in turn, infinite for their own.

        A band adds what the others cannot predict of it, which needs no new factorisation.
        """
        differences = self._whiten(bands, self._differences[:, bands].T)
        covariances = self._whiten(bands, self._covariance[bands])
        new_differences = self._differences - differences.T @ covariances
        new_variances = np.diag(self._covariance) - np.square(covariances).sum(0)
        gains = np.square(new_differences) / np.maximum(new_variances, RIDGE)
        confusions = self._confusion(np.square(differences).sum(0) + gains.T)
        confusions[bands] = np.inf
        return confusions

    def _whiten(self, bands: Sequence[int], columns: np.ndarray) -> np.ndarray:
        if not len(bands):
            return columns
        root = np.linalg.cholesky(self._covariance[np.ix_(bands, bands)])
        return linalg.solve_triangular(root, columns, lower=True, check_finite=False)

    def _confusion(self, squared_distances: np.ndarray) -> np.ndarray:
        """Return the weighted sum over the last axis, which has the pairs of clusters."""
        return (1 + squared_distances / (4 * TAIL)) ** (-TAIL / 2) @ self._pair_weights


def _window_spectra(
    data: TrainingSet, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the windows' mean spectra, the covariance within them, and the effect of the light.

    As in a network, brightness is divided out and counts by its logarithm, and a window stops at
    edges. The unit is each band's deviation.
    """
    table = data.table
    centring = data.statistics.centring
    brightness = centring.brightness(table.spectra)[:, None]
    pixels = table.spectra / brightness + np.log(brightness) * centring.mean
    deviations = np.maximum(pixels.std(0, dtype=np.float64), 1e-30)
    pixels = (pixels - centring.mean) / deviations
    windows = table.windows[chosen]
    guide = torch.from_numpy(data.guide(table.spectra)[windows])
    shares = window_shares(guide, Window(table.radius, FIELD_DECAY, FIELD_EDGE_STOP)).numpy()
    windows = windows.reshape(len(windows), -1)
    means = np.stack([own @ pixels[window] for own, window in zip(shares, windows, strict=True)])
    weights = np.bincount(windows.ravel(), shares.ravel(), len(pixels))
    noise = ((pixels.T * weights) @ pixels - means.T @ means) / len(means)
    light = centring.normalises * LIGHT_DEVIATION * centring.mean / deviations
    return means, noise, light


def _cluster(spectra: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each spectrum's cluster, counted from 0. No cluster holds two classes."""
    clusters = CLUSTERS * targets
    for target in np.unique(targets):
        own = spectra[targets == target]
        count = min(len(own) // CLUSTER_WINDOWS, CLUSTERS)
        if count > 1:
            centres = kmeans(own, count, 3, seed=rng)[0]
            clusters[targets == target] += vq(own, centres)[0]
    return np.unique(clusters, return_inverse=True)[1]


def _rival_pairs(
    means: np.ndarray, classes: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of clusters of unlike classes.

    Where there are too many, each two classes keep their nearest ones: classes that all bands keep
    far apart may depend on a single band for it.
    """
    first, second = np.triu_indices(len(means), 1)
    whitened = linalg.solve_triangular(np.linalg.cholesky(covariance), means.T, lower=True)
    rivals = np.flatnonzero(classes[first] != classes[second])
    rivals = rivals[np.argsort(pdist(whitened.T)[rivals], kind="stable")]
    class_pairs = classes[first[rivals]] * len(classes) + classes[second[rivals]]
    kept = rivals[np.argsort(rank_in_group(class_pairs), kind="stable")[:MAX_PAIRS]]
    return first[kept], second[kept]
