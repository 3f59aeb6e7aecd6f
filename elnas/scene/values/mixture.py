"""Fits the factor and the offset that align a scene's spectra with those of the training scenes.

The training scenes are modelled as a mixture over a few broad bands (the card's `ground`). A
correction is accepted only if it makes the sample far more likely. A tile of one material can be
shifted onto many components, so a sample that is small, narrow or still atypical must gain more.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from elnas.scene.schema import MIXTURE_GROUPS, Component, SceneMixture
from elnas.scene.values.light import MIN_IN_RANGE, group_means

COMPONENTS = 12
PIXELS_PER_VALUE = 10  # for each component and broad band
TAIL = 5.0  # the degrees of freedom of Student's t, so that outliers have little weight
TYPICAL = 0.95  # of the training pixels count as typical
SAMPLE = 128  # pixels of a new scene
FIRST_STEPS = 2  # of a quick first fit
STEPS = 12
MIN_GAIN = 0.6  # in log likelihood for each pixel
FULL_AREA = 1024  # pixels; fewer must gain more, since neighbours are alike
MIN_TYPICAL_SHARE = 0.75


class Correction(NamedTuple):
    """Values are in the model's units after `values * factor + offset`."""

    factor: float = 1.0
    offset: float = 0.0


class Fit(NamedTuple):
    """How well a corrected sample fits the mixture."""

    correction: Correction
    likelihood: float  # the mean logarithm
    typical: float  # the share of the pixels
    narrowness: float  # the divergence of its components' shares from the mixture's


class Comparison(NamedTuple):
    """The result of comparing a sample with the mixture."""

    is_usual: bool  # it is typical without a correction, and no correction is conclusive
    may_gain: bool  # a wider sample could make one conclusive
    correction: Correction | None = None  # the simplest conclusive one


