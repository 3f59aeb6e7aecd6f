"""The centred window that both model families average over."""

import numpy as np


def window_weights(radius: int, decay: float) -> np.ndarray:
    """Weights `exp(-decay * distance)` over a square of this radius, summing to 1."""
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-decay * np.hypot(*np.meshgrid(offsets, offsets)))
    return (weights / weights.sum()).astype(np.float32)
