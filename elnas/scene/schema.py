"""The classes and band statistics that a model card stores."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from elnas.records import Frozen

MAX_BANDS = 4096
MAX_CHOSEN_BANDS = 256
MAX_COLS = 100_000
MAX_CLASSES = 1000
MAX_RADIUS = 16
SHAPE_GROUPS = 32  # a spectrum's shape is the means of this many groups of neighbouring bands
MIXTURE_GROUPS = 8  # the number of band groups in `SceneMixture`

Byte = Annotated[int, Field(ge=0, le=255)]

# Spectra that are not measurements: all zero, one other value throughout, or nowhere above zero.
FillKind = Literal["zero", "flat", "negative"]
FILL_KINDS: tuple[FillKind, ...] = ("zero", "flat", "negative")


class ClassInfo(Frozen):
    """A class, under the id that the user's labels give it."""

    id: int = Field(ge=0)
    name: str
    color: tuple[Byte, Byte, Byte]


class Level(Frozen):
    """The shape and the brightness of one class's training spectra."""

    shape: tuple[float, ...]  # the mean direction, over groups of neighbouring bands
    angle: float  # radians; 95% of the spectra lie within this of the shape
    brightness: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # percentiles 2, 50 and 98


class Component(Frozen):
    """One of the clusters of the training scenes' spectra, over groups of neighbouring bands."""

    weight: PositiveFloat
    mean: tuple[float, ...]
    whitener: tuple[float, ...]  # the upper triangle of its precision's Cholesky factor, by rows


class SceneMixture(Frozen):
    """A mixture model of all spectra of the training scenes, labelled or not."""

    components: tuple[Component, ...] = Field(min_length=1)
    typical_distance: PositiveFloat  # 95% of the spectra lie within this of their cluster; squared


class Selection(Frozen):
    """Marks the used bands as selected, so that a camera need not read any others."""

    spacing: PositiveFloat | None = None  # nm, usually between the sensor's neighbouring bands


class Bands(Frozen):
    """The bands that a model uses, with their statistics over the training windows."""

    count: int = Field(ge=1, le=MAX_BANDS)  # in the training file
    used: tuple[int, ...] = Field(min_length=1)  # from 0
    wavelengths: tuple[float, ...] | None = None  # nm, one for each used band
    fwhm: tuple[float, ...] | None = None  # nm, likewise
    names: tuple[str, ...] | None = None  # of all of the training file's bands
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    low: float  # the 1st and the 99th percentile of all values
    high: float
    calibrated: bool = False
    fill: tuple[FillKind, ...] | None = None  # see `fill_kinds`
    clipped: tuple[int, ...] = ()  # positions in `used` of the bands that often reach zero
    levels: tuple[Level, ...] = ()
    ground: SceneMixture | None = None
    selection: Selection | None = None

    @property
    def counts(self) -> tuple[int, ...]:
        """How many bands a scene may have: all of the training file's, or only the chosen ones."""
        if self.selection and len(self.used) < self.count:
            return self.count, len(self.used)
        return (self.count,)

    @property
    def fill_kinds(self) -> tuple[FillKind, ...]:
        """The kinds of spectra that are nodata. A version 1 card's follow from its statistics."""
        if self.fill is not None:
            return self.fill
        is_signed = is_centred(np.array(self.means), np.array(self.deviations), self.low, self.high)
        return () if is_signed else FILL_KINDS

    @model_validator(mode="after")
    def _consistent(self) -> "Bands":
        lists = (self.means, self.deviations, self.wavelengths or self.used, self.fwhm or self.used)
        if any(len(values) != len(self.used) for values in lists):
            raise ValueError("the lists of band values differ in length")
        if not all(0 <= band < self.count for band in self.used):
            raise ValueError("a used band lies outside the file")
        if not all(0 <= position < len(self.used) for position in self.clipped):
            raise ValueError("a clipped band is not a used one")
        if any(len(level.shape) != min(len(self.used), SHAPE_GROUPS) for level in self.levels):
            raise ValueError("a class's shape does not fit the bands")
        groups = min(len(self.used), MIXTURE_GROUPS)
        for item in self.ground.components if self.ground else ():
            if (len(item.mean), len(item.whitener)) != (groups, groups * (groups + 1) // 2):
                raise ValueError("the scene mixture does not fit the bands")
        if self.names and len(self.names) != self.count:
            raise ValueError("the names do not fit the bands")
        return self


def is_centred(means: np.ndarray, deviations: np.ndarray, low: float, high: float) -> bool:
    """Return whether zero or negative spectra are ordinary in data with these statistics.

    They are in principal components, standardised bands and decibels. They are not in reflectance
    that noise or an atmospheric correction takes a little below zero.
    """
    if means.sum() <= 0:
        return True
    return bool(-low > 0.1 * high and np.linalg.norm(means) < 2 * np.linalg.norm(deviations))
