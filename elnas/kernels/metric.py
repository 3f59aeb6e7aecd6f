"""Mahalanobis metrics M = LᵀL, learned by LMNN or ITML, as scikit-learn transformers.

Both start from the Euclidean metric and invert no covariance, so a singular one does no harm.
In this file `root` is L, `points` is `[n, features]`, and `same` is `[n, n]` and tells which pairs
of points share a class. Equation numbers are those of the multiple-kernel paper in docs/papers.md.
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

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # from L to a loss and its gradient
MAX_PIXELS = 600  # the objectives take all pairs of these


def squared_distances(points: np.ndarray) -> np.ndarray:
    """The `[n, n]` squared Euclidean distances between the points."""
    return euclidean_distances(points, squared=True)


def pair_gradient(root: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient in L of Σ w_ij ‖L(x_i − x_j)‖², through the pairs' graph Laplacian."""
    symmetric = weights + weights.T
    laplacian_points = symmetric.sum(1)[:, None] * points - symmetric @ points
    return 2 * root @ (points.T @ laplacian_points)


def lmnn_loss(
    root: np.ndarray, points: np.ndarray, same: np.ndarray, neighbours: np.ndarray, push: float
) -> tuple[float, np.ndarray]:
    """LMNN's loss for an average point (equation 2), and its gradient in L.

    The loss pulls each point's `neighbours` in, and with the weight `push` moves points of other
    classes out to a margin of 1 beyond them. `neighbours` is `[n, k]`; a point whose class is too
    small lists itself in the spare places.
    """
    distances = squared_distances(points @ root.T)
    own = np.arange(len(points))[:, None]
    is_neighbour = neighbours != own
    to_neighbours = distances[own, neighbours]
    to_other_classes = np.where(same, np.inf, distances)
    hinge = 1 + to_neighbours[:, :, None] - to_other_classes[:, None, :]
    is_impostor = (hinge > 0) & is_neighbour[:, :, None]
    loss = to_neighbours.sum() + push * hinge[is_impostor].sum()

    weights = -push * is_impostor.sum(1, dtype=float)
    np.add.at(weights, (own, neighbours), is_neighbour + push * is_impostor.sum(2))
    return loss / len(points), pair_gradient(root, points, weights) / len(points)


def itml_loss(
    root: np.ndarray, points: np.ndarray, same: np.ndarray, bounds: np.ndarray, slack: float
) -> tuple[float, np.ndarray]:
    """ITML's loss (equations 5 and 6), and its gradient in L.

    The loss is the LogDet divergence of M from the identity. A pair of one class should lie within
    the first of the two `bounds`, and any other pair beyond the second. A pair that breaks its
    bound adds its own LogDet divergence from it, with the weight `slack`.
    """
    bound = np.where(same, *bounds)
    ratio = (squared_distances(points @ root.T) + 1e-9) / bound
    is_broken = same == (ratio > 1)
    ratio = np.where(is_broken, ratio, 1)
    pairs_of_its_kind = np.where(same, same.sum(), max((~same).sum(), 1))
    share = slack * len(root) / pairs_of_its_kind

    divergence = (root**2).sum() - 2 * np.linalg.slogdet(root)[1] - len(root)
    divergence_gradient = 2 * (root - np.linalg.pinv(root).T)
    penalty = (share * (ratio - np.log(ratio) - 1)).sum()
    penalty_gradient = pair_gradient(root, points, share * (1 - 1 / ratio) / bound)
    return divergence + penalty, divergence_gradient + penalty_gradient


class _Metric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A linear map that L-BFGS fits to a subclass's objective. `components_` is L."""

    max_iter: int

    @abstractmethod
    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective:
        """The function of L to minimise for these points."""

    def fit(self, X: Any, y: Any) -> "_Metric":
        """Learn the metric from the rows of `X` and their classes `y`, and return the estimator."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        size = X.shape[1]
        scale = np.sqrt(X.var(0).mean()) or 1.0
        chosen = np.random.default_rng(0).permutation(len(X))[:MAX_PIXELS]
        points = (X - X.mean(0))[chosen] / scale
        objective = self._objective(points, y[chosen, None] == y[chosen])

        def of_entries(entries: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = objective(entries.reshape(size, size))
            return loss, gradient.ravel()

        start = np.eye(size).ravel()
        limits = {"maxiter": self.max_iter, "ftol": 1e-5}
        best = minimize(of_entries, start, jac=True, method="L-BFGS-B", options=limits)
        self.components_ = best.x.reshape(size, size) / scale
        self.n_iter_ = max(best.nit, 1)
        self._n_features_out = size
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The rows of `X` in the space where the learned metric is the Euclidean one."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64) @ self.components_.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LMNN(_Metric):
    """Large-margin nearest neighbours. After `fit`, `components_` is L.

    Args:
        n_neighbors: How many points of its own class each point pulls in.
        push: The weight of moving other classes away, against that pull.
        stiffness: How firmly L is held near a multiple of the identity.
        max_iter: The maximum number of steps of L-BFGS.
    """

    def __init__(
        self, n_neighbors: int = 3, push: float = 1.0, stiffness: float = 1.0, max_iter: int = 40
    ) -> None:
        self.n_neighbors = n_neighbors
        self.push = push
        self.stiffness = stiffness
        self.max_iter = max_iter

    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective:
        own = np.arange(len(points))[:, None]
        distances = np.where(same & (own != own.T), squared_distances(points), np.inf)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : self.n_neighbors]
        neighbours = np.where(np.isfinite(distances[own, nearest]), nearest, own)
        if (neighbours == own).all():
            return lambda root: (0.0, np.zeros_like(root))
        margin_unit = np.sqrt(np.mean(distances[own, nearest], where=neighbours != own)) or 1.0
        weight = 1e3 * self.stiffness / len(points)

        def objective(root: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = lmnn_loss(root, points / margin_unit, same, neighbours, self.push)
            departure = root - np.trace(root) / len(root) * np.eye(len(root))
            return loss + weight * (departure**2).sum(), gradient + 2 * weight * departure

        return objective


class ITML(_Metric):
    """Information-theoretic metric learning. After `fit`, `components_` is L.

    Its bounds are the 5th and the 95th percentile of the squared distances between the points.

    Args:
        slack: The weight of the broken bounds, against staying near the Euclidean metric.
        max_iter: The maximum number of steps of L-BFGS.
    """

    def __init__(self, slack: float = 1.0, max_iter: int = 40) -> None:
        self.slack = slack
        self.max_iter = max_iter

    def _objective(self, points: np.ndarray, same: np.ndarray) -> Objective:
        distances = squared_distances(points)
        apart = distances[distances > 1e-9]
        bounds = np.percentile(apart, [5, 95]) if len(apart) else np.ones(2)
        return partial(itml_loss, points=points, same=same, bounds=bounds, slack=self.slack)
