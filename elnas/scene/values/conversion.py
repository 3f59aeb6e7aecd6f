"""From stored values to what a model sees. Training, files and streams all go through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elnas.scene.base import Metadata, Scene
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands, FillKind
from elnas.scene.values.calibration import (
    BandInterpolator,
    Calibration,
    DeadElementFiller,
    live_neighbours,
)
from elnas.scene.values.fill import find_fill

GATHER_BYTES = 128 << 10
LARGEST = 1e15  # beyond this a float is a marker, such as -3.4e38, and no measurement


@dataclass(frozen=True, eq=False)
class Recipe:
    """A conversion that mends nothing, as plain values. The native engine follows it."""

    bands: np.ndarray  # the scene's index of each used band
    means: np.ndarray  # what an invalid pixel is set to
    zero_level: np.ndarray
    fill_kinds: tuple[FillKind, ...] = ()
    limits: tuple[float, float] | None = None  # a measurement lies strictly between them
    limits_integers: bool = False  # else the limits and nodata apply only to floats
    nodata: np.float32 | None = None
    gain: np.ndarray | None = None  # [cols, used bands]
    offset: np.ndarray | None = None

    @classmethod
    def of_model_values(cls, means: np.ndarray, nan_is_invalid: bool = False) -> "Recipe":
        """Return the recipe for values that are converted already."""
        limits = (-np.inf, np.inf) if nan_is_invalid else None
        return cls(np.arange(len(means)), means, np.zeros(len(means)), limits=limits)


class Converter:
    """Picks the used bands, scales or calibrates them, and sets invalid pixels to the band means.

    A pixel is invalid if it is fill, or if a used band is missing or saturated.

    Args:
        meta: The scene's metadata.
        options: How the scene is read.
        calibration: The gain and offset from its references, if it has any.
        used: The scene's index of each band that the model uses.
        model: The model's bands.
        filled: Positions in `used` of the bands that are interpolated from their neighbours.

    Attributes:
        recipe: All that `convert` does; None where it interpolates bands or dead elements.
    """

    recipe: Recipe | None = None

    def __init__(
        self,
        meta: Metadata,
        options: ReadOptions,
        calibration: Calibration | None,
        used: Sequence[int],
        model: Bands,
        filled: Sequence[int] = (),
    ) -> None:
        self.means = np.asarray(model.means, np.float32)
        self._interpolate = BandInterpolator(model)
        self.filled = list(filled)
        self._live = np.delete(np.arange(len(used)), self.filled)
        gaps = np.isin(np.arange(len(used)), self.filled)
        self._sides = [side[0, self.filled] for side in live_neighbours(gaps[None])]
        bands = np.asarray(used)
        self._runs = band_runs(self._live, bands[self._live])
        self.nodata = stored_nodata(meta, options)
        self._limits = -LARGEST, LARGEST if options.saturation is None else options.saturation
        self._limits_integers = self.nodata is not None or options.saturation is not None
        self._fill_kinds = model.fill_kinds
        self.zero_level = zero_level(meta, options)[bands]
        self._dead = None
        self._dead_filler = None
        gain, offset = declared_scale(meta, options)
        if calibration:
            gain = calibration.gain
            offset = calibration.offset
            if calibration.dead[:, bands].any():
                self._dead = calibration.dead[:, bands]
                self._dead_filler = DeadElementFiller(self._dead, self._interpolate)
        self._gain = None if np.all(gain == 1) else _per_element(gain, meta, bands)
        self._offset = None if np.all(offset == 0) else _per_element(offset, meta, bands)
        if not self.filled and self._dead is None:
            self.recipe = Recipe(
                bands=bands,
                means=self.means,
                zero_level=self.zero_level,
                fill_kinds=self._fill_kinds,
                limits=self._limits,
                limits_integers=self._limits_integers,
                nodata=self.nodata,
                gain=self._gain,
                offset=self._offset,
            )

    def support(self, cols: slice) -> slice:
        """Return the columns that must be read to convert these."""
        return self._dead_filler.support(cols) if self._dead_filler else cols

    def convert(self, stored: np.ndarray, cols: slice, out: np.ndarray) -> np.ndarray | None:
        """Fill `out` with the columns `cols` from the stored values of their support.

        Returns which pixels are invalid, or None where none is.
        """
        wide = self.support(cols)
        values = out if wide == cols else np.empty((*stored.shape[:2], out.shape[2]), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            self._copy(stored, values)
            if self.filled:
                values[:, :, self.filled] = values[:, :, self._live[:1]]
            fill = find_fill(values, self._fill_kinds, self.zero_level)
            invalid = self._missing_or_saturated(values, wide, stored.dtype)
            if fill is not None:
                invalid = fill if invalid is None else invalid | fill
            if self._gain is not None:
                values *= self._gain[wide]
            if self._offset is not None:
                values += self._offset[wide]
        if invalid is not None:
            values[invalid] = self.means
        if self.filled:
            self._interpolate(values, slice(None), np.array(self.filled), *self._sides)
        if self._dead_filler:
            self._dead_filler.fill(values, wide.start)
            if invalid is not None:
                values[invalid] = self.means
        if values is not out:
            inner = slice(cols.start - wide.start, cols.stop - wide.start)
            out[...] = values[:, inner]
            invalid = None if invalid is None else invalid[:, inner]
        return invalid

    def _copy(self, stored: np.ndarray, values: np.ndarray) -> None:
        """Copy the used bands. Spread ones go through small compact copies, which stay cached."""
        is_spread = stored.strides[2] > stored.strides[1]
        step = max(GATHER_BYTES // stored[0].nbytes, 1) if is_spread else len(stored)
        for top in range(0, len(stored), step):
            part = stored[top : top + step].copy("K") if is_spread else stored
            for target, source in self._runs:
                np.copyto(values[top : top + step, :, target], part[:, :, source], casting="unsafe")

    def _missing_or_saturated(
        self, values: np.ndarray, cols: slice, dtype: np.dtype
    ) -> np.ndarray | None:
        """Return those pixels, or None. Two reductions clear most windows without a mask."""
        if self._dead is not None:  # what a dead element reads says nothing of its pixel
            columns, bands = np.nonzero(self._dead[cols])
            values[:, columns, bands] = _harmless(self.nodata)
        if dtype.kind != "f" and not self._limits_integers:
            return None
        floor, ceiling = self._limits
        low = values.min()
        high = values.max()
        marked = self.nodata is not None and not (self.nodata < low or self.nodata > high)
        faults = [values == self.nodata] if marked else []
        if not (low > floor and high < ceiling):
            faults.append(~((values > floor) & (values < ceiling)))
        if not faults:
            return None
        invalid = np.logical_or.reduce([fault.any(2) for fault in faults])
        return invalid if invalid.any() else None


def declared_scale(
    meta: Metadata, options: ReadOptions
) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Return the gain and the offset that the options or else the file give for stored values."""
    return (options.scale, 0.0) if options.scale else (meta.scale, meta.offset)


