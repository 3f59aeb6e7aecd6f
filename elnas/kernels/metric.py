"""Mahalanobis metrics M = LᵀL, learned by LMNN or ITML, as scikit-learn transformers.

Both start from the Euclidean metric and invert no covariance, so a singular one does no harm.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
MOST_PIXELS = 600  # the objectives take all pairs of these


def squared_distances(points: np.ndarray) -> np.ndarray:
    return euclidean_distances(points, squared=True)


def pair_gradient(root: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient in L of Σ w_ij ‖L(x_i − x_j)‖², through the pairs' graph Laplacian."""
    both = weights + weights.T
    return 2 * root @ (points.T @ (both.sum(1)[:, None] * points - both @ points))


def lmnn_loss(
    root: np.ndarray, points: np.ndarray, same: np.ndarray, neighbours: np.ndarray, push: float
) -> tuple[float, np.ndarray]:
    """Equation 2, for one pixel on average.

    `neighbours` is `[n, k]`; a pixel of a class that is too small lists itself in the spare places.
    """
    distances, own = squared_distances(points @ root.T), np.arange(len(points))[:, None]
    real = neighbours != own
    near = distances[own, neighbours]
    hinge = 1 + near[:, :, None] - np.where(same, np.inf, distances)[:, None, :]
    active = (hinge > 0) & real[:, :, None]
    weights = -push * active.sum(1, dtype=float)
    np.add.at(weights, (own, neighbours), real + push * active.sum(2))
    loss = near.sum() + push * hinge[active].sum()
    return loss / len(points), pair_gradient(root, points, weights) / len(points)


def itml_loss(
    root: np.ndarray, points: np.ndarray, same: np.ndarray, bounds: np.ndarray, slack: float
) -> tuple[float, np.ndarray]:
    """Equations 5 and 6, with each broken bound paid for by its own LogDet divergence."""
    ratio = (squared_distances(points @ root.T) + 1e-9) / np.where(same, *bounds)
    ratio = np.where(same == (ratio > 1), ratio, 1)
    share = slack * len(root) / np.where(same, same.sum(), max((~same).sum(), 1))
    loss = (root**2).sum() - 2 * np.linalg.slogdet(root)[1] - len(root)
    weights = share * (1 - 1 / ratio) / np.where(same, *bounds)
    return (
        loss + (share * (ratio - np.log(ratio) - 1)).sum(),
        2 * (root - np.linalg.pinv(root).T) + pair_gradient(root, points, weights),
    )


class _Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """After `fit`, `components_` is L."""

    max_iter: int

    @abstractmethod
    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective: ...

    def fit(self, X: Any, y: Any) -> "_Metric":
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        chosen = np.random.default_rng(0).permutation(len(X))[:MOST_PIXELS]
        size, scale = X.shape[1], np.sqrt(X.var(0).mean()) or 1.0
        objective = self._objective((X - X.mean(0))[chosen] / scale, y[chosen, None] == y[chosen])

        def flat(entries: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = objective(entries.reshape(size, size))
            return loss, gradient.ravel()

        limits = {"maxiter": self.max_iter, "ftol": 1e-5}
        best = minimize(flat, np.eye(size).ravel(), jac=True, method="L-BFGS-B", options=limits)
        self.components_, self.n_iter_ = best.x.reshape(size, size) / scale, max(best.nit, 1)
        self._n_features_out = size
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64) @ self.components_.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LMNN(_Metric):
    """Large-margin nearest neighbours. `stiffness` holds L near a multiple of the identity."""

    def __init__(
        self, n_neighbors: int = 3, push: float = 1.0, stiffness: float = 1.0, max_iter: int = 40
    ) -> None:
        self.n_neighbors, self.push = n_neighbors, push
        self.stiffness, self.max_iter = stiffness, max_iter

    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective:
        own = np.arange(len(points))[:, None]
        distances = np.where(same & (own != own.T), squared_distances(points), np.inf)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : self.n_neighbors]
        neighbours = np.where(np.isfinite(distances[own, nearest]), nearest, own)
        if (neighbours == own).all():
            return lambda root: (0.0, np.zeros_like(root))
        unit = np.sqrt(np.mean(distances[own, nearest], where=neighbours != own)) or 1.0
        weight = 1e3 * self.stiffness / len(points)

        def objective(root: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = lmnn_loss(root, points / unit, same, neighbours, self.push)
            bend = root - np.trace(root) / len(root) * np.eye(len(root))
            return loss + weight * (bend**2).sum(), gradient + 2 * weight * bend

        return objective


class ITML(_Metric):
    """Information-theoretic metric learning, with bounds at the 5th and 95th percentile."""

    def __init__(self, slack: float = 1.0, max_iter: int = 40) -> None:
        self.slack, self.max_iter = slack, max_iter

    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective:
        distances = squared_distances(points)
        apart = distances[distances > 1e-9]
        bounds = np.percentile(apart, [5, 95]) if len(apart) else np.ones(2)
        return partial(itml_loss, points=points, same=same, bounds=bounds, slack=self.slack)
