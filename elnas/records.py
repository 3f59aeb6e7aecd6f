"""Frozen settings, and the versioned JSON records that users store."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from elnas.errors import ElnasError

F = TypeVar("F", bound="Frozen")
R = TypeVar("R", bound="Record")


class Frozen(BaseModel):
    """An immutable, validated value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def absolute(self: F) -> F:
        """A copy with every given path absolute, for a worker in another working folder."""
        paths: dict[str, object] = {}
        for name in self.model_fields_set:
            value = getattr(self, name)
            if isinstance(value, Path | Frozen):
                paths[name] = value.absolute()
            elif isinstance(value, list) and all(isinstance(item, Path) for item in value):
                paths[name] = [path.absolute() for path in value]
        return self.model_copy(update=paths)


class Record(Frozen):
    """A stored format. A subclass gives `format` and `version` their current values as defaults."""

    noun: ClassVar[str]
    format: str
    version: int

    @classmethod
    def parse(cls: type[R], text: str | bytes, source: object) -> R:
        """Read the record from JSON; `source` names the file in an error."""
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ElnasError(f"{source}: the {cls.noun} is not valid JSON ({error}).") from error
        own_format = cls.model_fields["format"].default
        if not isinstance(fields, dict) or fields.get("format") != own_format:
            raise ElnasError(f"{source} holds no elnas {cls.noun}.")
        version = fields.get("version")
        newest = cls.model_fields["version"].default
        if isinstance(version, int) and version > newest:
            raise ElnasError(
                f"{source}: the {cls.noun} has version {version}, and this elnas reads up to "
                f"version {newest}. Upgrade elnas."
            )
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ElnasError(f"{source}: the {cls.noun} is damaged ({explain(error)}).") from error


def explain(error: ValidationError, spell: Callable[[str], str] = str) -> str:
    """The first fault of a validation, in one line. `spell` rewrites the name of its field."""
    fault = error.errors()[0]
    field = ".".join(str(part) for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    return f"{spell(field)}: {message}" if field else message
