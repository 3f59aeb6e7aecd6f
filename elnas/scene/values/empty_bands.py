"""Distinguishes a band without data from one that is dark enough to be clipped at zero."""

import numpy as np

from elnas.scene.schema import Bands
from elnas.scene.values.interpolation import fill_bands

MIN_PIXELS = 64  # that can show a band to be constant
CLIPPED_SHARE = 0.02  # of training pixels at or below zero make a band clipped
DARK_SHARE = 0.01  # of the training values; below this, as behind a shutter, any band may be 0
NEAR_ZERO = 0.5  # in deviations of the band


def find_clipped_bands(pixels: np.ndarray) -> tuple[int, ...]:
    """Return the bands in which `[pixels, bands]` training values often reach zero."""
    return tuple(np.flatnonzero((pixels <= 0).mean(0) >= CLIPPED_SHARE).tolist())


def find_empty_bands(stored: np.ndarray, values: np.ndarray, bands: Bands) -> np.ndarray:
    """Return which of the used bands are missing throughout, or blanked to one value of at most 0.

    A band of zeros is not empty if it was often zero in training, or if its neighbours predict
    values near zero for it.

    Args:
        stored: A sample `[pixels, used bands]` as the file stores it, with NaN where missing.
        values: A sample in the model's units. Its valid pixels suffice.
        bands: The model's bands.
    """
    low = np.fmin.reduce(stored)
    high = np.fmax.reduce(stored)
    missing = np.isnan(low)
    if len(stored) < MIN_PIXELS or np.mean(low < high) <= 0.5:
        return missing
    blank = (low == high) & (high <= 0)
    zero = blank & (high == 0)
    zero[list(bands.clipped)] = False
    empty = missing | (blank & (high < 0))
    if not zero.any() or not len(values):
        return empty
    if np.abs(values).mean() < DARK_SHARE * np.abs(bands.means).mean():
        return empty
    deviations = np.array(bands.deviations)
    predicted = fill_bands(values, missing | blank, np.array(bands.means), deviations)[:, zero]
    zero[zero] = np.percentile(predicted, 75, axis=0) > NEAR_ZERO * deviations[zero]
    return empty | zero
