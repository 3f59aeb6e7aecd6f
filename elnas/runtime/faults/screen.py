"""A first look at every line, through a few hundred of its values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from elnas.runtime.faults.layout import Layout, as_numbers
from elnas.runtime.faults.pattern import FixedPattern
from elnas.runtime.faults.spectra import ALIEN, UNFAMILIAR, UsualSpectra, is_fill

FEWEST_ODD = 3  # sampled pixels, unless one of them ends the line


class Signs(NamedTuple):
    """What the sample of one line shows."""

    distances: list[float]  # of its pixels from the usual spectra; 0 for fill
    is_odd: bool  # in a way that a slip could explain
    level: float  # the brightness of its darker pixels
    total: float  # the brightness of all, which a repeated line repeats
    is_all_fill: bool
    lacks_pattern: bool

    @property
    def is_new(self) -> bool:
        """Whether most of its pixels are unlike the usual ones."""
        return bool(np.median(self.distances) > UNFAMILIAR)

    def is_unfamiliar(self, place: int) -> bool:
        """Return whether this one of the sampled pixels is unlike the usual ones."""
        return self.distances[place] > UNFAMILIAR


class Screen:
    """Samples lines of either memory order.

    Args:
        cols: The pixels in a line.
        bands: The values in a pixel.
        pipe: The order of the bytes, if the lines are cut from a pipe.

    Attributes:
        usual: The spectra of healthy lines.
        pattern: Their fixed pattern. Only a pipe can lose its place by whole pixels.
    """

    def __init__(self, cols: int, bands: int, pipe: Layout | None) -> None:
        self.usual = UsualSpectra(cols, bands)
        self.pattern = FixedPattern(pipe) if pipe else None
        sampled = self.usual.cols[:, None], self.usual.bands
        self._places = [layout.places(*sampled) for layout in Layout.both(cols, bands)]

    def signs(self, lines: Sequence[np.ndarray]) -> Iterator[Signs]:
        """Yield the signs of each contiguous `[cols, bands]` line."""
        flats = [line.ravel("K") for line in lines]
        places = (self._places[line.flags.f_contiguous] for line in lines)
        spectra = as_numbers(np.array(list(map(np.ndarray.take, flats, places))))
        distances = self.usual.distances(spectra)
        levels = spectra @ self.usual.live
        totals = levels.sum(1).tolist()
        if (fill := is_fill(spectra)).any():
            distances[fill] = 0
            levels[fill] = np.inf
        levels.sort()
        lacks_pattern = [False] * len(lines)
        if self.pattern and self.pattern.is_plain:
            lacks_pattern = self.pattern.is_lost_in(flats).tolist()
        darkest = levels[:, 0].tolist()
        darker = levels[:, levels.shape[1] // 5].tolist()
        for index, own in enumerate(distances.tolist()):
            is_odd = max(own) > UNFAMILIAR and _is_odd(own)
            is_all_fill = darkest[index] == np.inf
            yield Signs(
                own, is_odd, darker[index], totals[index], is_all_fill, lacks_pattern[index]
            )


def _is_odd(distances: list[float]) -> bool:
    ranked = sorted(distances)[-FEWEST_ODD:]
    return max(distances[0], distances[-1], ranked[0]) > UNFAMILIAR or ranked[-1] > ALIEN
