"""Prints results on stdout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from elnas.report.text import field_name, table_text, value_text


def print_json(value: object) -> None:
    """Print a value, with the settings, records and paths in it, as JSON."""
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is text and whose others are numbers."""
    print(table_text(header, rows), end="\n\n")


def print_fields(fields: Mapping[str, Any], indent: str = "") -> None:
    """Print a line for each field that is not empty, with rounded figures and nested fields."""
    for name, value in fields.items():
        if value is None or value in ("", [], (), {}):
            continue
        label = f"{indent}{field_name(name)}:"
        if isinstance(value, dict):
            print(label)
            print_fields(value, indent + "  ")
        elif isinstance(value, list | tuple) and isinstance(value[0], dict):
            print(label)
            for row in value:
                print(f"{indent}  {value_text(row)}")
        else:
            print(label, value_text(value))
