"""The bands that matter, measured on the exported model.

In one group of neighbouring bands at a time, training windows are moved from their own class's
mean spectrum to another class's. The group's importance is how far that turns the model's log-odds
between the two classes. Shuffling the bands would also break the noise and the light that they
share with their neighbours, and so give credit to bands in which no two classes differ.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.model.card import ModelCard
from elnas.scene.sampling.samples import Windows, thin
from elnas.scene.schema import Bands

MOST_GROUPS = 32
MOST_WINDOWS = 200
FEWEST_WINDOWS = 16
MULTIPLY_ADDS = 1.5e9  # for each group, which takes a core about a twentieth of a second
WINDOW_BYTES = 32 << 20
LEAST_EFFECT = 0.1  # of all groups together, as a share of the log-odds before any move
STANDS_OUT = 1.4  # times the mean share
MOST_LEADING = 3
TINY = 1e-30  # in place of a probability of 0

Probabilities = Callable[
    [np.ndarray], np.ndarray
]  # from `[n, side, side, bands]` to `[n, classes]`


class BandGroup(NamedTuple):
    """Neighbouring bands, and their share of all that the bands do to the model's decisions."""

    bands: tuple[int, int]  # the first and the last in the scene's file, counted from 1
    wavelengths: tuple[float, float] | None  # the least and the greatest, in nm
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
    """Return the share of each group of bands, or no group if mean spectra do not sway the model.

    Args:
        model: Gives the probabilities of the card's classes at the windows' centres.
        card: The model's card.
        windows: The model's training windows, which hold the card's bands and every class.
    """
    rng = np.random.default_rng(0)
    classes = len(card.classes)
    means = np.stack([windows.centres[windows.targets == k].mean(0) for k in range(classes)])
    count = _window_count(card)
    few = windows[rng.permutation(thin(windows.targets, count, rng))[:count]]
    values = np.ascontiguousarray(few.within(card.radius))
    own = few.targets
    other = (own + rng.integers(1, classes, len(own))) % classes
    moves = (means[other] - means[own])[:, None, None]

    def log_odds(moved: np.ndarray) -> float:
        logarithms = np.log(np.maximum(model(moved), TINY))
        each = np.arange(len(own))
        return float(np.mean(logarithms[each, own] - logarithms[each, other]))

    before = log_odds(values)
    groups = _groups(card.bands)
    effects = []
    for group in groups:
        moved = values.copy()
        moved[..., group] += moves[..., group]
        effects.append(max(before - log_odds(moved), 0))
    if not sum(effects) > LEAST_EFFECT * abs(before):
        return []
    return [
        _describe(card.bands, group, effect / sum(effects))
        for group, effect in zip(groups, effects, strict=True)
    ]


def leading_bands(groups: Sequence[BandGroup]) -> list[BandGroup]:
    """Return the few stretches of neighbouring groups that stand out, the weightiest first."""
    stretches: list[BandGroup] = []
    for group in groups:
        if group.share < STANDS_OUT / len(groups):
            continue
        if stretches and stretches[-1].bands[1] + 1 == group.bands[0]:
            group = _joined(stretches.pop(), group)
        stretches.append(group)
    return sorted(stretches, key=lambda stretch: -stretch.share)[:MOST_LEADING]


def _joined(first: BandGroup, second: BandGroup) -> BandGroup:
    ends = [*(first.wavelengths or ()), *(second.wavelengths or ())]
    wavelengths = (min(ends), max(ends)) if ends else None
    return BandGroup((first.bands[0], second.bands[1]), wavelengths, first.share + second.share)


def _window_count(card: ModelCard) -> int:
    """Return how many windows the time and the memory allow."""
    pixels = (2 * card.radius + 1) ** 2
    work = card.multiply_adds * (1 if card.mode == "patch" else pixels)
    affordable = min(MULTIPLY_ADDS / work, WINDOW_BYTES / (4 * pixels * len(card.bands.used)))
    return int(np.clip(affordable, FEWEST_WINDOWS, MOST_WINDOWS))


def _groups(bands: Bands) -> list[np.ndarray]:
    """Return positions among the used bands. Where those are few, each one is a group."""
    offsets = np.array(bands.used) - min(bands.used)
    size = 1 if len(offsets) <= MOST_GROUPS else math.ceil((offsets.max() + 1) / MOST_GROUPS)
    return [np.flatnonzero(offsets // size == number) for number in np.unique(offsets // size)]


def _describe(bands: Bands, group: np.ndarray, share: float) -> BandGroup:
    numbers = [bands.used[position] + 1 for position in group]
    wavelengths = None
    if bands.wavelengths:
        own = [bands.wavelengths[position] for position in group]
        wavelengths = min(own), max(own)
    return BandGroup((min(numbers), max(numbers)), wavelengths, share)
