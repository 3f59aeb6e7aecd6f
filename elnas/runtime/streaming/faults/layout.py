"""A line as the flat run of values that the camera sends."""

from typing import NamedTuple

import numpy as np

from elnas.scene.values.recipe import LARGEST


class Layout(NamedTuple):
    """The order of a line's values: band after band (BIL), or pixel after pixel (BIP)."""

    cols: int
    bands: int
    is_bil: bool

    def places(self, cols: np.ndarray | int, bands: np.ndarray | int) -> np.ndarray:
        """Return the flat indices of these columns and bands in a line."""
        return np.asarray(cols + bands * self.cols if self.is_bil else cols * self.bands + bands)

    def values(self, line: np.ndarray, start: int = 0) -> np.ndarray:
        """Return a `[cols, bands]` line's flat values, rotated to begin at this byte.

        If a real line begins there, the result joins the start of one real line to the end of the
        previous one. Adjacent lines are nearly alike, so it looks like a whole line.
        """
        flat = line.ravel("F" if self.is_bil else "C")
        return np.roll(flat.view(np.uint8), -start).view(line.dtype) if start else flat

    def line(self, values: np.ndarray) -> np.ndarray:
        """Return a line's values as `[cols, bands]`."""
        return values.reshape((self.cols, self.bands), order="F" if self.is_bil else "C")


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Return stored values as floats, with 0 for markers such as NaN and -3.4e38.

    A float that is too small to be real is made huge, since only slipped bytes give those.
    """
    if values.dtype.kind != "f":
        return values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.float64)
        sizes = np.abs(numbers)
        numbers[~(sizes < LARGEST)] = 0
        numbers[(sizes > 0) & (sizes < LARGEST**-2)] = LARGEST
        return numbers


def spread(count: int, most: int) -> np.ndarray:
    """Return up to `most` evenly spaced indices below `count`, including the first and last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
