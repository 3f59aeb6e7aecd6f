"""Dark and white references, per column and band, and the dead elements that they reveal."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands

DEAD_SHARE = 0.1  # of the response of the elements around it, below which an element is dead
NEIGHBOURS = 15  # columns that an element's response is compared with
STRIP_BYTES = 32 << 20


@dataclass(frozen=True)
class Calibration:
    """Reflectance is `stored * gain + offset`; all three arrays are `[cols, bands]`."""

    gain: np.ndarray
    offset: np.ndarray
    dead: np.ndarray

    @property
    def dead_bands(self) -> frozenset[int]:
        """Bands in which most of the detector does not respond."""
        return frozenset(np.flatnonzero(self.dead.mean(0) > 0.5).tolist())


def read_calibration(meta: Metadata, options: ReadOptions) -> Calibration | None:
    """Return the calibration from the options' references, or None if they name none."""
    if options.dark is None or options.white is None:
        return None
    dark, white = (_line_mean(path, meta, options) for path in (options.dark, options.white))
    response = np.nan_to_num(white - dark, nan=0, posinf=0, neginf=0)
    dead = _dead_elements(response)
    if dead.mean() > 0.5:
        raise ElnasError(
            f"{options.white} is no brighter than {options.dark} in {dead.mean():.0%} of the "
            "detector. Are --dark and --white swapped?"
        )
    if options.saturation is not None:
        clipped = ~dead & (white >= options.saturation)
        clipped[:, [band for band in options.dropped_in(meta) if band < meta.bands]] = False
        if clipped.mean(0).max() > 0.1:
            raise ElnasError(
                f"{options.white} is saturated in band {clipped.mean(0).argmax() + 1}. Record it "
                "with a shorter exposure and give --exposure-ratio, or use --drop-bands."
            )
        dead |= clipped
    gain = ~dead * options.panel / options.exposure_ratio / np.where(dead, 1, response)
    offset = -np.nan_to_num(dark, nan=0, posinf=0, neginf=0) * gain
    return Calibration(gain.astype(np.float32), offset.astype(np.float32), dead)


def _dead_elements(response: np.ndarray) -> np.ndarray:
    """Return which elements respond far less than the median of the columns around them."""
    dead = response <= 0
    cols, bands = np.nonzero(~dead & (response < DEAD_SHARE * response.max(0)))  # only these can
    padded = np.pad(response, ((NEIGHBOURS // 2,) * 2, (0, 0)), "reflect")
    typical = np.median(padded[cols[:, None] + np.arange(NEIGHBOURS), bands[:, None]], axis=1)
    dead[cols, bands] = response[cols, bands] < DEAD_SHARE * typical
    return dead


def _line_mean(path: Path, meta: Metadata, options: ReadOptions) -> np.ndarray:
    """Return a capture's mean line, `[cols, bands]`."""
    with open_scene(path, ReadOptions(layout=options.layout), bands=meta.bands) as capture:
        rows, cols, bands = capture.shape
        if (cols, bands) != (meta.grid.cols, meta.bands):
            raise ElnasError(
                f"The reference {path} has {cols} columns and {bands} bands, but {meta.files[0]} "
                f"has {meta.grid.cols} and {meta.bands}. Record both with the same binning."
            )
        step = max(1, STRIP_BYTES // (8 * cols * bands))
        strips = (capture.read(slice(top, top + step)) for top in range(0, rows, step))
        return np.divide(sum(strip.sum(0, dtype=np.float64) for strip in strips), rows)


class BandInterpolator:
    """Fills a band from two others, in units of each band's deviation about its mean.

    A straight line between the values themselves would cut across absorption features.
    """

    def __init__(self, bands: Bands) -> None:
        self._means = np.asarray(bands.means, np.float32)
        self._deviations = np.asarray([value or 1 for value in bands.deviations], np.float32)

    def __call__(
        self,
        values: np.ndarray,
        cols: np.ndarray | slice,
        bands: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        weight: np.ndarray,
    ) -> None:
        low, high = (
            (values[:, cols, i] - self._means[i]) / self._deviations[i] for i in (before, after)
        )
        between = low + weight * (high - low)
        values[:, cols, bands] = self._means[bands] + self._deviations[bands] * between


class DeadElementFiller:
    """Interpolates dead elements from live ones of the same pixel, else of the same band.

    Neighbouring bands of a pixel show the same material, while the next column may not, so only
    a column that is mostly dead is filled from the columns beside it.
    """

    def __init__(self, dead: np.ndarray, interpolate: BandInterpolator) -> None:
        self.dead_columns = dead.mean(1) > 0.5
        self._cols, self._bands = np.nonzero(dead & ~self.dead_columns[:, None])
        self._sides = [side[self._cols, self._bands] for side in live_neighbours(dead)]
        self._interpolate = interpolate
        self._left, self._right, self._share = (
            side[0] for side in live_neighbours(self.dead_columns[None])
        )

    def support(self, cols: slice) -> slice:
        """Return these columns, and those that their dead ones are filled from."""
        first = self._left[cols].min()
        last = self._right[cols].max()
        return slice(min(int(first), cols.start), max(int(last) + 1, cols.stop))

    def fill(self, values: np.ndarray, first: int) -> None:
        """Fill in `(rows, cols, bands)` in place; its columns are a `support` from `first` on."""
        last = first + values.shape[1]
        inside = (self._cols >= first) & (self._cols < last)
        sides = [side[inside] for side in self._sides]
        self._interpolate(values, self._cols[inside] - first, self._bands[inside], *sides)
        for col in np.flatnonzero(self.dead_columns[first:last]) + first:
            left = values[:, self._left[col] - first]
            right = values[:, self._right[col] - first]
            values[:, col - first] = left + self._share[col] * (right - left)


def live_neighbours(dead: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nearest live index on each side along the last axis, and the second's weight."""
    size = dead.shape[1]
    index = np.arange(size)
    before = np.maximum.accumulate(np.where(dead, -1, index), axis=1)
    after = np.minimum.accumulate(np.where(dead, size, index)[:, ::-1], axis=1)[:, ::-1]
    before = np.where(before < 0, after, before)
    after = np.where(after == size, before, after)
    weight = (index - before) / np.maximum(after - before, 1)
    return before, after, np.where(after > before, weight, 0).astype(np.float32)
