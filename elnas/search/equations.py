"""The equations of the EL-NAS paper, by their numbers there.

`alpha` is `[..., operations]`, with -inf for an operation that an edge may not take.
"""

import math

import torch
from torch import Tensor

from elnas.network.operations import OPS

NONE = OPS.index("none")
SKIP = OPS.index("skip")
HEIGHT = 0.81  # a, in equation 11
BEST_SKIPS = 1.22  # μ
SPREAD = 2.17  # σ


def edge_importance(alpha: Tensor) -> Tensor:
    """Equation 7: the softmax weight of everything but the skip."""
    return 1 - alpha.softmax(-1)[..., SKIP]


def selection_certainty(alpha: Tensor) -> Tensor:
    """Equation 8: one less the normalised entropy among the operations that are not the skip."""
    others = torch.cat([alpha[..., :SKIP], alpha[..., SKIP + 1 :]], -1)
    choices = others.isfinite().sum(-1).clamp(min=2)
    return 1 - torch.special.entr(others.softmax(-1)).sum(-1) / choices.log()


def min_max(values: Tensor) -> Tensor:
    """Scaled to 0..1. A single value, or values that all tie, give 1."""
    spread = values.max() - values.min()
    return (values - values.min()) / spread if spread > 0 else torch.ones_like(values)


def edge_scores(alpha: Tensor) -> Tensor:
    """Equation 9, for the undecided edges `[edges, operations]`."""
    return min_max(edge_importance(alpha)) * min_max(selection_certainty(alpha))


def kept_edge_scores(alpha: Tensor) -> Tensor:
    """Equation 9 without `none`, whose weight makes an edge neither important nor certain."""
    importance = edge_importance(alpha) - alpha.softmax(-1)[..., NONE]
    kept = alpha.clone()
    kept[..., NONE] = -torch.inf
    return min_max(importance) * min_max(selection_certainty(kept).nan_to_num())


def regularise_skip(values: Tensor, delta: float) -> Tensor:
    """Equation 10: the skip's entry times δ, be it a logit or a softmax weight."""
    factors = torch.ones_like(values)
    factors[..., SKIP].fill_(delta)
    return values * factors


def skip_factor(skips: int) -> float:
    """Equation 11: δ, from the number of skips chosen so far."""
    return HEIGHT * math.exp(-((skips - BEST_SKIPS) ** 2) / (2 * SPREAD**2))


def generalisation_loss(validation: Tensor, training: Tensor) -> Tensor:
    """Equation 13."""
    return (validation - training).abs()


def beta_decay(alpha: Tensor) -> Tensor:
    """Equation 14, averaged over the edges."""
    return alpha.logsumexp(-1).mean()


def search_loss(cross_entropy: Tensor, terms: Tensor, log_variances: Tensor) -> Tensor:
    """Equation 15 with λ = exp(-s) for each of `terms`.

    The added s is uncertainty weighting: without it, a learned λ would only ever fall.
    """
    return cross_entropy + (terms * (-log_variances).exp() + log_variances).sum()


def expected_cost(alpha: Tensor, prices: Tensor) -> Tensor:
    """Not in the paper: the operations' prices under their softmax weights, over all edges."""
    return (alpha.softmax(-1) * prices).sum()
