"""How pixels are joined into objects, what their records hold, and which are rejected."""

import re
from typing import Any, NamedTuple

from pydantic import (
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from elnas.errors import ElnasError, Option
from elnas.records import Frozen
from elnas.runtime.options import LineRate

RULE = re.compile(r"(?P<name>.+)(?P<sign>[<>])\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<percent>%?)")


class Rule(NamedTuple):
    """A limit on the share that one class has in an object."""

    name: str  # the class's name or id
    is_maximum: bool  # whether a larger share is rejected, or a smaller one
    share: float


class JoinOptions(Frozen):
    """Which pixels make an object."""

    model_config = ConfigDict(title="Objects")

    min_pixels: int = Field(1, ge=1, description="Leave out objects of fewer pixels.")
    connectivity: int = Field(
        4, description="4 joins pixels that share a side, and 8 also those that share a corner."
    )

    @field_validator("connectivity")
    @classmethod
    def _is_4_or_8(cls, value: int) -> int:
        if value not in (4, 8):
            raise ValueError("expected 4 or 8")
        return value


class RecordOptions(LineRate):
    """What the record of an object or a zone holds beside the usual fields."""

    reject: list[str] | None = Field(
        None, description="Mark objects by a rule such as 'PVC>10%' or 'PET<90%'. Repeatable."
    )
    pitch: float | None = Field(
        None, gt=0, description="A pixel's width on the belt in mm, for places and sizes."
    )
    pitch_along: float | None = Field(
        None, gt=0, description="The belt's travel in mm for each line, if that is not --pitch."
    )
    spectrum: bool = Field(False, description="Add each object's mean spectrum to its record.")

    @field_validator("reject", mode="wrap")
    @classmethod
    def _parse(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> list[str] | None:
        texts = validate([value] if isinstance(value, str) else value)
        for text in texts or ():
            parse_rule(text)
        return texts

    @model_validator(mode="after")
    def _has_pitch(self) -> "RecordOptions":
        if self.pitch_along and not self.pitch:
            raise ElnasError(
                Option("pitch_along"), " needs ", Option("pitch"), ", a pixel's width in mm."
            )
        return self


class ObjectOptions(RecordOptions, JoinOptions):
    """How a model's map is split into objects, and what their records hold."""

    background: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The class between objects, by name or id, or none. By default the model's.",
    )
    cut_at_gaps: bool = Field(False, description="End every object at a gap in a stream.")


def parse_rule(text: str) -> Rule:
    """Parse a rule such as `PVC>10%` or `3<0.9`."""
    match = RULE.fullmatch(text.strip())
    if not match:
        raise ValueError(
            f"'{text}' is not a rule. Write a class, > or <, and a share, in quotes: 'PVC>10%'."
        )
    share = float(match["number"]) / (100 if match["percent"] else 1)
    if share > 1:
        raise ValueError(f"'{text}' has a share above 100%. Write one such as 10% or 0.1.")
    return Rule(match["name"].strip(), match["sign"] == ">", share)
