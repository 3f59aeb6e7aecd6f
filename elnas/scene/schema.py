"""What a model remembers of its classes and of the bands that it was trained on."""

from typing import Annotated

from pydantic import Field, model_validator

from elnas.records import Frozen

MAX_BANDS = 4096
MAX_COLS = 100_000
MAX_CLASSES = 1000
MAX_RADIUS = 16

Byte = Annotated[int, Field(ge=0, le=255)]


class ClassInfo(Frozen):
    """A class, under the id that the user's labels give it."""

    id: int = Field(ge=0)
    name: str
    color: tuple[Byte, Byte, Byte]


class Bands(Frozen):
    """The bands that a model uses, with their statistics over the training windows."""

    count: int = Field(ge=1, le=MAX_BANDS)  # in the training file
    used: tuple[int, ...] = Field(min_length=1)  # from 0
    wavelengths: tuple[float, ...] | None = None  # nm, one for each used band
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    low: float  # the 1st and the 99th percentile of all values
    high: float
    calibrated: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> "Bands":
        lists = (self.means, self.deviations, self.wavelengths or self.used)
        if any(len(values) != len(self.used) for values in lists):
            raise ValueError("the lists of band values differ in length")
        if not all(0 <= band < self.count for band in self.used):
            raise ValueError("a used band lies outside the file")
        return self
