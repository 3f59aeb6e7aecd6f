"""Novelty: the squared Mahalanobis distance from a spectrum to the nearest known class."""

from dataclasses import dataclass

import numpy as np

from elnas.features.front import FrontEnd, fit_front_end
from elnas.scene.sampling.held_out import fit_and_judge_sets
from elnas.scene.sampling.samples import Samples, Windows

COMPONENTS = 6  # of the MNF; later ones add more noise than they tell materials apart
KNOWN_SHARE = 0.97  # of validation pixels, and of similar scene pixels, below the threshold
NEAR = 5.0  # times the threshold; a scene pixel beyond this is another material


@dataclass(frozen=True)
class Novelty:
    """Class centres in a whitened space, scaled so that the threshold is 1."""

    front: FrontEnd
    centres: np.ndarray  # [classes, features]

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return ((self.front(spectra)[..., None, :] - self.centres) ** 2).sum(-1).min(-1)


def fit_novelty(samples: Samples, seed: int = 0, normalise: bool = True) -> Novelty:
    """Fit on the training pixels, with the threshold from held-out and scene pixels."""
    front = fit_front_end(samples.train, "mnf", COMPONENTS, normalise)
    pairs = fit_and_judge_sets(samples, seed)
    distances = np.concatenate([_whiten(front, fit)(judged.centres) for fit, judged in pairs])
    threshold = max(float(np.quantile(distances, KNOWN_SHARE)), 1.0)
    novelty = _whiten(front, samples.train)
    if samples.scene_spectra is not None:
        threshold = _widened(threshold, novelty(samples.scene_spectra))
    scale = threshold**-0.5
    return Novelty(
        novelty.front.then(scale * np.eye(front.matrix.shape[1])), novelty.centres * scale
    )


def _widened(threshold: float, distances: np.ndarray) -> float:
    """Raise the threshold to cover nearby scene pixels, since labels are purer than classes."""
    while len(near := distances[distances < NEAR * threshold]):
        wider = float(np.quantile(near, KNOWN_SHARE))
        if wider <= threshold:
            break
        threshold = wider
    return threshold


def _whiten(front: FrontEnd, windows: Windows) -> Novelty:
    """Return the classes' centres in a space in which a class has unit variance."""
    features = front(windows.centres).astype(np.float64)
    present, targets = np.unique(windows.targets, return_inverse=True)
    centres = np.stack([features[targets == k].mean(0) for k in range(len(present))])
    residuals = features - centres[targets]
    prior = 0.1 * features.shape[1] * np.eye(features.shape[1])
    within = (residuals.T @ residuals + prior) / (len(features) - len(present) + len(prior))
    whitener = np.linalg.inv(np.linalg.cholesky(within)).T
    return Novelty(front.then(whitener), (centres @ whitener).astype(np.float32))
