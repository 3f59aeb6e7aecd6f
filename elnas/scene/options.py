"""How scenes and labels are read."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from elnas.records import Frozen
from elnas.scene.schema import MAX_BANDS


class ReadOptions(Frozen):
    """What a scene's file does not say about itself."""

    model_config = ConfigDict(title="Reading scenes")

    layout: Literal["bands-last", "bands-first"] | None = Field(
        None, description="Where a bare array has its bands."
    )
    shape: str | None = Field(
        None,
        pattern=r"^[1-9]\d*x[1-9]\d*$",
        description="ROWSxCOLS of a bands-by-pixels matrix. Pixels run down the columns in a "
        "MAT file and along the rows in any other.",
    )
    scale: float | None = Field(
        None, gt=0, description="Multiply stored values by this, in place of a declared factor."
    )
    nodata: float | None = Field(None, description="The stored value that marks missing data.")
    saturation: float | None = Field(
        None, description="A pixel with a stored value at or above this is nodata."
    )
    dark: Path | None = Field(None, description="A capture with the shutter closed.")
    white: Path | None = Field(None, description="A capture of the white panel.")
    panel: float = Field(1.0, gt=0, le=1.5, description="The white panel's reflectance.")
    exposure_ratio: float = Field(
        1.0, gt=0, description="The scene's exposure time over the white capture's."
    )
    drop_bands: str = Field("", description="Bands to leave out, counted from 1: 1-4,104-108.")

    @field_validator("drop_bands")
    @classmethod
    def _parses(cls, text: str) -> str:
        parse_ranges(text, MAX_BANDS, lowest=1)
        return text

    @model_validator(mode="after")
    def _both_references(self) -> "ReadOptions":
        if (self.dark is None) != (self.white is None):
            raise ValueError("Calibration needs both --dark and --white.")
        if self.white is None and (self.panel != 1 or self.exposure_ratio != 1):
            raise ValueError("--panel and --exposure-ratio need --dark and --white.")
        if self.white and self.scale:
            raise ValueError("Calibration sets the scale: leave --scale out.")
        return self

    @property
    def dropped(self) -> frozenset[int]:
        """The dropped bands, counted from 0."""
        return frozenset(band - 1 for band in parse_ranges(self.drop_bands, MAX_BANDS))

    @property
    def references(self) -> list[Path]:
        """The dark and the white capture, if they are given."""
        return [path for path in (self.dark, self.white) if path]


class LabelOptions(Frozen):
    """What the labels mean."""

    model_config = ConfigDict(title="Reading labels")

    ignore: str = Field("", description="Ids to treat as unlabelled: 255 or 7,10-12.")
    background: int | None = Field(
        None, ge=0, description="The id of belt or soil, which is then a class; 0 is allowed."
    )
    class_field: str | None = Field(None, description="The GeoJSON property that holds the class.")
    class_names: Path | None = Field(None, description="A CSV with id, name and optionally color.")

    @field_validator("ignore")
    @classmethod
    def _parses(cls, text: str) -> str:
        parse_ranges(text, 2**31)
        return text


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
