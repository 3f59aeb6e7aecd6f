"""The multiple-kernel SVM, as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from elnas.kernels.weights import nmf_weights, pair_coefficients, simple_mkl

SCALES = tuple(2 ** (step / 2) for step in range(-2, 8))
FOLDS = 3
CHUNK = 2048  # pixels whose kernel values are held at once


class MultipleKernelSVC(ClassifierMixin, BaseEstimator):
    """An SVM on Σ d_h k_h, with one Gaussian or quadratic kernel for each scale σ_h.

    `metric` is a transformer such as `LMNN()`, or None for the Euclidean distance. After it, the
    features are centred and scaled to a mean squared distance of 1, which is the unit of `scales`.
    `weighting` is "equal", "simplex" (SimpleMKL), "nmf", "knmf", or "single" for the one kernel
    that cross-validation prefers. Cross-validation also picks C among `Cs`.
    """

    def __init__(
        self,
        kernel: str = "gaussian",
        metric: Any = None,
        weighting: str = "simplex",
        scales: Sequence[float] = SCALES,
        Cs: Sequence[float] = (10.0, 100.0, 1000.0),
    ) -> None:
        self.kernel, self.metric, self.weighting = kernel, metric, weighting
        self.scales, self.Cs = scales, Cs

    def fit(self, X: Any, y: Any) -> "MultipleKernelSVC":
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("An SVM needs two classes; got 1 class.")
        if self.kernel not in ("gaussian", "polynomial"):
            raise ValueError(f"kernel is 'gaussian' or 'polynomial', not {self.kernel!r}.")
        root = (
            np.eye(X.shape[1]) if self.metric is None else clone(self.metric).fit(X, y).components_
        )
        self.mean_ = X.mean(0)
        self.components_ = root / (np.sqrt(2 * (X @ root.T).var(0).sum()) or 1.0)
        points = (X - self.mean_) @ self.components_.T
        base = self._base(points, points)
        bank = np.stack([self._kernel(base, scale) for scale in self.scales])
        self.weights_, self.C_ = self._choose(bank, y)
        self.svm_ = SVC(C=self.C_, kernel="precomputed", break_ties=True)
        self.svm_.fit(np.tensordot(self.weights_, bank, 1), y)
        self.support_vectors_ = points[self.svm_.support_]
        self.pair_coefficients_ = pair_coefficients(self.svm_)
        self.pair_intercepts_ = self.svm_.intercept_ * (-1 if len(self.classes_) == 2 else 1)
        return self

    def predict(self, X: Any) -> np.ndarray:
        indices = [self.svm_.predict(kernel) for kernel in self._kernels(X)]
        return self.classes_[np.concatenate(indices)]

    def decision_function(self, X: Any) -> np.ndarray:
        return np.concatenate([self.svm_.decision_function(k) for k in self._kernels(X)])

    def pair_decisions(self, X: Any) -> np.ndarray:
        """`[n, class pairs]`, positive for a pair's first class."""
        kernels = (kernel[:, self.svm_.support_] for kernel in self._kernels(X))
        return (
            np.concatenate([k @ self.pair_coefficients_ for k in kernels]) + self.pair_intercepts_
        )

    def _kernels(self, X: Any) -> Any:
        """The combined kernel in chunks; the SVM reads only the support vectors' columns."""
        check_is_fitted(self)
        points = (validate_data(self, X, reset=False) - self.mean_) @ self.components_.T
        for start in range(0, len(points), CHUNK):
            base = self._base(points[start : start + CHUNK], self.support_vectors_)
            kernel = np.zeros((len(base), self.svm_.shape_fit_[0]))
            terms = zip(self.weights_, self.scales, strict=True)
            kernel[:, self.svm_.support_] = sum(w * self._kernel(base, s) for w, s in terms if w)
            yield kernel

    def _base(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.kernel == "gaussian":
            return euclidean_distances(points, others, squared=True)
        return points @ others.T

    def _kernel(self, base: np.ndarray, scale: float) -> np.ndarray:
        if self.kernel == "gaussian":
            return np.exp(np.maximum(base / (-2 * scale**2), -80))
        return ((scale**2 + base) / (scale**2 + 0.5)) ** 2  # about 1 on the diagonal

    def _choose(self, bank: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
        if self.weighting in ("equal", "simplex"):
            options = np.full((1, len(bank)), 1 / len(bank))
        elif self.weighting in ("nmf", "knmf"):
            options = nmf_weights(bank, self.weighting == "knmf")[None]
        elif self.weighting == "single":
            options = np.eye(len(bank))[::-1]
        else:
            raise ValueError(f"{self.weighting!r} is not a known weighting.")
        weights, C = max(
            ((weights, C) for weights in options for C in self.Cs),
            key=lambda pair: _cross_validate(np.tensordot(pair[0], bank, 1), y, pair[1]),
        )
        return (simple_mkl(bank, y, C) if self.weighting == "simplex" else weights), C


def _cross_validate(kernel: np.ndarray, y: np.ndarray, C: float) -> int:
    """The right answers over stratified folds. A class of one pixel trains in all of them."""
    fold = np.empty(len(y), int)
    fold[np.argsort(y, kind="stable")] = np.arange(len(y)) % FOLDS
    fold[np.bincount(y)[y] == 1] = -1
    right = 0
    for held in (fold == index for index in np.unique(fold[fold >= 0])):
        svm = SVC(C=C, kernel="precomputed").fit(kernel[np.ix_(~held, ~held)], y[~held])
        right += int((svm.predict(kernel[np.ix_(held, ~held)]) == y[held]).sum())
    return right
