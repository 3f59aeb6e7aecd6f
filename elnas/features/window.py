"""The centred window that both model families average over."""

import numpy as np


def window_distances(radius: int) -> np.ndarray:
    offsets = np.arange(-radius, radius + 1)
    return np.hypot(*np.meshgrid(offsets, offsets))


def window_weights(radius: int, decay: float) -> np.ndarray:
    """Weights `exp(-decay * distance)` over a square of this radius, summing to 1."""
    weights = np.exp(-decay * window_distances(radius))
    return (weights / weights.sum()).astype(np.float32)