def fit_mixture(spectra: np.ndarray) -> SceneMixture | None:
    """Return the mixture of `[pixels, bands]` spectra, or None if they are too few."""
    from sklearn.mixture import GaussianMixture  # only training needs these
    from threadpoolctl import threadpool_limits

    values = _broad(spectra[spectra.any(1)])
    count = min(len(np.unique(values, axis=0)) // (PIXELS_PER_VALUE * values.shape[1]), COMPONENTS)
    if not count:
        return None
    size = np.sqrt(np.mean(values**2))
    mixture = GaussianMixture(count, reg_covar=1e-5, tol=0.02, max_iter=500, random_state=0)
    with threadpool_limits(1):
        mixture.fit(values / size)
    whiteners = mixture.precisions_cholesky_ / size
    upper = np.triu_indices(values.shape[1])
    components = tuple(
        Component(weight=weight, mean=_rounded(mean * size), whitener=_rounded(whitener[upper]))
        for weight, mean, whitener in zip(mixture.weights_, mixture.means_, whiteners, strict=True)
    )
    sample = _Sample(SceneMixture(components=components, typical_distance=1), values)
    _, shares, distances = sample.at(Correction())
    typical = float(np.quantile((shares * distances).sum(0), TYPICAL))
    return SceneMixture(components=components, typical_distance=typical)


def joined_mixture(old: SceneMixture | None, new: SceneMixture | None) -> SceneMixture | None:
    """Return the mixture of a model that has trained on both, or None if the old one is None."""
    if old is None or new is None:
        return old
    kept = sorted(old.components, key=lambda item: -item.weight)[: 3 * COMPONENTS]
    halved = [
        item.model_copy(update={"weight": item.weight / 2}) for item in (*kept, *new.components)
    ]
    typical = max(old.typical_distance, new.typical_distance)
    return SceneMixture(components=tuple(halved), typical_distance=typical)


def compare_with_mixture(ground: SceneMixture, spectra: np.ndarray, area: int) -> Comparison:
    """Compare the mixture with `[pixels, bands]` spectra that were sampled from `area` pixels."""
    sample = _Sample(ground, _broad(spectra[:: -(-len(spectra) // SAMPLE)]))
    present = sample.fit(Correction())
    is_typical = present.typical >= MIN_TYPICAL_SHARE
    if sample.groups == MIXTURE_GROUPS:  # in fewer bands, a fit gains too slowly to be cut short
        first = sample.best_of([Correction()] if is_typical else sample.starts(), FIRST_STEPS)
        if first.likelihood - present.likelihood < MIN_GAIN / 2:
            return Comparison(is_typical, False)
    best = sample.best_of(sample.starts(), STEPS)
    gain = best.likelihood - present.likelihood - best.narrowness
    is_conclusive = (
        gain * best.typical**2 * min(area / FULL_AREA, 1) > MIN_GAIN
        and best.typical >= MIN_IN_RANGE
        and best.narrowness < sample.groups / 3
    )
    if not is_conclusive:
        return Comparison(is_typical, True)
    return Comparison(False, True, _simplest(sample, best))


def _simplest(sample: "_Sample", best: Fit) -> Correction:
    """Return a power of ten, a round offset, or only one of the two, where that is as good."""
    factor, offset = best.correction
    power = 10.0 ** round(np.log10(factor))
    factor_alone = sample.improved(Correction(factor, 0), fits_offset=False).correction.factor
    offset_alone = sample.improved(Correction(power, offset), fits_factor=False).correction.offset
    candidates = (
        Correction(power, 0),
        Correction(float(f"{factor_alone:.3g}"), 0),
        Correction(power, float(f"{offset_alone:.1g}")),
        Correction(power, float(f"{offset_alone:.3g}")),
    )
    bar = best.likelihood - MIN_GAIN / 2
    both = Correction(float(f"{factor:.4g}"), float(f"{offset:.4g}"))
    return next((item for item in candidates if sample.fit(item).likelihood > bar), both)


class _Mixture(NamedTuple):
    weights: np.ndarray  # [components]
    means: np.ndarray  # [components, groups]
    whiteners: np.ndarray  # [components, groups, groups]
    log_peaks: np.ndarray  # [components]


@lru_cache(maxsize=4)
def _mixture(components: tuple[Component, ...]) -> _Mixture:
    weights = np.array([item.weight for item in components])
    means = np.array([item.mean for item in components])
    groups = means.shape[1]
    whiteners = np.zeros((len(means), groups, groups))
    rows, cols = np.triu_indices(groups)
    whiteners[:, rows, cols] = [item.whitener for item in components]
    log_peaks = np.log(weights) + np.log(whiteners.diagonal(0, 1, 2)).sum(1)
    return _Mixture(weights, means, whiteners, log_peaks)


class _Sample:
    """Spectra in each component's whitened space, where distances are quadratic in a correction."""

    def __init__(self, ground: SceneMixture, values: np.ndarray) -> None:
        self.groups = values.shape[1]
        self._values = values
        self._typical_distance = ground.typical_distance
        self._mixture = mixture = _mixture(ground.components)
        self._pixels = values @ mixture.whiteners  # [components, pixels, groups]
        self._ones = mixture.whiteners.sum(1, keepdims=True)
        self._means = mixture.means[:, None] @ mixture.whiteners
        pixels, ones, means = np.broadcast_arrays(self._pixels, self._ones, self._means)
        pairs = ((pixels, pixels), (pixels, ones), (pixels, means), (ones, ones), (ones, means))
        self._products = np.array([np.einsum("kng,kng->kn", *pair).ravel() for pair in pairs])

    def starts(self) -> list[Correction]:
        """Return no correction, and those that match the level, the spread or both."""
        weights, means, *_ = self._mixture
        level = weights @ means.mean(1)
        square = weights @ (means**2).mean(1)
        own = self._values
        by_size = np.sqrt(square / max(np.mean(own**2), 1e-60))
        by_spread = np.sqrt(max(square - level**2, 1e-60) / max(own.var(), 1e-60))
        return [
            Correction(),
            Correction(by_size, 0),
            Correction(1, level - own.mean()),
            Correction(by_spread, level - by_spread * own.mean()),
        ]

    def at(self, correction: Correction) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each pixel's log density, and its share in and distance from each component."""
        shift = correction.offset * self._ones - self._means
        residuals = correction.factor * self._pixels + shift
        distances = np.einsum("kng,kng->kn", residuals, residuals)
        falloff = (TAIL + self.groups) / 2 * np.log1p(distances / TAIL)
        logs = self._mixture.log_peaks[:, None] - falloff
        highest = logs.max(0)
        densities = np.exp(logs - highest)
        totals = densities.sum(0)
        return highest + np.log(totals), densities / totals, distances

    def fit(self, correction: Correction) -> Fit:
        each, shares, distances = self.at(correction)
        used = shares.mean(1) + 1e-12
        return Fit(
            correction,
            likelihood=each.mean() + self.groups * np.log(correction.factor),
            typical=float(np.mean((shares * distances).sum(0) <= self._typical_distance)),
            narrowness=used @ np.log(used / self._mixture.weights),
        )

    def best_of(self, starts: list[Correction], steps: int) -> Fit:
        fits = (self.improved(start, steps) for start in starts)
        return max(fits, key=lambda fit: fit.likelihood)

    def improved(
        self,
        start: Correction,
        steps: int = STEPS,
        fits_factor: bool = True,
        fits_offset: bool = True,
    ) -> Fit:
        """Return the fit after some steps of expectation maximisation."""
        factor, offset = start
        for _ in range(steps):
            _, shares, distances = self.at(Correction(factor, offset))
            weights = shares * (TAIL + self.groups) / (TAIL + distances) / len(self._values)
            xx, xo, xm, oo, om = self._products @ weights.ravel()
            if fits_offset:  # substitute the optimal offset for each factor
                xx, xm = xx - xo * xo / oo, xm - xo * om / oo
            if fits_factor and xx > 0:
                factor = max((xm + np.sqrt(xm**2 + 4 * xx * self.groups)) / (2 * xx), 1e-30)
            if fits_offset:
                offset = (om - factor * xo) / oo
        return self.fit(Correction(float(factor), float(offset)))


def _broad(spectra: np.ndarray) -> np.ndarray:
    return spectra.astype(np.float64) @ group_means(spectra.shape[1], MIXTURE_GROUPS)


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
