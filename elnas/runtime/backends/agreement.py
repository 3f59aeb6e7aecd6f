"""Checks that two forms of a model give the same map, and makes synthetic pixels for that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.errors import ElnasError
from elnas.records import Frozen
from elnas.runtime.backends.base import Prediction
from elnas.runtime.model.card import ModelCard, Precision, Shape
from elnas.scene.schema import Bands

MIN_PIXELS = 50  # of a class, for its agreement to count
MAX_PATCHES = 1500  # for each set of pixels, in patch mode
NOVELTY_GAP = 0.01  # relative; novelty is FP32 at every precision
MAX_PRESUMED_TIES = 0.05  # of all pixels, where only the confidence shows a tie
MAX_PRESUMED_TIES_IN_CLASS = 0.2


class Tolerance(NamedTuple):
    """How far a model of one precision may differ from its reference."""

    overall: float  # the minimum share of pixels with the same class, ties aside
    per_class: float
    confidence_gap: float  # the largest mean difference
    tie: float  # two classes whose probabilities differ by less are tied


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.999, 0.98, 0.001, 0.01),
    "fp16": Tolerance(0.99, 0.95, 0.01, 0.02),
    "int8": Tolerance(0.96, 0.80, 0.05, 0.05),
}


class Agreement(Frozen):
    """The shares of pixels that get the same class, and the mean difference in confidence."""

    pixels: int
    overall: float
    per_class: dict[int, float]  # by the id of the reference's class
    confidence_gap: float


def check_agreement(
    reference: Prediction, candidate: Prediction, card: ModelCard, what: str
) -> Agreement:
    """Return how well a candidate agrees with a reference, or raise if it is out of tolerance.

    A pixel whose best classes are tied may get either. A tie is presumed where both give the same
    confidence of at most one half. Swapped low-confidence classes look the same, so only a small
    share of the pixels is excused that way.

    Args:
        card: The candidate's card, whose precision sets the tolerance.
        what: The candidate's name in the error.
    """
    if not (np.isfinite(candidate.confidence).all() and np.isfinite(candidate.novelty).all()):
        raise ElnasError(f"{what} gives scores that are not finite.")
    tolerance = TOLERANCES[card.precision]
    same = reference.classes == candidate.classes
    gaps = np.abs(reference.confidence - candidate.confidence)
    tied = (reference.confidence <= 0.5 + tolerance.tie) & (gaps <= tolerance.tie)

    def agreeing(members: np.ndarray, most_presumed: float) -> float:
        excused = (tied & ~same)[members].mean()
        return float(same[members].mean() + min(excused, most_presumed))

    problems = []
    overall = agreeing(np.ones_like(same), MAX_PRESUMED_TIES)
    if overall < tolerance.overall and (1 - overall) * same.size > 1.5:  # one pixel may differ
        problems.append(f"{overall:.2%} of all pixels agree, not {tolerance.overall:.1%}")
    classes = {item.id: reference.classes == index for index, item in enumerate(card.classes)}
    for key, members in classes.items():
        if members.sum() >= MIN_PIXELS:
            share = agreeing(members, MAX_PRESUMED_TIES_IN_CLASS)
            if share < tolerance.per_class:
                problems.append(f"{share:.1%} of class {key} agrees, not {tolerance.per_class:.0%}")
    gap = float(gaps.mean())
    if not gap <= tolerance.confidence_gap:
        problems.append(f"confidence differs by {gap:.3g}, not at most {tolerance.confidence_gap}")
    drift = np.abs(reference.novelty - candidate.novelty) / (1 + np.abs(reference.novelty))
    if not drift.max() <= NOVELTY_GAP:
        problems.append(f"novelty differs by {drift.max():.1%}")
    if problems:
        raise ElnasError(
            f"{what} is outside the {card.precision} tolerance: {'; '.join(problems)}."
        )
    per_class = {
        key: float(same[members].mean()) for key, members in classes.items() if members.any()
    }
    return Agreement(
        pixels=same.size, overall=float(same.mean()), per_class=per_class, confidence_gap=gap
    )


def synthetic_pixels(bands: Bands, shape: Shape, seed: int = 0) -> np.ndarray:
    """Return smooth random spectra around the band means, in noisy patches of 8×8 pixels.

    Their distance from the mean spans two orders of magnitude, to get low and high confidences.
    """
    rng = np.random.default_rng(seed)
    count, rows, cols, depth = shape
    waves = np.cos(np.arange(8)[:, None] * np.linspace(0, np.pi, depth)) * bands.deviations
    coarse = (count, -(-rows // 8), -(-cols // 8))
    patches = rng.normal(size=(*coarse, 8)) * 10 ** rng.uniform(-2.5, -0.5, (*coarse, 1))
    weights = patches.repeat(8, 1).repeat(8, 2)[:, :rows, :cols]
    weights = weights * rng.normal(1, 0.3, weights.shape)
    return weights.astype(np.float32) @ waves.astype(np.float32) + np.array(bands.means, np.float32)


def as_inputs(card: ModelCard, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Turn tiles `[N, H+2r, W+2r, bands]` into graph inputs: whole, or a sample of patches."""
    if card.mode == "dense":
        return list(tiles)
    size = 2 * card.radius + 1
    inputs = []
    for batch in tiles:
        patches = np.moveaxis(sliding_window_view(batch, (size, size), (1, 2)), 3, 5)
        drawn = np.random.default_rng(0).permutation(np.prod(patches.shape[:3]))[:MAX_PATCHES]
        inputs.append(patches[np.unravel_index(drawn, patches.shape[:3])])
    return inputs
