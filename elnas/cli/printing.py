"""Prints results on stdout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from elnas.report.text import field_name, score_text, table_text, value_text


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


def print_score(score: Mapping[str, Any]) -> None:
    """Print a score by class and in all, with its verdict on leakage."""
    print(score_text(score))
