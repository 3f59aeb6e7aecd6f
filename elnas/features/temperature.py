"""Temperature scaling: one factor on the logits that makes confidence mean what it says."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax


def fit_inverse_temperature(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the factor 1/T with the least cross-entropy, and that loss.

    Targets are softened by one pixel's worth, as Platt did, so that a faultless validation set
    does not send the factor to infinity.
    """
    doubt = 1 / (len(targets) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * logits.astype(np.float64), axis=1)
        own = (1 - doubt) * logs[np.arange(len(logs)), targets] + doubt * logs.mean(1)
        return -float(np.average(own, weights=weights))

    best = minimize_scalar(loss, bounds=(-4, 4), method="bounded")
    return float(np.exp(best.x)), float(best.fun)
