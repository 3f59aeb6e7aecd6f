"""Weighs teachers and chooses windows, by votes on labels that the voters never saw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from torch import Tensor
from torch.nn import functional as F

from elnas.features.temperature import fit_inverse_temperature
from elnas.features.window import Window
from elnas.network.head import from_votes, pool_centres
from elnas.records import Frozen
from elnas.training.collages import make_collages

EDGE_STOPS = (0.17, 0.3, 1.0)  # below the first, a field swallows a road of a quite unlike class
COLLAGES = 600
SHARPEST = 2.0  # inverse temperature of a teacher, and of all together while they are weighed
TIE_LOSS = 0.003  # a held-out cross-entropy this near the best one ties with it
RADIUS_COST = 0.01  # in collage errors, for each pixel of a window's radius
PRIOR_OBJECTS = 2.0  # the belief in the teachers' prior weights counts as so many held-out objects
MIN_OBJECTS = 30  # that this belief is set against
SHAPE_WEIGHTS = (0.65, 0.8)  # the CNN and the forest each count at least as the spectral teachers
SIGNIFICANT = 2.0  # standard errors


class WindowTrial(Frozen):
    """A window's results with the teachers' votes."""

    radius: int
    decay: float
    edge_stop: float
    loss: float  # cross-entropy on held-out pixels, at the best temperature
    accuracy: float
    collage_accuracy: float  # right at an edge, on a thin strip or on a small piece

    @property
    def window(self) -> Window:
        return Window(self.radius, self.decay, self.edge_stop)


class ShapeTrial(Frozen):
    """Cross-entropies on pixels beyond the shape teachers' reach, and on collages of them."""

    reach: int
    weight: float  # the shape teachers' best one, beside the spectral teachers
    loss: float  # at that weight
    window_loss: float  # of the spectral teachers with their best window
    standard_error: float  # of the difference, between blocks of the scene
    inverse_temperature: float  # of the joint votes
    few_bands: bool  # whether the shape teachers see the whole spectrum

    @property
    def pays(self) -> bool:
        """Whether the shape teachers join.

        Where they see only a part of the spectrum, they must be significantly better. Where they
        see all of it, they only add information, and join unless they are significantly worse.
        """
        margin = SIGNIFICANT * self.standard_error
        return self.loss < self.window_loss + (margin if self.few_bands else -margin)


class HeldOut(NamedTuple):
    """Labelled windows, with the weight that each has in a loss."""

    guide: Tensor  # [N, S, S, components]
    targets: Tensor
    weights: Tensor

    def fit_temperature(self, votes: Tensor, window: Window) -> tuple[float, float]:
        """Return the best inverse temperature for the pooled `[N, S, S, classes]`, and its loss."""
        logits = from_votes(pool_centres(votes, self.guide, window))
        return fit_inverse_temperature(logits.numpy(), self.targets.numpy(), self.weights.numpy())

    def weigh(self, votes: Tensor, priors: Tensor, objects: int) -> np.ndarray:
        """Return the teachers' weights, from their votes `[teachers, N, S, S, classes]`.

        The weights minimise the loss under the roughly best window. With few objects, or where
        every teacher is right, they stay near `priors`, which sum to 1.
        """
        radius = self.guide.shape[1] // 2
        rough = [Window(0), Window(min(radius, 1), 0.4, 0.3), Window(radius, 0.4, 0.1)]
        mean = votes.mean(0)
        window = min(rough, key=lambda window: self.fit_temperature(mean, window)[1])
        pooled = torch.stack([pool_centres(own, self.guide, window) for own in votes]).double()
        pull = PRIOR_OBJECTS / max(objects, MIN_OBJECTS)
        doubt = 1 / (len(self.targets) + 2)

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            x = torch.tensor(values, requires_grad=True)
            log_shares = x[1:].log_softmax(0)
            logits = x[0].exp() * from_votes(torch.tensordot(log_shares.exp(), pooled, 1))
            losses = F.cross_entropy(logits, self.targets, reduction="none", label_smoothing=doubt)
            loss = losses @ self.weights - pull * priors @ log_shares
            return loss.item(), torch.autograd.grad(loss, x)[0].numpy()

        start = np.append(0, priors.log() - priors.log().mean())
        bounds = [(-4.0, np.log(SHARPEST))] + [(-4.0, 4.0)] * len(votes)
        best = minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 30})
        return softmax(best.x[1:]).astype(np.float32)

    def try_windows(self, votes: Tensor, rng: np.random.Generator) -> list[WindowTrial]:
        """Return the results of every candidate window with the votes `[N, S, S, classes]`."""
        radius = self.guide.shape[1] // 2
        targets = self.targets.numpy()
        own = rng.choice(len(targets), COLLAGES, p=self.weights.numpy())
        other = rng.integers(len(targets), size=COLLAGES)
        collages = make_collages(own, other, radius, rng)
        collage_votes = torch.from_numpy(collages.assemble(votes.numpy()))
        collage_guide = torch.from_numpy(collages.assemble(self.guide.numpy()))
        trials = []
        for window in candidate_windows(radius):
            right = pool_centres(votes, self.guide, window).argmax(1) == self.targets
            found = pool_centres(collage_votes, collage_guide, window).argmax(1).numpy()
            trial = WindowTrial(
                **window._asdict(),
                loss=self.fit_temperature(votes, window)[1],
                accuracy=float(right.double() @ self.weights),
                collage_accuracy=np.mean(found == targets[own]),
            )
            trials.append(trial)
        return trials


def weigh_shape(
    window: Tensor,
    shape: Tensor,
    targets: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    **facts: object,
) -> ShapeTrial:
    """Return the best blend of the window's and the shape teachers' votes `[N, classes]`.

    `weights` sum to 1. Pixels with one number in `blocks` do not count as independent. `facts` are
    the trial's other fields.
    """

    def calibrated(own: Tensor) -> tuple[float, np.ndarray]:
        logits = from_votes(own).numpy()
        factor = fit_inverse_temperature(logits, targets, weights)[0]
        return factor, -log_softmax(factor * logits, axis=1)[np.arange(len(targets)), targets]

    blends = {weight: calibrated(window.lerp(shape, weight)) for weight in SHAPE_WEIGHTS}
    weight = min(blends, key=lambda weight: blends[weight][1] @ weights)
    factor, losses = blends[weight]
    window_losses = calibrated(window)[1]
    gains = window_losses - losses
    deviations = np.bincount(blocks, weights * (gains - gains @ weights))
    return ShapeTrial(
        **facts,
        weight=weight,
        loss=losses @ weights,
        window_loss=window_losses @ weights,
        standard_error=np.linalg.norm(deviations),
        inverse_temperature=factor,
    )


def candidate_windows(radius: int) -> list[Window]:
    """Return no window at all, and windows of each size, steepness and sensitivity to edges."""
    sizes = sorted({*range(1, min(radius, 4) + 1), *range(radius, 4, -2)})
    return [Window(0, 0.5, 0.0)] + [
        Window(size, decay, edge_stop)
        for size in sizes
        for decay in ((1.5, 0.4) if size == 1 else (0.45, 0.15))
        for edge_stop in EDGE_STOPS
    ]


def choose_window(trials: Sequence[WindowTrial], radius: int) -> WindowTrial:
    """Return the best window within a radius. Of those that tie, it keeps edges best."""
    fitting = [trial for trial in trials if trial.radius <= radius]
    bar = min(trial.loss for trial in fitting) + TIE_LOSS
    tied = [trial for trial in fitting if trial.loss <= bar]
    return max(tied, key=lambda trial: trial.collage_accuracy - RADIUS_COST * trial.radius)
