"""Weights on the simplex for a bank of kernels `[H, n, n]`."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

DUALITY_GAP = 0.01  # of the objective
MOST_STEPS = 40


class Dual(NamedTuple):
    """The one-against-one SVMs of one combined kernel."""

    objective: float
    gradient: np.ndarray  # in the kernel weights


def pair_coefficients(svm: SVC) -> np.ndarray:
    """`[support vectors, class pairs]`: positive decisions vote for a pair's first class."""
    owner = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)[:, None]
    first, second = np.triu_indices(len(svm.classes_), 1)
    dual = svm.dual_coef_.T * (-1 if len(svm.classes_) == 2 else 1)
    return (owner == first) * dual[:, second - 1] + (owner == second) * dual[:, first]


def solve_dual(bank: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float) -> Dual:
    svm = SVC(C=C, kernel="precomputed", tol=1e-4).fit(np.tensordot(weights, bank, 1), y)
    coefficients = np.zeros((len(y), len(svm.intercept_)))
    coefficients[svm.support_] = pair_coefficients(svm)
    gradient = -np.tensordot(bank, coefficients @ coefficients.T, 2) / 2
    return Dual(np.abs(coefficients).sum() + weights @ gradient, gradient)


def duality_gap(dual: Dual, weights: np.ndarray) -> float:
    return float((weights @ dual.gradient - dual.gradient.min()) / dual.objective)


def simple_mkl(bank: np.ndarray, y: np.ndarray, C: float) -> np.ndarray:
    """Reduced-gradient descent on the SVMs' dual objective, until the duality gap is small."""
    weights = np.full(len(bank), 1 / len(bank))
    dual, length = solve_dual(bank, y, weights, C), 1.0
    for _ in range(MOST_STEPS):
        if not dual.objective > 0 or duality_gap(dual, weights) < DUALITY_GAP:
            break
        largest = weights.argmax()
        direction = dual.gradient[largest] - dual.gradient
        direction[(weights == 0) & (direction < 0)] = 0
        direction[largest] = -direction.sum()
        direction /= np.abs(direction).max()
        falling = direction < 0
        edge = float(np.min(weights[falling] / -direction[falling]))
        while True:
            trial = weights + min(length, edge) * direction
            trial[trial < 1e-9] = 0
            if (found := solve_dual(bank, y, trial, C)).objective <= dual.objective:
                break
            if (length := min(length, edge) / 3) < 1e-4:
                return weights
        weights, dual, length = trial / trial.sum(), found, min(2 * length, 1)
    return weights


def nmf_weights(bank: np.ndarray, kernelised: bool = False) -> np.ndarray:
    """The rank-one non-negative factor of the kernels, each taken as one long vector.

    For non-negative data that factor is the leading eigenvector of the vectors' Gram matrix.
    Kernel NMF replaces this matrix by a Gaussian kernel between the vectors.
    """
    vectors = bank.reshape(len(bank), -1)
    gram = vectors @ vectors.T
    if kernelised:
        distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
        gram = np.exp(-distances / max(distances.mean(), 1e-12))
    factor = np.abs(np.linalg.eigh(gram)[1][:, -1])
    return factor / factor.sum()
