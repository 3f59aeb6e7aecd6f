"""How pixels are joined into objects, and which objects are rejected."""

import re
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field, ValidatorFunctionWrapHandler, field_validator

from elnas.records import Frozen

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


class ObjectOptions(JoinOptions):
    """How a model's map is split into objects, and which are rejected."""

    background: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The class between objects, by name or id, or none. By default the model's.",
    )
    reject: list[str] | None = Field(
        None, description="Mark objects by a rule such as 'PVC>10%' or 'PET<90%'. Repeatable."
    )
    cut_at_gaps: bool = Field(False, description="End every object at a gap in a stream.")

    @field_validator("reject", mode="wrap")
    @classmethod
    def _parse(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> list[str] | None:
        texts = validate([value] if isinstance(value, str) else value)
        for text in texts or ():
            parse_rule(text)
        return texts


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
