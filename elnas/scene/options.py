"""How scenes and labels are read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from elnas.errors import ElnasError, Option
from elnas.records import Frozen
from elnas.scene.base import Metadata
from elnas.scene.schema import MAX_BANDS

WAVELENGTH_RANGE = re.compile(
    r"(?P<low>\d+\.?\d*)(\s*(nm|[uµμ]m)?\s*-\s*(?P<high>\d+\.?\d*))?\s*(?P<unit>nm|[uµμ]m)",
    re.IGNORECASE,
)
NEAREST_BAND_NM = 15  # a single wavelength selects the nearest band within this distance

# Message parts for the options that come in pairs.
REFERENCES = (Option("dark"), " and ", Option("white"))
UNITS = (Option("scale"), " and ", Option("offset"))


def _as_name_or_id(value: str | int | None) -> str | int | None:
    if re.fullmatch(r"-\d+|\s*", str(value)):
        raise ValueError("expected a name, or an id of 0 or more")
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _joined(separator: str) -> BeforeValidator:
    """Return a validator that turns an integer or a sequence into the command line's text."""

    def as_text(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple | set | range):
            return separator.join(map(str, value))
        return str(value) if isinstance(value, int) else value

    return BeforeValidator(as_text)


def _as_class_names(value: Any) -> Path | dict[int, str] | None:
    if value is None or isinstance(value, str | os.PathLike):
        return None if value is None else Path(value)
    items = value.items() if isinstance(value, Mapping) else ()
    if not items or not all(
        isinstance(key, int | np.integer) and key >= 0 and isinstance(name, str) and name.strip()
        for key, name in items
    ):
        raise ValueError('expected a CSV file, or a dict such as {1: "corn", 2: "soil"}')
    return {int(key): name.strip() for key, name in items}


NameOrId = Annotated[str | int | None, AfterValidator(_as_name_or_id)]
Ranges = Annotated[str, _joined(",")]
ClassNames = Annotated[Path | dict[int, str] | None, BeforeValidator(_as_class_names)]


class ReadOptions(Frozen):
    """Options for reading a scene. They override or complete the file's metadata."""

    model_config = ConfigDict(title="Reading scenes")

    layout: Literal["bands-last", "bands-first"] | None = Field(
        None, description="The band axis of a plain array."
    )
    shape: Annotated[str | None, _joined("x")] = Field(
        None,
        pattern=r"^[1-9]\d*x[1-9]\d*$",
        description="ROWSxCOLS of a bands-by-pixels matrix. Pixels run down the columns in a "
        "MAT file and along the rows in any other.",
    )
    scale: float | None = Field(
        None, gt=0, description="Multiply stored values by this, in place of a declared factor."
    )
    offset: float | None = Field(
        None, description="Add this after the factor, in place of a declared offset: -1000."
    )
    nodata: float | None = Field(None, description="The stored value that marks missing data.")
    saturation: float | None = Field(
        None, description="A pixel with a stored value at or above this is nodata."
    )
    dark: Path | None = Field(None, description="A capture with the shutter closed.")
    white: Path | None = Field(None, description="A capture of the white panel.")
    white_dark: Path | None = Field(
        None, description="A dark capture at the white one's exposure, where that differs."
    )
    panel: float = Field(1.0, gt=0, le=1.5, description="The white panel's reflectance.")
    exposure_ratio: float | None = Field(
        None,
        gt=0,
        description="The scene's exposure time over the white capture's; by default from their "
        "headers' tint, or else 1.",
    )
    drop_bands: Ranges = Field(
        "", description="Bands to leave out, counted from 1 or by wavelength: 1-4,1340-1450nm."
    )
    resample: bool = Field(
        False,
        description="Resample other bands to the model's, or to those of a list's first scene.",
    )

    @field_validator("drop_bands")
    @classmethod
    def _parses(cls, text: str) -> str:
        _parse_bands(text)
        return text

    @model_validator(mode="after")
    def _both_references(self) -> "ReadOptions":
        if (self.dark is None) != (self.white is None):
            raise ElnasError("Calibration needs both ", *REFERENCES, ".")
        if self.white and (self.scale or self.offset):
            raise ElnasError("Calibration sets the units: leave ", *UNITS, " out.")
        if self.white_dark and not self.white:
            raise ElnasError(Option("white_dark"), " needs ", *REFERENCES, ".")
        return self

    def for_scene(self, meta: Metadata) -> "ReadOptions":
        """Return the options with the references that came with the scene, unless they name any."""
        if self.white is None and meta.references:
            if self.scale or self.offset:
                raise ElnasError(f"{meta.files[0]} comes with references: leave ", *UNITS, " out.")
            return self.model_copy(update=meta.references)
        if self.white is None and (self.panel != 1 or self.exposure_ratio not in (None, 1)):
            raise ElnasError(
                Option("panel"), " and ", Option("exposure_ratio"), " need ", *REFERENCES, "."
            )
        return self

    def dropped_in(self, meta: Metadata) -> frozenset[int]:
        """Return the scene's dropped bands, counted from 0."""
        numbers = _parse_bands(self.drop_bands)[0]
        return self.dropped_by_wavelength(meta) | {number - 1 for number in numbers}

    def dropped_by_wavelength(self, meta: Metadata) -> frozenset[int]:
        """Return those of the dropped bands that are named by wavelength."""
        dropped = set()
        for low, high in _parse_bands(self.drop_bands)[1]:
            if meta.wavelengths is None:
                raise ElnasError(
                    Option("drop_bands"),
                    f" names wavelengths, and {meta.files[0]} has none. Give the bands' numbers.",
                )
            outside = np.abs(meta.wavelengths - meta.wavelengths.clip(low, high))
            reach = min(outside.min(), NEAREST_BAND_NM) if low == high else 0
            dropped.update(np.flatnonzero(outside <= reach + 1e-3).tolist())
        return frozenset(dropped)

    @property
    def matrix_grid(self) -> tuple[int, ...]:
        """The rows and columns that `shape` gives, or an empty tuple."""
        return tuple(map(int, self.shape.split("x"))) if self.shape else ()

    @property
    def references(self) -> list[Path]:
        """The dark and the white captures that are given."""
        return [path for path in (self.dark, self.white, self.white_dark) if path]


