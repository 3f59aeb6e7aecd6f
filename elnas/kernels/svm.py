"""The multiple-kernel SVM, as a scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from elnas.kernels.weights import (
    combine,
    nmf_weights,
    pair_coefficients,
    pair_intercepts,
    simple_mkl,
)

SCALES = tuple(2 ** (step / 2) for step in range(-2, 8))
FOLDS = 3
CHUNK = 2048  # pixels whose kernel values are held at once


class MultipleKernelSVC(ClassifierMixin, BaseEstimator):
    """An SVM on the kernel Σ d_h k_h, with one kernel k_h for each scale σ_h.

    After `fit`, `weights_` holds the d_h and `C_` the chosen C.

    Args:
        kernel: "gaussian", or "polynomial" for quadratic kernels.
        metric: A transformer such as `LMNN()`, or None for the Euclidean distance.
        weighting: How the d_h are found: "equal", "simplex" (SimpleMKL), "nmf", "knmf", or
            "single" for the one kernel that cross-validation prefers.
        scales: The σ_h. Their unit is the root mean squared distance between the training points,
            under the metric.
        Cs: The SVM's penalties, of which cross-validation picks one.
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        metric: Any = None,
        weighting: str = "simplex",
        scales: Sequence[float] = SCALES,
        Cs: Sequence[float] = (10.0, 100.0, 1000.0),
    ) -> None:
        self.kernel = kernel
        self.metric = metric
        self.weighting = weighting
        self.scales = scales
        self.Cs = Cs

    def fit(self, X: Any, y: Any) -> "MultipleKernelSVC":
        """Fit on the rows of `X` and their classes `y`, and return the estimator."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("An SVM needs two classes; got 1 class.")
        if self.kernel not in ("gaussian", "polynomial"):
            raise ValueError(f"kernel is 'gaussian' or 'polynomial', not {self.kernel!r}.")

        if self.metric is None:
            root = np.eye(X.shape[1])
        else:
            root = clone(self.metric).fit(X, y).components_
        rms_distance = np.sqrt(2 * (X @ root.T).var(0).sum()) or 1.0
        self.mean_ = X.mean(0)
        self.components_ = root / rms_distance
        points = (X - self.mean_) @ self.components_.T

        pairwise = self._pairwise(points, points)
        bank = np.stack([self._kernel(pairwise, scale) for scale in self.scales])
        self.weights_, self.C_ = self._choose_weights_and_penalty(bank, y)
        self.svm_ = SVC(C=self.C_, kernel="precomputed", break_ties=True)
        self.svm_.fit(combine(bank, self.weights_), y)
        self.support_vectors_ = points[self.svm_.support_]
        self.pair_coefficients_ = pair_coefficients(self.svm_)
        self.pair_intercepts_ = pair_intercepts(self.svm_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row, by the votes of one SVM for each pair of classes."""
        indices = [self.svm_.predict(kernel) for kernel in self._combined_kernel(X)]
        return self.classes_[np.concatenate(indices)]

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for each class, as scikit-learn's `SVC` gives it."""
        scores = [self.svm_.decision_function(kernel) for kernel in self._combined_kernel(X)]
        return np.concatenate(scores)

    def pair_decisions(self, X: Any) -> np.ndarray:
        """The `[n, class pairs]` decisions of the SVMs, positive for a pair's first class."""
        sums = [
            kernel[:, self.svm_.support_] @ self.pair_coefficients_
            for kernel in self._combined_kernel(X)
        ]
        return np.concatenate(sums) + self.pair_intercepts_

    def _combined_kernel(self, X: Any) -> Iterator[np.ndarray]:
        """The kernel between chunks of `X` and the training points.

        Only the support vectors' columns are filled, since the SVM reads no others.
        """
        check_is_fitted(self)
        points = (validate_data(self, X, reset=False) - self.mean_) @ self.components_.T
        for start in range(0, len(points), CHUNK):
            pairwise = self._pairwise(points[start : start + CHUNK], self.support_vectors_)
            kernel = np.zeros((len(pairwise), self.svm_.shape_fit_[0]))
            kernel[:, self.svm_.support_] = sum(
                weight * self._kernel(pairwise, scale)
                for weight, scale in zip(self.weights_, self.scales, strict=True)
                if weight
            )
            yield kernel

    def _pairwise(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """What the kernels of all scales are functions of: squared distances, or dot products."""
        if self.kernel == "gaussian":
            return euclidean_distances(points, others, squared=True)
        return points @ others.T

    def _kernel(self, pairwise: np.ndarray, scale: float) -> np.ndarray:
        if self.kernel == "gaussian":
            return np.exp(np.maximum(pairwise / (-2 * scale**2), -80))  # lower would be subnormal
        return ((scale**2 + pairwise) / (scale**2 + 0.5)) ** 2  # about 1 on the diagonal

    def _choose_weights_and_penalty(
        self, bank: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The kernels' weights and C. SimpleMKL takes the C that is best for equal weights."""
        if self.weighting in ("equal", "simplex"):
            candidates = np.full((1, len(bank)), 1 / len(bank))
        elif self.weighting in ("nmf", "knmf"):
            candidates = nmf_weights(bank, kernelised=self.weighting == "knmf")[None]
        elif self.weighting == "single":
            candidates = np.eye(len(bank))[::-1]  # the widest kernel wins a tie
        else:
            raise ValueError(f"{self.weighting!r} is not a known weighting.")
        weights, C = max(
            ((weights, C) for weights in candidates for C in self.Cs),
            key=lambda choice: _count_correct(combine(bank, choice[0]), y, C=choice[1]),
        )
        if self.weighting == "simplex":
            weights = simple_mkl(bank, y, C)
        return weights, C


def _count_correct(kernel: np.ndarray, y: np.ndarray, C: float) -> int:
    """How many points are classified correctly over stratified folds.

    A class of one point trains in all of them.
    """
    fold = np.empty(len(y), int)
    fold[np.argsort(y, kind="stable")] = np.arange(len(y)) % FOLDS
    fold[np.bincount(y)[y] == 1] = -1
    correct = 0
    for index in np.unique(fold[fold >= 0]):
        held = fold == index
        svm = SVC(C=C, kernel="precomputed").fit(kernel[np.ix_(~held, ~held)], y[~held])
        correct += int((svm.predict(kernel[np.ix_(held, ~held)]) == y[held]).sum())
    return correct
