"""The preview's model: two of the cheap teachers, which are fitted in milliseconds.

It averages the probabilities of shrinkage LDA and of a least-squares kernel machine on a few
landmarks. Each gets a temperature from held-out labels. The kernel is `1 / (1 + steepness × d²)`,
which is several times cheaper than a Gaussian one.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg

from elnas.features.discriminant import fit_discriminant
from elnas.features.novelty import KNOWN_SHARE
from elnas.features.temperature import fit_inverse_temperature
from elnas.labelling.feature_tiles import Tile
from elnas.scene.sampling.samples import Windows, rank_in_group, thin

MAX_PIXELS = 2400  # that it trains on
FOLDS = 3
LANDMARKS = 64  # or five for each class, if that is more
KERNEL_STEEPNESS = 0.3  # in units of the features' total variance
KERNEL_RIDGE = 0.03
KERNEL_MARGIN = 8.0  # the target logit of a pixel's own class
KERNEL_WEIGHT = 0.75  # the rest is LDA's
MIN_EXPONENT = -40.0  # keeps exp out of the denormal range, where arithmetic is very slow
BATCH = 4096  # pixels whose kernel values fit in a core's cache
NOVELTY_FEATURES = 7  # the later ones are mostly noise
NOVELTY_RIDGE = 0.1  # added to the variances within a class, since strokes are purer than classes
NOVELTY_MARGIN = 2.0  # the threshold, over the distance that nearly all labels stay within
NOVELTY_DOUBLINGS = 5  # above the threshold, that the novelty layer tells apart

LayerName = Literal["preview", "doubt", "novelty"]


class Teachers(NamedTuple):
    """Both models as matrices over `[features, squared norm, 1]`, with pixels as columns."""

    denominators: np.ndarray  # gives the reciprocal of the kernel at each landmark
    votes: np.ndarray  # gives logits from those kernel values
    vote_bias: np.ndarray
    linear: np.ndarray  # gives LDA's logits

    def logits(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel machine's and LDA's `[classes, pixels]`."""
        kernel = _kernel(self.denominators, inputs)
        return self.votes @ kernel + self.vote_bias, self.linear @ inputs


class Distances(NamedTuple):
    """The squared Mahalanobis distance to the nearest class centre."""

    whitener: np.ndarray
    centres: np.ndarray  # [classes, features], whitened

    def __call__(self, features: np.ndarray) -> np.ndarray:
        whitened = self.whitener @ features
        gaps = (self.centres**2).sum(1)[:, None] - 2 * self.centres @ whitened
        return gaps.min(0) + (whitened**2).sum(0)