class LabelOptions(Frozen):
    """Options for reading labels."""

    model_config = ConfigDict(title="Reading labels")

    ignore: Ranges = Field("", description="Ids to treat as unlabelled: 255 or 7,10-12.")
    background: NameOrId = Field(
        None, description="The name or id of belt or soil, which is then a class; 0 is allowed."
    )
    class_field: str | None = Field(None, description="The field or column that holds the class.")
    layer: str | None = Field(None, description="The layer of a GeoPackage that has several.")
    join: Path | None = Field(
        None,
        description="A CSV with the classes of features or spectra, matched by a shared column.",
    )
    label_crs: str | None = Field(
        None, pattern=r"^[A-Za-z]+:\w+$", description="The CRS of points or polygons: EPSG:32633."
    )
    class_names: ClassNames = Field(
        None,
        description="A CSV with id, name and optionally color, or an annotation tool's own table.",
    )
    more_labels: list[Path] | None = Field(
        None,
        description="Polygons or points to add to the labels, such as the filled-in patches of "
        "elnas sample. It may be repeated.",
    )

    @field_validator("ignore")
    @classmethod
    def _parses(cls, text: str) -> str:
        parse_ranges(text, 2**31)
        return text

    @property
    def ignored_ids(self) -> list[int]:
        """The ids in `ignore`."""
        return parse_ranges(self.ignore, 2**31)

    @property
    def background_id(self) -> int | None:
        """The background's id, after a name has been resolved."""
        assert not isinstance(self.background, str)
        return self.background

    @property
    def files(self) -> list[Path]:
        """The files that these options name."""
        values = (self.class_names, self.join, *(self.more_labels or ()))
        return [value for value in values if isinstance(value, Path)]


class SensorOptions(Frozen):
    """The sensor that a model is trained for."""

    model_config = ConfigDict(title="Reading scenes")

    resample_to: Path | None = Field(
        None, description="Train for this scene's bands: a library or scene is resampled to them."
    )


def _parse_bands(text: str) -> tuple[list[int], list[tuple[float, float]]]:
    """Return the band numbers of a list such as `1-4,1340-1450nm`, and its ranges in nm."""
    numbers = []
    spans = []
    for part in text.split(","):
        if match := WAVELENGTH_RANGE.fullmatch(part.strip()):
            factor = 1 if match["unit"].lower() == "nm" else 1000
            low = factor * float(match["low"])
            high = factor * float(match["high"] or match["low"])
            if low > high:
                raise ValueError(f"'{part}' must ascend")
            spans.append((low, high))
        else:
            numbers += parse_ranges(part, MAX_BANDS, lowest=1)
    return numbers, spans


def parse_ranges(text: str, highest: int, lowest: int = 0) -> list[int]:
    """Return the numbers of a list such as `1-4,9`, which must lie within the limits."""
    numbers: list[int] = []
    for part in filter(str.strip, text.split(",")):
        ends = [end.strip() for end in part.split("-")]
        if len(ends) > 2 or not all(end.isdecimal() for end in ends):
            raise ValueError(f"'{part}' is neither a number nor a range such as 3-7")
        first = int(ends[0])
        last = int(ends[-1])
        if not lowest <= first <= last <= min(highest, first + 65535):
            raise ValueError(f"'{part}' must ascend, within {lowest} to {highest}")
        numbers += range(first, last + 1)
    return numbers


def format_ranges(numbers: list[int]) -> str:
    """Return numbers as a list such as `1-4,9`."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ",".join("-".join(map(str, run)) for run in runs)