def zero_level(meta: Metadata, options: ReadOptions) -> np.ndarray:
    """Return each band's stored value at and below which nothing is measured, or else -inf."""
    gain, offset = (1.0, 0.0) if options.white else declared_scale(meta, options)
    gain = np.broadcast_to(gain, meta.bands)
    return np.divide(-offset, gain, out=np.full(meta.bands, -np.inf), where=gain > 0)


def stored_nodata(meta: Metadata, options: ReadOptions) -> np.float32 | None:
    """Return the stored value that marks missing data, unless it is beyond any measurement."""
    nodata = meta.nodata if options.nodata is None else options.nodata
    return None if nodata is None or not abs(nodata) < LARGEST else np.float32(nodata)


def missing(stored: np.ndarray, meta: Metadata, options: ReadOptions) -> np.ndarray:
    """Return which stored values are no measurement."""
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32)
    return ~(np.abs(values) < LARGEST) | (values == stored_nodata(meta, options))


def reflect(start: int, stop: int, size: int) -> np.ndarray:
    """Return the indices `start` to `stop` on an axis that is mirrored about its end pixels."""
    period = max(2 * size - 2, 1)
    index = np.arange(start, stop) % period
    return np.minimum(index, period - index)


def fill_window(
    scene: Scene, converter: Converter, top: int, left: int, out: np.ndarray
) -> np.ndarray | None:
    """Fill `out` with the window at (top, left), reflected where it leaves the scene.

    The window must hold the pixels that it reflects, as one with a symmetric halo does. Returns
    which of its pixels are invalid, or None where none is.
    """
    height, width = out.shape[:2]
    rows, cols = scene.grid.shape
    down = slice(max(top, 0), min(top + height, rows))
    across = slice(max(left, 0), min(left + width, cols))
    inner = slice(down.start - top, down.stop - top), slice(across.start - left, across.stop - left)
    found = converter.convert(scene.read(down, converter.support(across)), across, out[inner])
    invalid = None
    if found is not None:
        invalid = np.zeros((height, width), bool)
        invalid[inner] = found
    for array in (out,) if invalid is None else (out, invalid):
        mirror(array[inner[0]].swapaxes(0, 1), left, cols)
        mirror(array, top, rows)
    return invalid


def mirror(array: np.ndarray, start: int, size: int) -> None:
    """Along the first axis, which begins at `start`, copy reflections into what lies outside."""
    if start < 0 or start + len(array) > size:
        sources = reflect(start, start + len(array), size) - start
        for index in np.flatnonzero(sources != np.arange(len(array))):
            array[index] = array[sources[index]]


def band_runs(targets: np.ndarray, sources: np.ndarray) -> list[tuple[slice, slice]]:
    """Return pairs of slices that copy `sources` to `targets`, far faster than an index would."""
    breaks = np.flatnonzero((np.diff(targets) != 1) | (np.diff(sources) != 1)) + 1
    return [
        (slice(target[0], target[-1] + 1), slice(source[0], source[-1] + 1))
        for target, source in zip(np.split(targets, breaks), np.split(sources, breaks), strict=True)
    ]


def _per_element(term: np.ndarray | float, meta: Metadata, bands: np.ndarray) -> np.ndarray:
    """Return a factor for the scene, each band or each element as `[cols, used bands]`."""
    factors = (np.asarray(term, np.float32) * np.ones(meta.bands, np.float32)).take(bands, -1)
    return np.broadcast_to(factors, (meta.grid.cols, len(bands)))


def _harmless(nodata: np.float32 | None) -> float:
    """Return a stored value that is not the nodata value."""
    return 1.0 if nodata == 0 else 0.0
