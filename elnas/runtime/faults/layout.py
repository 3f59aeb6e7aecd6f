"""A line as the flat run of values that the camera sends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elnas.scene.values.recipe import LARGEST


class Layout(NamedTuple):
    """The order of a line's values: band after band (BIL), or pixel after pixel (BIP)."""

    cols: int
    bands: int
    is_bil: bool

    @classmethod
    def both(cls, cols: int, bands: int) -> list["Layout"]:
        """Return BIP, and then BIL."""
        return [cls(cols, bands, is_bil=False), cls(cols, bands, is_bil=True)]

    @property
    def size(self) -> int:
        """The values in a line."""
        return self.cols * self.bands

    @property
    def col_step(self) -> int:
        """The values from one column to the next."""
        return 1 if self.is_bil else self.bands

    @property
    def band_step(self) -> int:
        """The values from one band to the next."""
        return self.cols if self.is_bil else 1

    def places(self, cols: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """Return where the values of these columns and bands lie in a line."""
        return cols * self.col_step + bands * self.band_step

    def joined(self, lines: Sequence[np.ndarray], skipped_bytes: int = 0) -> np.ndarray:
        """Return the values of `[cols, bands]` lines in a row, read from this byte on."""
        return self.readings(lines)[skipped_bytes]

    def readings(self, lines: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the lines' values in a row, once for each byte of a value that they may begin at.

        The skipped bytes come last. All share one copy of the lines, so most are not aligned.
        """
        dtype = lines[0].dtype
        parts = [line.ravel("F" if self.is_bil else "C").view(np.uint8) for line in lines]
        data = np.concatenate([*parts, parts[0][: dtype.itemsize]])
        size = len(data) - dtype.itemsize
        return [data[skipped : skipped + size].view(dtype) for skipped in range(dtype.itemsize)]

    def as_line(self, values: np.ndarray) -> np.ndarray:
        """Return a line's values as `[cols, bands]`."""
        return values.reshape((self.cols, self.bands), order="F" if self.is_bil else "C")


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Return stored values as floats, with 0 for those too large or too small to be real."""
    if values.dtype.kind != "f":
        return values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        numbers = values.astype(np.float64)
        sizes = np.abs(numbers)
        return np.where((sizes < LARGEST) & (sizes > 1 / LARGEST), numbers, 0)


def spread(count: int, most: int) -> np.ndarray:
    """Return at most so many evenly spaced indices below `count`, the first and last included."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
