"""The matrix that takes spectra from one sensor's bands to another's.

A band's response is taken to be Gaussian. Two Gaussians in a row are one, so a wide band is the
spectrum that narrow bands measure, blurred by the difference of the squared widths. That spectrum
is a cubic spline through the bands, which is all there is to do where the widths are alike.
"""

from typing import NamedTuple

import numpy as np

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
GAP_STEPS = 2.5  # bands that lie more than this many usual steps apart have a gap between them
MAX_STEP = 100.0  # nm; so have any that lie further apart than this
EDGE_NM = (5.0, 10.0)  # how far the last band reaches: a step within these, or else half a step
MERGE_STEPS = 0.4  # bands this close, as where two detectors overlap, are averaged
SAME_NM = 0.05
QUADRATURE = 201  # points across a response, from -3.5 to 3.5 deviations
NEGLIGIBLE = 1e-5


class Sensor(NamedTuple):
    """The centres of bands and, where known, their full widths at half maximum, in nm."""

    wavelengths: np.ndarray
    fwhm: np.ndarray | None = None


def resampling_matrix(source: Sensor, target: Sensor, live: np.ndarray | None = None) -> np.ndarray:
    """Return the weights `[source bands, target bands]`, so that `spectra @ matrix` resamples.

    Each column sums to 1, or is all 0 where the source does not cover that target band.

    The source's bands may be in any order. `live` marks those that hold data; by default all.
    """
    steps = _usual_steps(source.wavelengths)
    widths = steps if source.fwhm is None else source.fwhm
    matrix = np.zeros((len(source.wavelengths), len(target.wavelengths)))
    best = np.full(len(target.wavelengths), np.inf)  # each target's distance from its run
    order = np.argsort(source.wavelengths, kind="stable")
    for run in _runs(order if live is None else order[live[order]], source.wavelengths, steps):
        centres = source.wavelengths[run]
        outside = np.abs(target.wavelengths - target.wavelengths.clip(centres[0], centres[-1]))
        step = np.interp(target.wavelengths, centres, steps[run])
        reach = np.maximum(step.clip(*EDGE_NM), np.minimum(step, MAX_STEP) / 2)
        wanted = np.flatnonzero((outside <= reach + SAME_NM) & (outside < best))
        best[wanted] = outside[wanted]
        blur = np.zeros(len(wanted))
        if target.fwhm is not None:
            own = np.interp(target.wavelengths[wanted], centres, widths[run])
            blur = np.sqrt(np.maximum(target.fwhm[wanted] ** 2 - own**2, 0)) / FWHM_PER_SIGMA
        matrix[:, wanted] = 0
        matrix[np.ix_(run, wanted)] = _weights(
            centres, steps[run], target.wavelengths[wanted], blur
        )
    matrix[np.abs(matrix) < NEGLIGIBLE] = 0
    return matrix / np.where(matrix.any(0), matrix.sum(0), 1)


def _usual_steps(wavelengths: np.ndarray) -> np.ndarray:
    """Return the median distance between the bands around each band."""
    from scipy.ndimage import median_filter

    distinct = np.unique(wavelengths)
    if len(distinct) < 2:
        return np.zeros(len(wavelengths))
    steps = median_filter(np.diff(distinct), 21, mode="mirror")
    return np.interp(wavelengths, (distinct[1:] + distinct[:-1]) / 2, steps)


def _runs(bands: np.ndarray, wavelengths: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """Return the ascending bands in stretches without a gap."""
    usual = np.maximum(steps[bands][1:], steps[bands][:-1])
    is_gap = np.diff(wavelengths[bands]) > np.minimum(GAP_STEPS * usual, MAX_STEP)
    return [run for run in np.split(bands, np.flatnonzero(is_gap) + 1) if len(run)]


def _weights(
    centres: np.ndarray, steps: np.ndarray, targets: np.ndarray, blur: np.ndarray
) -> np.ndarray:
    """Return `[centres, targets]`: a spline through the centres, blurred at each target."""
    from scipy.interpolate import CubicSpline

    knot_of = np.zeros(len(centres), int)
    first = centres[0]
    for band in range(1, len(centres)):
        is_new = centres[band] - first > MERGE_STEPS * steps[band]
        knot_of[band] = knot_of[band - 1] + is_new
        if is_new:
            first = centres[band]
    members = knot_of == np.arange(knot_of[-1] + 1)[:, None]
    averaging = members / members.sum(1, keepdims=True)
    knots = averaging @ centres
    if len(knots) == 1:
        return np.repeat(averaging.T, len(targets), axis=1)
    spline = CubicSpline(knots, averaging, bc_type="natural")
    offsets = np.linspace(-3.5, 3.5, QUADRATURE)
    response = np.exp(-(offsets**2) / 2)
    weights = spline(targets).T
    for index, (target, sigma) in enumerate(zip(targets, blur, strict=True)):
        if sigma > SAME_NM:
            places = (target + sigma * offsets).clip(min(knots[0], target), max(knots[-1], target))
            weights[:, index] = response @ spline(places) / response.sum()
        elif abs(centres - target).min() <= SAME_NM:
            weights[:, index] = np.arange(len(centres)) == abs(centres - target).argmin()
    return weights
