"""Weights for a bank of kernels `[kernels, n, n]`. They are not negative, and add up to 1."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

DUALITY_GAP = 0.01  # of the objective
MAX_STEPS = 40
MIN_STEP = 1e-4


class Dual(NamedTuple):
    """The summed dual objective of the one-against-one SVMs on one combined kernel."""

    objective: float
    gradient: np.ndarray  # in the kernel weights


def combine(bank: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The `[n, n]` weighted sum of the kernels."""
    return np.tensordot(weights, bank, 1)


def pair_coefficients(svm: SVC) -> np.ndarray:
    """The `[support vectors, class pairs]` dual coefficients, positive for a pair's first class."""
    owner = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)[:, None]
    first, second = np.triu_indices(len(svm.classes_), 1)
    dual = _first_class_sign(svm) * svm.dual_coef_.T
    return (owner == first) * dual[:, second - 1] + (owner == second) * dual[:, first]


def pair_intercepts(svm: SVC) -> np.ndarray:
    """The intercept of each pair of classes, with the sign of `pair_coefficients`."""
    return _first_class_sign(svm) * svm.intercept_


def _first_class_sign(svm: SVC) -> int:
    """scikit-learn's decisions are positive for a pair's first class, unless there is one pair."""
    return -1 if len(svm.classes_) == 2 else 1


def solve_dual(bank: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float) -> Dual:
    """Fit the SVMs on the kernel that `weights` give, and return their objective."""
    svm = SVC(C=C, kernel="precomputed", tol=1e-4).fit(combine(bank, weights), y)
    coefficients = np.zeros((len(y), len(svm.intercept_)))
    coefficients[svm.support_] = pair_coefficients(svm)
    gradient = -np.tensordot(bank, coefficients @ coefficients.T, 2) / 2
    return Dual(np.abs(coefficients).sum() + weights @ gradient, gradient)


def duality_gap(dual: Dual, weights: np.ndarray) -> float:
    """The most that other weights could lower the objective by, as a share of it."""
    return float((weights @ dual.gradient - dual.gradient.min()) / dual.objective)


def simple_mkl(bank: np.ndarray, y: np.ndarray, C: float) -> np.ndarray:
    """SimpleMKL's weights: reduced-gradient descent, until the duality gap is small."""
    weights = np.full(len(bank), 1 / len(bank))
    dual = solve_dual(bank, y, weights, C)
    step = 1.0
    for _ in range(MAX_STEPS):
        if not dual.objective > 0 or duality_gap(dual, weights) < DUALITY_GAP:
            break
        direction = _descent_direction(dual.gradient, weights)
        falling = direction < 0
        step_to_zero = float(np.min(weights[falling] / -direction[falling]))
        while True:
            trial = weights + min(step, step_to_zero) * direction
            trial[trial < 1e-9] = 0
            trial_dual = solve_dual(bank, y, trial, C)
            if trial_dual.objective <= dual.objective:
                break
            step = min(step, step_to_zero) / 3
            if step < MIN_STEP:
                return weights
        weights = trial / trial.sum()
        dual = trial_dual
        step = min(2 * step, 1)
    return weights


def _descent_direction(gradient: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A direction downhill that keeps the weights' sum, and lowers no weight that is 0."""
    largest = weights.argmax()
    direction = gradient[largest] - gradient
    direction[(weights == 0) & (direction < 0)] = 0
    direction[largest] = -direction.sum()
    return direction / np.abs(direction).max()


def nmf_weights(bank: np.ndarray, kernelised: bool = False) -> np.ndarray:
    """The rank-one non-negative factor of the kernels, each taken as one long vector.

    For non-negative data that factor is the leading eigenvector of the vectors' Gram matrix.
    With `kernelised`, a Gaussian kernel between the vectors takes that matrix's place.
    """
    vectors = bank.reshape(len(bank), -1)
    gram = vectors @ vectors.T
    if kernelised:
        distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
        gram = np.exp(-distances / max(distances.mean(), 1e-12))
    factor = np.abs(np.linalg.eigh(gram).eigenvectors[:, -1])
    return factor / factor.sum()
