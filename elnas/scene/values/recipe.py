"""The recipe: how a scene's stored values become a model's input, as plain values.

NumPy (`conversion.convert`), the native engine and the CUDA engine all follow it:

1. Take the used bands. A hole, which is an empty band or a dead element, copies a live neighbour.
2. The pixel is invalid if it is fill, or if a value is missing or saturated.
3. Repair each hole from the live bands on either side of it.
4. Apply the gain and the offset.
5. Replace a dead column by a blend of the live ones beside it. It is invalid if either is.
6. Set invalid pixels to the band means.
7. Resample to the model's bands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands, FillKind
from elnas.scene.values.calibration import Calibration
from elnas.scene.values.fill import least_flat_value
from elnas.scene.values.interpolation import Neighbours, band_weights, live_neighbours

LARGEST = 1e15  # beyond this a float is a marker, such as -3.4e38, not a measurement


class Holes(NamedTuple):
    """The detector elements that are interpolated, and the band statistics needed for that."""

    mask: np.ndarray  # bool [cols, used bands]
    deviations: np.ndarray


class Repairs(NamedTuple):
    """A list of holes. Each becomes `weights @ (stored[before], stored[after], 1)`."""

    pixel: np.ndarray
    band: np.ndarray  # this and the next two count the used bands
    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray  # float32 [holes, 3]


class BandMixing(NamedTuple):
    """From a scene's converted bands to another sensor's: `values @ matrix + bias`."""

    matrix: np.ndarray
    bias: np.ndarray
    means: np.ndarray  # what an invalid pixel is set to afterwards


@dataclass(frozen=True, eq=False)
class Recipe:
    """The conversion of one scene or stream for one model."""

    bands: np.ndarray  # the scene's index of each used band
    means: np.ndarray  # what an invalid pixel is set to
    zero_level: np.ndarray
    fill_kinds: tuple[FillKind, ...] = ()
    least_flat: float = -np.inf  # one stored value throughout is flat fill from this on
    limits: tuple[float, float] | None = None  # a measurement lies strictly between them
    limits_integers: bool = False  # else the limits and nodata apply only to floats
    nodata: np.float32 | None = None
    gain: np.ndarray | None = None  # [cols, used bands]; 1 at holes
    offset: np.ndarray | None = None  # 0 at holes
    filled: tuple[int, ...] = ()  # the used bands that are holes in every column
    holes: Holes | None = None
    dead_columns: Neighbours | None = None  # of every column
    resampling: BandMixing | None = None

    @classmethod
    def of_model_values(cls, means: np.ndarray) -> "Recipe":
        """Return the recipe for values that are converted already."""
        return cls(np.arange(len(means)), means, np.zeros(len(means)))

    @property
    def model_means(self) -> np.ndarray:
        """An invalid pixel as the model gets it."""
        return self.resampling.means if self.resampling else self.means

    def checks_range(self, dtype: np.dtype) -> bool:
        """Return whether values of this type can be missing or saturated."""
        return self.limits is not None and (dtype.kind == "f" or self.limits_integers)

    def support(self, cols: slice) -> slice:
        """Return these columns, and those that their dead ones are blended from."""
        if self.dead_columns is None:
            return cols
        first = int(self.dead_columns.before[cols].min())
        last = int(self.dead_columns.after[cols].max())
        return slice(min(first, cols.start), max(last + 1, cols.stop))

    def sides(self, columns: np.ndarray) -> Neighbours:
        """Return the two live columns behind each of these. A live column is both of its own."""
        if self.dead_columns is None:
            return Neighbours(columns, columns, np.zeros(len(columns), np.float32))
        return self.dead_columns.at(columns)

    def scale(self, columns: np.ndarray, bands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gains and offsets of these elements, whose indices are broadcast."""
        shape = np.broadcast_shapes(columns.shape, bands.shape)
        gain = np.ones(shape, np.float32) if self.gain is None else self.gain[columns, bands]
        offset = np.zeros(shape, np.float32) if self.offset is None else self.offset[columns, bands]
        return gain, offset

    @property
    def scales_by_column(self) -> bool:
        """Whether the gains or offsets differ along a line, as they do with references."""
        return any(term is not None and term.strides[0] for term in (self.gain, self.offset))

    def repairs(self, columns: np.ndarray) -> Repairs:
        """Return the holes of a line of these columns, ordered by pixel and band."""
        if self.holes is None:
            none = np.empty(0, int)
            return Repairs(none, none, none, none, np.empty((0, 3), np.float32))
        damaged = np.flatnonzero(self.holes.mask[columns].any(1))
        mask = self.holes.mask[columns[damaged]]
        index, band = np.nonzero(mask)
        pixel = damaged[index]
        sides = live_neighbours(mask).at(mask)
        before, after, constant = band_weights(self.means, self.holes.deviations, band, sides)
        gain_before, offset_before = self.scale(columns[pixel], sides.before)
        gain_after, offset_after = self.scale(columns[pixel], sides.after)
        constant += before * offset_before + after * offset_after
        weights = np.column_stack([before * gain_before, after * gain_after, constant])
        return Repairs(pixel, band, sides.before, sides.after, weights.astype(np.float32))