class PreviewModel:
    """Classifies features. It is fitted on windows of radius 0, whose targets index `class_ids`."""

    def __init__(self, windows: Windows, class_ids: np.ndarray) -> None:
        self.class_ids = class_ids
        count = len(class_ids)
        self._teachers = _fit(windows, count)
        self._inverse_temperatures = _fit_temperatures(windows, count)
        self._novelty = _fit_novelty(windows.centres[:, :NOVELTY_FEATURES], windows.targets)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return `[classes, pixels]` for `[features, pixels]`."""
        kernel, linear = self._teachers.logits(_inputs(features))
        kernel_factor, linear_factor = self._inverse_temperatures
        probabilities = _softmax(kernel, kernel_factor, KERNEL_WEIGHT)
        probabilities += _softmax(linear, linear_factor, 1 - KERNEL_WEIGHT)
        return probabilities

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """Return how far each pixel is from every class. Above 1, it is novel."""
        return self._novelty(features[:NOVELTY_FEATURES])

    def layer(self, name: LayerName, tile: Tile) -> np.ndarray:
        """Return a layer as uint16, with 0 for nodata.

        The preview holds class indices from 1. Doubt runs from 1 to 255 at a tie, and novelty from
        0 below its threshold to 255.
        """
        levels = {"preview": self._best, "doubt": self._doubt, "novelty": self._novelty_level}[name]
        return _in_batches(levels, tile).astype(np.uint16) * tile.valid

    def scores(self, tile: Tile) -> np.ndarray:
        """Return `[classes + 1, rows, cols]`: the probabilities and novelty, NaN at nodata."""
        scores = np.vstack(
            [_in_batches(self.probabilities, tile), [_in_batches(self.novelty, tile)]]
        )
        return np.where(tile.valid, scores, np.nan)

    def _best(self, features: np.ndarray) -> np.ndarray:
        probabilities = self.probabilities(features)
        ranks = np.arange(1, len(probabilities) + 1, dtype=np.uint16)[:, None]
        return ((probabilities == probabilities.max(0)) * ranks).max(0)  # argmax is slower here

    def _doubt(self, features: np.ndarray) -> np.ndarray:
        probabilities = self.probabilities(features)
        best = probabilities.max(0)
        second = (probabilities * (probabilities < best)).max(0)
        return 1 + 254 * (1 - best + second).clip(0, 1)

    def _novelty_level(self, features: np.ndarray) -> np.ndarray:
        doublings = np.log2(self.novelty(features).clip(1, 2**NOVELTY_DOUBLINGS))
        return np.ceil(doublings * (255 / NOVELTY_DOUBLINGS))


def _fit(windows: Windows, class_count: int) -> Teachers:
    features, targets = windows.centres, windows.targets
    lda = fit_discriminant(features, targets, class_count)
    bias = lda.bias - lda.mean @ lda.matrix
    linear = np.column_stack([lda.matrix.T, np.zeros(class_count), bias])

    chosen = thin(targets, max(LANDMARKS, 5 * class_count), np.random.default_rng(0))
    landmarks = features[chosen].astype(np.float64)
    steepness = KERNEL_STEEPNESS / max(float(features.var(0).sum()), 1e-9)
    terms = [-2 * landmarks, np.ones(len(landmarks)), (landmarks**2).sum(1) + 1 / steepness]
    denominators = steepness * np.column_stack(terms)
    kernel = _kernel(denominators, _inputs(features.T)) + 1  # the constant acts as a bias
    gram = _kernel(denominators, _inputs(landmarks.T)) + 1
    weighted = kernel * _balance(targets)
    system = weighted @ kernel.T + KERNEL_RIDGE * gram + 1e-3 * np.eye(len(gram))
    truth = KERNEL_MARGIN * np.eye(class_count)[targets]
    votes = linalg.solve(system, weighted @ truth, assume_a="pos").T
    parts = denominators, votes, votes.sum(1, keepdims=True), linear
    return Teachers(*(part.astype(np.float32) for part in parts))


def _fit_temperatures(windows: Windows, class_count: int) -> list[float]:
    """Return each teacher's 1/T. A fold is a run of a class's pixels, so mostly whole strokes."""
    sizes = np.bincount(windows.targets)[windows.targets]
    folds = np.where(sizes > 1, FOLDS * rank_in_group(windows.targets) // sizes, -1)
    pairs = [(windows[folds != fold], windows[folds == fold]) for fold in range(FOLDS)]
    pairs = [pair for pair in pairs if len(pair[1])] or [(windows, windows)]
    logits = [_fit(train, class_count).logits(_inputs(held.centres.T)) for train, held in pairs]
    targets = np.concatenate([held.targets for _, held in pairs])
    return [
        fit_inverse_temperature(np.hstack(own).T, targets)[0] for own in zip(*logits, strict=True)
    ]


def _fit_novelty(features: np.ndarray, targets: np.ndarray) -> Distances:
    """Return distances that are scaled to a threshold of 1.

    A trained model's novelty uses the components of its labels, and widens its threshold to cover
    the scene. Here that would hide the very materials that still lack a class.
    """
    centres = np.stack([features[targets == key].mean(0) for key in range(targets.max() + 1)])
    residuals = features - centres[targets]
    within = residuals.T @ residuals / len(residuals) + NOVELTY_RIDGE * np.eye(features.shape[1])
    whitener = np.linalg.inv(np.linalg.cholesky(within))
    own = Distances(whitener, centres @ whitener.T)(features.T)
    threshold = NOVELTY_MARGIN * max(np.quantile(own, KNOWN_SHARE), features.shape[1])
    whitener = (whitener / np.sqrt(threshold)).astype(np.float32)
    return Distances(whitener, centres @ whitener.T)


def _balance(targets: np.ndarray) -> np.ndarray:
    """Return pixel weights under which a class counts as the root of its size, as in training."""
    weights = np.bincount(targets)[targets] ** -0.5
    return weights / weights.mean()


def _inputs(features: np.ndarray) -> np.ndarray:
    norms = np.einsum("fp,fp->p", features, features)
    return np.vstack([features, norms, np.ones_like(norms)])


def _kernel(denominators: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    values = denominators @ inputs
    return np.divide(1, values, out=values)


def _softmax(logits: np.ndarray, factor: float, total: float) -> np.ndarray:
    """Return `total` times the softmax of `factor * logits`, computed in place."""
    logits -= logits.max(0)
    logits *= factor
    shares = np.exp(np.maximum(logits, MIN_EXPONENT, out=logits), out=logits)
    shares *= total / shares.sum(0)
    return shares


def _in_batches(function: Callable[[np.ndarray], np.ndarray], tile: Tile) -> np.ndarray:
    """Apply a function of `[features, pixels]` to a tile, and return `[..., rows, cols]`."""
    features = tile.features.reshape(len(tile.features), -1)
    starts = range(0, tile.valid.size, BATCH)
    values = np.concatenate([function(features[:, i : i + BATCH]) for i in starts], axis=-1)
    return values.reshape(*values.shape[:-1], *tile.valid.shape)
