"""The stratified estimators of Olofsson et al. (2014), whose equation numbers are given.

Rows are strata and columns true classes. Row i is the area mapped as class i, and any extra
row is area without a class. Areas are shares of the map.
"""

from typing import NamedTuple

import numpy as np

Z = 1.96  # standard errors in half of a 95% interval
TOO_NARROW = 2  # the paper's interval of an area is replaced where Wilson's is this much wider
MAX_VARIANCE = 0.25  # of a Bernoulli variable


class Estimate(NamedTuple):
    """Values, with half the width of their 95% intervals. NaN means no estimate."""

    value: np.ndarray
    interval: np.ndarray


class StratifiedSample:
    """The estimates from one sample.

    A stratum with one point gets the largest possible variance. One without points
    counts as mapped, and its whole area enters the interval of every class.

    Args:
        counts: The points of each stratum and true class.
        weights: Each stratum's share of the map.

    Attributes:
        matrix: The share of the map in each stratum and true class (equation 4).
    """

    def __init__(self, counts: np.ndarray, weights: np.ndarray) -> None:
        self._weights = weights
        self._points = counts.sum(1)
        points = self._points[:, None]
        self._shares = np.where(points > 0, counts / np.maximum(points, 1), np.eye(*counts.shape))
        self._share_variances = np.select(
            [points > 1, points == 1],
            [self._shares * (1 - self._shares) / np.maximum(points - 1, 1), MAX_VARIANCE],
            1 / Z**2,
        )
        self.matrix = weights[:, None] * self._shares
        self._variances = weights[:, None] ** 2 * self._share_variances

    def areas(self) -> Estimate:
        """Return each class's true share of the map (equations 9 and 10)."""
        return _estimate(self.matrix.sum(0), self._variances.sum(0))

    def area_intervals(self) -> np.ndarray:
        """Return the intervals of `areas`, widened where the sample is too thin for equation 10."""
        shares, intervals = self.areas()
        low, high = self._area_bounds()
        is_too_narrow = high - low > TOO_NARROW * 2 * intervals
        return np.where(is_too_narrow, np.maximum(shares - low, high - shares), intervals)

    def overall_accuracy(self) -> Estimate:
        """Return the share of the map that is right (equations 1 and 5)."""
        return _estimate(np.trace(self.matrix), np.trace(self._variances))

    def users_accuracy(self) -> Estimate:
        """Return the share of each mapped class that is right (equations 2 and 6)."""
        shares = self._shares.diagonal()
        unsampled = np.where(self._points[: len(shares)] > 0, 0, np.nan)
        return _estimate(shares + unsampled, self._share_variances.diagonal() + unsampled)

    def producers_accuracy(self) -> Estimate:
        """Return the share of each true class that the map finds (equations 3 and 7)."""
        areas = self.matrix.sum(0)
        areas = np.where(areas > 0, areas, np.nan)
        found = self.matrix.diagonal() / areas
        own = self._variances.diagonal()
        others = self._variances.sum(0) - own
        return _estimate(found, ((1 - found) ** 2 * own + found**2 * others) / areas**2)

    def _area_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return bounds on each share with coverage that also holds for rare classes.

        A stratum whose points are all of a class, or none, adds nothing to equation 10, however
        large it is. Here each stratum has Wilson's interval, and their half-widths add in
        quadrature. Of the strata without a point of the class, only the widest counts.
        """
        points = self._points[:, None]
        spread = Z * np.sqrt(points * self._shares * (1 - self._shares) + Z**2 / 4)
        middle = points * self._shares + Z**2 / 2
        below = self.matrix - self._weights[:, None] * (middle - spread) / (points + Z**2)
        above = self._weights[:, None] * (middle + spread) / (points + Z**2) - self.matrix
        is_found = self._shares > 0
        missed = (above * ~is_found).max(0)
        shares = self.matrix.sum(0)
        low = shares - np.linalg.norm(below, axis=0)
        high = shares + np.hypot(np.linalg.norm(above * is_found, axis=0), missed)
        return low, high


def _estimate(value: np.ndarray, variance: np.ndarray) -> Estimate:
    return Estimate(value, Z * np.sqrt(variance))
