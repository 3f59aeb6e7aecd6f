"""Finds the class of each feature or spectrum among its fields, or in a table joined to them."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.class_tables import Color, parse_color
from elnas.scene.options import LabelOptions
from elnas.scene.sheets import read_sheet

CLASS_FIELDS = ("class", "class_id", "classid", "class_name", "classname", "label")
COLOR_FIELDS = ("color", "colour", "fill", "marker-color")
MARK_FIELD = "elnas"  # in the files that elnas writes for the user to fill in
NO_CLASS_FIELDS = ("id", "fid", "objectid", MARK_FIELD, *COLOR_FIELDS)
MEASUREMENT = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*%?")

Columns = Mapping[str, Sequence[Any]]  # each field's value for every item
ClassKey = int | str  # a class's id or its name


class Classes(NamedTuple):
    """Each item's class: all ids or all names, and None where it was left without one."""

    values: list[ClassKey | None]
    field: str
    colors: dict[ClassKey, Color]


def find_classes(
    path: Path, columns: Columns, options: LabelOptions, noun: str, may_be_blank: bool = False
) -> Classes:
    """Return the classes of a file's items, which messages call by `noun`.

    An item without a class is refused, unless `may_be_blank` or a joined table gives the classes.
    """
    if options.join:
        may_be_blank = True
        columns = _joined(path, columns, options.join, options.class_field)
        path = options.join
    field = _class_field(path, list(columns), options.class_field)
    values = [
        None if may_be_blank and _is_blank(value) else _class_value(path, noun, number, value)
        for number, value in enumerate(columns[field], 1)
    ]
    if not any(value is not None for value in values):
        raise ElnasError(
            f"{path} has no class under '{field}'. Fill that field in and save, or name another "
            "with ",
            Option("class_field"),
            ".",
        )
    _refuse_measurements(path, field, values, is_asked=bool(options.class_field))
    if unmatched := values.count(None):
        log.warning(f"{path} gives no class to {unmatched} of {len(values)}; they are left out.")
    if any(isinstance(value, str) for value in values):
        values = [None if value is None else str(value) for value in values]
    colors = {}
    for name in columns:
        if name.lower() in COLOR_FIELDS:
            for value, text in zip(values, columns[name], strict=True):
                if value is not None and (color := parse_color(str(text))):
                    colors[value] = color
    return Classes(values, field, colors)


def _refuse_measurements(
    path: Path, field: str, values: Sequence[ClassKey | None], is_asked: bool
) -> None:
    """Refuse numbers with decimals. In a field that was only guessed, also many distinct ones."""
    given = [value for value in values if value is not None]
    decimals = [value for value in given if isinstance(value, str) and MEASUREMENT.fullmatch(value)]
    numbers = [*decimals, *(value for value in given if isinstance(value, int))]
    is_guessed = not is_asked and field.lower() not in CLASS_FIELDS
    are_distinct = is_guessed and len(set(numbers)) > max(len(given) / 2, 10)
    if len(numbers) > len(given) / 2 and (decimals or are_distinct):
        raise ElnasError(
            f"{path}: '{field}' holds measurements such as {numbers[0]}, and elnas needs classes. "
            "Add a column that names the class of each, such as dry and wet, or give another "
            "with ",
            Option("class_field"),
            ".",
        )


def _joined(path: Path, columns: Columns, table: Path, asked: str | None) -> Columns:
    """Return the table's other columns, in the order of the items that its key column names."""
    own = {name.lower(): name for name in columns}
    sheet = read_sheet(
        table, lambda titles: len(titles) > 1 and own.keys() & map(str.lower, titles)
    )
    if sheet is None:
        raise ElnasError(
            f"{table} shares no column with {path}, which has {', '.join(columns) or 'none'}. "
            "Give the column that tells its rows apart one of these titles."
        )
    key = next(index for index, title in enumerate(sheet.titles) if title.lower() in own)
    items = [_key(value) for value in columns[own[sheet.titles[key].lower()]]]
    keys = [_key(cell) for cell in sheet.column(key)]
    rows: list[list[str] | None] = list(sheet.rows)
    if keys != items:  # a library may repeat a name, and its table then has the same order
        by_key: dict[str, list[str]] = {}
        for name, line, row in zip(keys, sheet.lines, sheet.rows, strict=True):
            if by_key.setdefault(name, row) != row:
                raise ElnasError(f"{table}, line {line}: '{name}' has two rows. Remove one.")
        rows = [by_key.get(item) for item in items]
    if not any(rows):
        raise ElnasError(
            f"No '{sheet.titles[key]}' of {table} occurs in {path}. Check that column."
        )
    return {
        title: [row and row[index] for row in rows]
        for index, title in enumerate(sheet.titles)
        if title and (index != key or title == asked)
    }


def _key(value: object) -> str:
    """Return a key as text, in which a number is the same however a spreadsheet spells it."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    if re.fullmatch(r"\d+[.,]\d+([eE]\+\d+)?", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def _is_blank(value: object) -> bool:
    if isinstance(value, float):  # as an empty cell of a field of numbers is read
        return math.isnan(value)
    return value is None or str(value).strip() in ("", "NULL")


def _class_field(path: Path, fields: list[str], asked: str | None) -> str:
    if asked:
        found = [field for field in fields if field == asked]
        found = found or [field for field in fields if field.lower() == asked.lower()]
    else:
        found = [field for field in fields if field.lower() in CLASS_FIELDS]
        found = found or [field for field in fields if field.lower() not in NO_CLASS_FIELDS]
    if len(found) != 1:
        raise ElnasError(
            f"{path} has the fields {', '.join(sorted(fields)) or '(none)'}. Name the one that "
            "holds the class with ",
            Option("class_field"),
            ", or give a CSV that has it with ",
            Option("join"),
            ".",
        )
    return found[0]


def _class_value(path: Path, noun: str, number: int, value: object) -> ClassKey:
    if isinstance(value, str) and (text := value.strip()):
        whole = re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", text)
        return int(whole[1]) if whole else text
    if isinstance(value, int | float) and float(value).is_integer() and abs(value) < 2**31 - 2:
        return int(value)
    raise ElnasError(
        f"{path}: {noun} {number} has the class {json.dumps(value, default=str)}; expected a name "
        "or a whole number. Give it one, or delete it."
    )
