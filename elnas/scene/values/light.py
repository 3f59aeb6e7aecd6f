"""Measures a scene's brightness relative to a model's training pixels.

Brightness alone is ambiguous: water is as dark as land in the wrong units. So a pixel is compared
with the classes whose spectra have its shape, and is in range if one of them was as bright.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from elnas.scene.schema import SHAPE_GROUPS, Bands, Level

MAX_LEVELS = 256
MIN_ANGLE = 0.15  # radians; another day's spectra of a class may differ this much
LIGHT_MARGIN = 1.02  # on a class's range of brightness
MIN_FAMILIAR = 0.05  # of the pixels; fewer cannot confirm the units
MIN_IN_RANGE = 0.25  # of the familiar pixels; the others may lie under cloud or in shadow


@dataclass(frozen=True)
class Light:
    """The brightness of some pixels relative to the training pixels of their classes."""

    familiar: np.ndarray  # bool for each pixel: its spectrum has the shape of a class
    factor: float  # the usual ratio of their brightness to their class's
    excess: float  # how many times too bright or too dark they are; 1 within the training range
    uncertainty: float = 0.2  # of the factor, relative

    @property
    def is_informative(self) -> bool:
        """Whether enough pixels are familiar. If not, all are compared with all classes."""
        return bool(self.familiar.mean() >= MIN_FAMILIAR)


def add_levels(bands: Bands, spectra: np.ndarray, targets: np.ndarray) -> Bands:
    """Return `bands` with the shape and brightness of each class in `[pixels, bands]` spectra."""
    shapes, brightness = _split(spectra)
    levels = []
    for target in np.unique(targets[brightness > 0]):
        members = (targets == target) & (brightness > 0)
        shape = shapes[members].mean(0)
        angles = _angles(shapes[members], shape[None])
        darkest, usual, brightest = np.percentile(brightness[members], [2, 50, 98])
        level = Level(
            shape=shape.round(4).tolist(),
            angle=round(float(np.percentile(angles, 95)), 4),
            brightness=(darkest, usual, brightest),
        )
        levels.append(level)
    earlier = levels_of(bands) if bands.fill is None else bands.levels  # None in version 1
    return bands.model_copy(update={"levels": (*earlier, *levels)[-MAX_LEVELS:]})


def measure_light(bands: Bands, spectra: np.ndarray) -> Light:
    """Compare `[pixels, bands]` spectra, none of them all zero, with the model's classes."""
    levels = levels_of(bands)
    shapes, brightness = _split(spectra)
    darkest, usual, brightest = np.array([level.brightness for level in levels]).T
    spreads = np.array([level.angle for level in levels])
    angles = _angles(shapes, np.array([level.shape for level in levels]))
    nearest = angles.min(1, keepdims=True)
    # With its shutter closed, a camera gives a flat spectrum, which resembles no class.
    to_flat = _angles(shapes, np.ones((1, shapes.shape[1])))
    resembles = (angles <= np.maximum(3 * spreads, MIN_ANGLE)) & (angles <= 2 * to_flat + 1e-3)
    familiar = resembles.any(1)
    ratios = brightness[:, None] / usual
    excesses = np.maximum(brightness[:, None] / brightest, darkest / brightness[:, None])
    if familiar.mean() >= MIN_FAMILIAR:
        could_be = (angles <= spreads) | (angles <= 1.2 * nearest + 1e-3)
        excess = np.where(could_be, excesses, np.inf).min(1)[familiar]
        factor = np.take_along_axis(ratios, angles.argmin(1)[:, None], 1)[familiar]
    else:
        excess = excesses.min(1)
        factor = brightness / np.median(usual)
    least_excess = float(np.quantile(excess, MIN_IN_RANGE)) / LIGHT_MARGIN
    return Light(familiar, float(np.median(factor)), max(least_excess, 1.0))


def class_angles(bands: Bands, spectra: np.ndarray) -> np.ndarray:
    """Return the angle from each of `[pixels, bands]` spectra to the nearest class's shape."""
    return _angles(_split(spectra)[0], np.array([level.shape for level in levels_of(bands)])).min(1)


def levels_of(bands: Bands) -> tuple[Level, ...]:
    """Return the classes' levels, or for a version 1 card one level that spans all classes."""
    if bands.levels:
        return bands.levels
    shapes, (mean, deviation) = _split(np.array([bands.means, bands.deviations]))
    usual = max(float(np.hypot(mean, deviation)), 1e-30)
    darkest = max(mean - 2 * deviation, usual / 10)
    level = Level(
        shape=shapes[0].tolist(),
        angle=float(np.arctan2(deviation, mean)),
        brightness=(darkest, usual, max(mean + 2 * deviation, usual)),
    )
    return (level,)


def _split(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each spectrum's shape, of length 1, and its brightness: the root mean square."""
    spectra = spectra.astype(np.float64)
    bands = spectra.shape[1]
    squares = np.einsum("ij,ij->i", spectra, spectra)
    return _unit(spectra @ group_means(bands, SHAPE_GROUPS)), np.sqrt(squares / bands)


@cache
def group_means(bands: int, most: int) -> np.ndarray:
    """Return the matrix that averages each group of neighbouring bands."""
    groups = np.array_split(np.arange(bands), min(most, bands))
    return np.stack([np.isin(np.arange(bands), group) / len(group) for group in groups], axis=1)


def _angles(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the spectral angles `[shapes, others]` in radians."""
    return np.arccos(np.clip(shapes @ _unit(others).T, -1, 1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
