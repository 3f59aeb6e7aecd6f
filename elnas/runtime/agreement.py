"""Whether two forms of a model give the same map, and made-up pixels to ask that on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.errors import ElnasError
from elnas.records import Frozen
from elnas.runtime.backends.base import Prediction
from elnas.runtime.card import ModelCard, Precision, Shape
from elnas.scene.schema import Bands

FEWEST_PIXELS = 50  # of a class, for its agreement to be judged
MOST_PATCHES = 1500  # for each set of pixels, in patch mode
NOVELTY_GAP = 0.01  # relative; novelty is FP32 at every precision


class Tolerance(NamedTuple):
    overall: float  # the least share of pixels with the same class
    per_class: float
    confidence_gap: float  # the largest mean difference


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(0.999, 0.98, 0.001),
    "fp16": Tolerance(0.99, 0.95, 0.01),
    "int8": Tolerance(0.96, 0.80, 0.05),
}


class Agreement(Frozen):
    pixels: int
    overall: float
    per_class: dict[int, float]  # by the id of the reference's class
    confidence_gap: float


def check_agreement(
    reference: Prediction, candidate: Prediction, card: ModelCard, what: str
) -> Agreement:
    """Raise where `candidate` is outside the tolerance of the card's precision.

    One differing pixel always passes, since it may be a tie.
    """
    if not (np.isfinite(candidate.confidence).all() and np.isfinite(candidate.novelty).all()):
        raise ElnasError(f"{what} gives scores that are not finite.")
    tolerance, same = TOLERANCES[card.precision], reference.classes == candidate.classes
    members = {item.id: same[reference.classes == i] for i, item in enumerate(card.classes)}
    gap = float(np.abs(reference.confidence - candidate.confidence).mean())
    drift = np.abs(reference.novelty - candidate.novelty) / (1 + np.abs(reference.novelty))
    faults = [
        f"{part.mean():.1%} of class {key} agrees, not {tolerance.per_class:.0%}"
        for key, part in members.items()
        if len(part) >= FEWEST_PIXELS and part.mean() < tolerance.per_class
    ]
    if same.mean() < tolerance.overall and (~same).sum() > 1:
        faults.insert(0, f"{same.mean():.2%} of all pixels agree, not {tolerance.overall:.1%}")
    if not gap <= tolerance.confidence_gap:
        faults.append(f"confidence differs by {gap:.3g}, not at most {tolerance.confidence_gap}")
    if not drift.max() <= NOVELTY_GAP:
        faults.append(f"novelty differs by {drift.max():.1%}")
    if faults:
        raise ElnasError(f"{what} is outside the {card.precision} tolerance: {'; '.join(faults)}.")
    per_class = {key: float(part.mean()) for key, part in members.items() if len(part)}
    return Agreement(
        pixels=same.size, overall=float(same.mean()), per_class=per_class, confidence_gap=gap
    )


def synthetic_pixels(bands: Bands, shape: Shape, seed: int = 0) -> np.ndarray:
    """Smooth random spectra about the band means, in patches of 8 pixels with their own noise.

    Their distance from the mean spans two orders of magnitude, so that both hesitant and sure
    answers occur.
    """
    rng, (count, rows, cols, depth) = np.random.default_rng(seed), shape
    waves = np.cos(np.arange(8)[:, None] * np.linspace(0, np.pi, depth)) * bands.deviations
    coarse = (count, -(-rows // 8), -(-cols // 8))
    patches = rng.normal(size=(*coarse, 8)) * 10 ** rng.uniform(-2.5, -0.5, (*coarse, 1))
    weights = patches.repeat(8, 1).repeat(8, 2)[:, :rows, :cols]
    weights = weights * rng.normal(1, 0.3, weights.shape)
    return weights.astype(np.float32) @ waves.astype(np.float32) + np.array(bands.means, np.float32)


def as_inputs(card: ModelCard, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Tiles `[N, H+2r, W+2r, bands]` as the graph takes them: whole, or as a sample of patches."""
    if card.mode == "dense":
        return list(tiles)
    size, inputs = 2 * card.radius + 1, []
    for batch in tiles:
        patches = np.moveaxis(sliding_window_view(batch, (size, size), (1, 2)), 3, 5)
        drawn = np.random.default_rng(0).permutation(np.prod(patches.shape[:3]))[:MOST_PATCHES]
        inputs.append(patches[np.unravel_index(drawn, patches.shape[:3])])
    return inputs
