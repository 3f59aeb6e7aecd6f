"""Band importance, measured on the exported model.

For one group of neighbouring bands at a time, training windows are shifted from their own class's
mean spectrum to another class's. The group's importance is the change in the model's log-odds
between the two classes. Permutation importance would also break the noise and illumination that
neighbouring bands share, and so credit bands in which no two classes differ.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.model.card import ModelCard
from elnas.scene.sampling.samples import Windows, thin
from elnas.scene.schema import Bands

MAX_GROUPS = 32
MAX_WINDOWS = 200
MIN_WINDOWS = 16
MULTIPLY_ADDS = 1.5e9  # budget per group: about 50 ms on one core
WINDOW_BYTES = 32 << 20
MIN_EFFECT = 0.1  # summed over all groups, as a share of the unperturbed log-odds
LEADING_FACTOR = 1.4  # a leading group has at least this times the mean share
MAX_LEADING = 3
MIN_PROBABILITY = 1e-30  # keeps the logarithm finite

Probabilities = Callable[[np.ndarray], np.ndarray]  # `[n, side, side, bands]` to `[n, classes]`


class BandGroup(NamedTuple):
    """Neighbouring bands, and their share of the total importance."""

    bands: tuple[int, int]  # the first and the last in the scene's file, counted from 1
    wavelengths: tuple[float, float] | None  # min and max, in nm
    share: float

    @property
    def name(self) -> str:
        """Such as `700 to 740 nm`, `bands 3 to 5` or `band 3`."""
        if self.wavelengths:
            ends = dict.fromkeys(f"{wavelength:.0f}" for wavelength in self.wavelengths)
            return f"{' to '.join(ends)} nm"
        first, last = self.bands
        return f"band {first}" if first == last else f"bands {first} to {last}"


def band_importance(model: Probabilities, card: ModelCard, windows: Windows) -> list[BandGroup]:
    """Return the share of each group of bands, or nothing if the shifts have no effect.

    Args:
        model: Gives the probabilities of the card's classes at the windows' centres.
        card: The model's card.
        windows: The model's training windows, which hold the card's bands and every class.
    """
    rng = np.random.default_rng(0)
    classes = len(card.classes)
    means = np.stack([windows.centres[windows.targets == k].mean(0) for k in range(classes)])
    count = _window_count(card)
    sample = windows[rng.permutation(thin(windows.targets, count, rng))[:count]]
    values = np.ascontiguousarray(sample.within(card.radius))
    own = sample.targets
    other = (own + rng.integers(1, classes, len(own))) % classes
    moves = (means[other] - means[own])[:, None, None]

    def log_odds(moved: np.ndarray) -> float:
        logarithms = np.log(np.maximum(model(moved), MIN_PROBABILITY))
        each = np.arange(len(own))
        return float(np.mean(logarithms[each, own] - logarithms[each, other]))

    before = log_odds(values)
    groups = _groups(card.bands)
    effects = []
    for group in groups:
        moved = values.copy()
        moved[..., group] += moves[..., group]
        effects.append(max(before - log_odds(moved), 0))
    if not sum(effects) > MIN_EFFECT * abs(before):
        return []
    return [
        _describe(card.bands, group, effect / sum(effects))
        for group, effect in zip(groups, effects, strict=True)
    ]


def leading_bands(groups: Sequence[BandGroup]) -> list[BandGroup]:
    """Merge adjacent groups of high importance, and return the top few in descending order."""
    merged: list[BandGroup] = []
    for group in groups:
        if group.share < LEADING_FACTOR / len(groups):
            continue
        if merged and merged[-1].bands[1] + 1 == group.bands[0]:
            group = _merge(merged.pop(), group)
        merged.append(group)
    return sorted(merged, key=lambda group: -group.share)[:MAX_LEADING]


def _merge(first: BandGroup, second: BandGroup) -> BandGroup:
    ends = [*(first.wavelengths or ()), *(second.wavelengths or ())]
    wavelengths = (min(ends), max(ends)) if ends else None
    return BandGroup((first.bands[0], second.bands[1]), wavelengths, first.share + second.share)


def _window_count(card: ModelCard) -> int:
    """Return how many windows fit the time and memory budgets."""
    pixels = (2 * card.radius + 1) ** 2
    work = card.multiply_adds * (1 if card.mode == "patch" else pixels)
    affordable = min(MULTIPLY_ADDS / work, WINDOW_BYTES / (4 * pixels * len(card.bands.used)))
    return int(np.clip(affordable, MIN_WINDOWS, MAX_WINDOWS))


def _groups(bands: Bands) -> list[np.ndarray]:
    """Return groups of indices into the used bands. With few bands, each is its own group."""
    offsets = np.array(bands.used) - min(bands.used)
    size = 1 if len(offsets) <= MAX_GROUPS else math.ceil((offsets.max() + 1) / MAX_GROUPS)
    return [np.flatnonzero(offsets // size == number) for number in np.unique(offsets // size)]


def _describe(bands: Bands, group: np.ndarray, share: float) -> BandGroup:
    numbers = [bands.used[position] + 1 for position in group]
    wavelengths = None
    if bands.wavelengths:
        own = [bands.wavelengths[position] for position in group]
        wavelengths = min(own), max(own)
    return BandGroup((min(numbers), max(numbers)), wavelengths, share)