def make_recipe(
    meta: Metadata,
    options: ReadOptions,
    calibration: Calibration | None,
    used: Sequence[int],
    model: Bands,
    filled: Sequence[int] = (),
) -> Recipe:
    """Return the recipe that takes a scene to a model's bands and units.

    `used` is the scene's index of each band of the model. `filled` lists the positions in `used` of
    the bands that are interpolated from their neighbours.
    """
    bands = np.asarray(used)
    holes = np.zeros(len(bands), bool)
    holes[list(filled)] = True
    dead_columns = None
    gain, offset = declared_scale(meta, options)
    if calibration:
        gain = calibration.gain
        offset = calibration.offset
        dead = calibration.dead[:, bands]
        is_dead_column = dead[:, ~holes].mean(1) > 0.5
        dead_columns = live_neighbours(is_dead_column) if is_dead_column.any() else None
        holes = holes | (dead & ~is_dead_column[:, None])

    def per_element(term: np.ndarray | float, neutral: float) -> np.ndarray | None:
        if np.all(term == neutral):
            return None
        factors = (np.asarray(term, np.float32) * np.ones(meta.bands, np.float32)).take(bands, -1)
        return per_column(np.where(holes, np.float32(neutral), factors))

    def per_column(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (meta.grid.cols, len(bands)))

    nodata = stored_nodata(meta, options)
    return Recipe(
        bands=bands,
        means=np.asarray(model.means, np.float32),
        zero_level=zero_level(meta, options)[bands],
        fill_kinds=model.fill_kinds,
        least_flat=_least_stored(least_flat_value(model, len(bands)), gain, offset, bands),
        limits=(-LARGEST, LARGEST if options.saturation is None else options.saturation),
        limits_integers=nodata is not None or options.saturation is not None,
        nodata=nodata,
        gain=per_element(gain, 1),
        offset=per_element(offset, 0),
        filled=tuple(filled),
        holes=Holes(per_column(holes), np.array(model.deviations)) if holes.any() else None,
        dead_columns=dead_columns,
    )


def _least_stored(
    value: float, gain: np.ndarray | float, offset: np.ndarray | float, bands: np.ndarray
) -> float:
    """Return the least stored value that is above a model's value in a typical used element."""
    if np.isinf(value):
        return value
    gain, offset = (
        np.median(np.take(term, bands, -1) if np.ndim(term) else term) for term in (gain, offset)
    )
    return float(1.001 * (value - offset) / gain) if gain > 0 else np.inf


def declared_scale(
    meta: Metadata, options: ReadOptions
) -> tuple[np.ndarray | float, np.ndarray | float]:
    """Return the gain and the offset that the options or else the file give for stored values.

    Under another gain, a declared offset still makes the same stored value zero.
    """
    gain, offset = meta.scale, meta.offset
    if options.scale:
        gain, offset = options.scale, offset * options.scale / np.where(gain == 0, 1, gain)
    return gain, offset if options.offset is None else options.offset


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
    """Return which stored values are not measurements."""
    nodata = stored_nodata(meta, options)
    if nodata is None and stored.dtype.kind != "f" and stored.itemsize < 8:
        return np.zeros(stored.shape, bool)
    with np.errstate(over="ignore"):
        values = stored.astype(np.float32, copy=False)
    absent = ~(np.abs(values) < LARGEST)
    return absent if nodata is None else absent | (values == nodata)
