"""Frozen settings, and the versioned JSON records that users store."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from elnas.errors import ElnasError, Option

F = TypeVar("F", bound="Frozen")
R = TypeVar("R", bound="Record")


class Frozen(BaseModel):
    """An immutable, validated value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def option_owners(cls) -> dict[str, type["Frozen"]]:
        """Return each option's name with the class that declares it, nested settings included."""
        owners: dict[str, type[Frozen]] = {}
        for name, field in cls.model_fields.items():
            nested = as_settings(field.annotation)
            for option, owner in (nested.option_owners() if nested else {name: cls}).items():
                owners.setdefault(option, owner)
        return owners

    @classmethod
    def from_options(cls: type[F], options: Mapping[str, Any]) -> F:
        """Build the settings from a flat set of options, as a command or an API call has them.

        An option goes to every nested class that has a field of its name. Other options, and
        those that are None, are ignored.
        """
        fields = {}
        for name, field in cls.model_fields.items():
            if nested := as_settings(field.annotation):
                fields[name] = nested.from_options(options)
            elif options.get(name) is not None:
                fields[name] = options[name]
        try:
            return cls(**fields)
        except ValidationError as error:
            location, message = _first_error(error)
            if not location:
                raise ElnasError(message) from None
            value = options.get(location[0])
            shown = value if isinstance(value, str | int | float) else None
            raise ElnasError(Option(location[0], shown), f": {message}") from None

    def absolute(self: F) -> F:
        """Return a copy with absolute paths, for a worker in another working folder."""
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


def as_settings(annotation: Any) -> type[Frozen] | None:
    """Return the annotation if it is a class of settings, else None."""
    return annotation if Frozen in getattr(annotation, "__mro__", ()) else None


def explain(error: ValidationError) -> str:
    """Return the first error of a validation in one line."""
    location, message = _first_error(error)
    return f"{'.'.join(location)}: {message}" if location else message


def _first_error(error: ValidationError) -> tuple[list[str], str]:
    first = error.errors()[0]
    return list(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
