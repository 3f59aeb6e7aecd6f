"""Tables of class ids, names and colours, as people and annotation tools write them.

There are three forms: CSV with a header, JSON, and lines that hold a name and some numbers.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.class_lines import NUMBER, Row, line_rows
from elnas.scene.sheets import read_sheet

Color = tuple[int, int, int]

TITLES = {  # without case and punctuation
    "id": r"(class|label|category|pixel)?(id|value|code)|gridcode",
    "name": r"(class|label|category)?names?",
    "color": r"colou?r|hex|rgb",
    "red": r"r|red",
    "green": r"g|green",
    "blue": r"b|blue",
}
LOOSE_TITLES = r"class(es)?|labels?|category|title|index|idx"  # ids if numbers, and else names
IDLE_TITLES = r"oid|objectid|rowid|count|a|alpha|opacity"
JSON_KEYS = ("categories", "id2label", "label2id", "classes", "labels", "names")
NO_CLASS = re.compile(
    r"(?i)_*(back ?ground|bg|void|none|unlabell?ed|unclassified|no ?data|clear label)_*"
)
WHOLE = r"-?\d{1,9}(?:[.,](?!000$)0*)?(?:[eE]\+0\d)?"  # 1,000 may be a thousand


class ClassTable(NamedTuple):
    """Names and colours by id. `is_guessed` says that the ids were only counted, from 1."""

    names: dict[int, str]
    colors: dict[int, Color]
    is_guessed: bool = False


def read_class_table(path: Path | Mapping[int, str] | None) -> ClassTable:
    """Return the classes of a file, or of a mapping of names.

    In a file without ids, the background or black is 0, and the others count from 1.
    """
    if not isinstance(path, Path):
        return ClassTable(dict(path or {}), {})
    rows = [row for row in _read_rows(path) if row.name != "__ignore__"]  # LabelMe's -1
    if not any(row.name or row.color for row in rows):
        raise ElnasError(f"{path} names no class. Give a CSV with the columns id and name.")
    has_ids = any(row.id is not None for row in rows)
    names: dict[int, str] = {}
    colors: dict[int, Color] = {}
    keys: list[int] = []
    for row in rows:
        color = parse_color(row.color)
        if row.color and color is None:
            raise ElnasError(f"{path}, {row.place}: '{row.color}' is not a colour like #1f77b4.")
        if not (row.name or color):
            raise ElnasError(f"{path}, {row.place} has no name.")
        if has_ids:
            key = _whole_number(path, row, keys)
        elif color in colors.values():
            raise ElnasError(f"{path}, {row.place}: '{row.name}' needs a colour of its own.")
        elif 0 not in keys and (color == (0, 0, 0) or NO_CLASS.fullmatch(row.name)):
            key = 0
        else:
            key = max(keys, default=0) + 1
        keys.append(key)
        if row.name and key >= 0:
            names[key] = re.sub(r"^'(?=[=+\-@])", "", row.name)  # an escaped formula
        if color and key >= 0:
            colors[key] = color
    return ClassTable(names, colors, is_guessed=not has_ids and keys[0] != 0)


def check_numbering(path: object, table: ClassTable, ids: Collection[int]) -> None:
    """Refuse a table without ids, unless the labels' `ids` show that it counts from 1."""
    if not table.is_guessed or not ids or (max(ids) == len(table.names) and 0 not in table.names):
        return
    first = next(iter(table.names.values()))
    raise ElnasError(
        f"{path} lists {len(table.names)} names without ids, and the labels' highest id is "
        f"{max(ids)}, so '{first}' could be 0 or 1. Put each id before its name, as in '1,{first}'."
    )


def parse_color(value: Any) -> Color | None:
    """Parse a colour such as `#1f77b4`, or three numbers up to 255 or up to 1.0, or return None."""
    if isinstance(value, str) and re.fullmatch(r"#?[0-9a-fA-F]{6}", value):
        value = list(bytes.fromhex(value.removeprefix("#")))
    if not isinstance(value, list | tuple) or len(value) not in (3, 4):
        return None
    texts = [str(part).replace(",", ".") for part in value[:3]]
    if not all(re.fullmatch(NUMBER, text) and 0 <= float(text) <= 255 for text in texts):
        return None
    numbers = list(map(float, texts))
    factor = 255 if max(numbers) <= 1 and any(number % 1 for number in numbers) else 1
    red, green, blue = (round(factor * number) for number in numbers)
    return red, green, blue


def _whole_number(path: Path, row: Row, taken: Sequence[int]) -> int:
    text = row.id or ""
    if not re.fullmatch(WHOLE, text) or (key := int(float(text.replace(",", ".")))) in taken:
        raise ElnasError(f"{path}, {row.place}: '{text}' is not a whole number, or repeats.")
    return key


def _read_rows(path: Path) -> list[Row]:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            return _json_rows(path, json.loads(text))
    except ValueError as error:
        raise ElnasError(
            f"{path} is not a table or JSON in UTF-8 ({error}). Save it as 'CSV UTF-8'."
        ) from error
    if text.lstrip().startswith("<"):
        raise ElnasError(f"{path} is XML. Export its classes as CSV, or as a colour map in text.")
    if sheet := read_sheet(path, _is_header):
        columns = {title: sheet.column(index) for index, title in enumerate(sheet.titles)}
        if len(set(filter(None, sheet.titles))) < sum(map(bool, sheet.titles)):
            raise ElnasError(f"{path} has two columns of one title. Remove one.")
        used = _pick_columns(path, columns)
        for title, cells in columns.items():
            if any(cells) and title not in used.values() and not _is(IDLE_TITLES, title):
                log.warning(
                    f"{path} has a column that elnas does not know: '{title}'. The columns are id, "
                    "name and color. It is not used."
                )
        return _column_rows([f"line {line}" for line in sheet.lines], columns, used)
    return line_rows(path, text)


def _is(pattern: str, title: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]", "", title.lower())))


def _is_header(cells: list[str]) -> bool:
    """Return whether a row has two or more known titles."""
    known = [cell for cell in cells if _is("|".join([*TITLES.values(), LOOSE_TITLES]), cell)]
    return len(known) >= 2


def _pick_columns(path: Path, columns: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """Return the title of the column that holds each of `TITLES`, where there is one."""
    used: dict[str, str] = {}
    for kind, pattern in TITLES.items():
        titles = [title for title in columns if _is(pattern, title)]
        if len(titles) > 1:
            raise ElnasError(f"{path} has two columns for {kind}: {titles}. Remove one.")
        if titles:
            used[kind] = titles[0]
    for title, cells in columns.items():
        if _is(LOOSE_TITLES, title):
            are_numbers = all(re.fullmatch(WHOLE, str(cell)) for cell in cells)
            used.setdefault("id" if are_numbers and "id" not in used else "name", title)
    return used


def _column_rows(
    places: Sequence[str], columns: Mapping[str, Sequence[Any]], used: Mapping[str, str]
) -> list[Row]:
    rows = []
    for index, place in enumerate(places):
        cells = {kind: columns[title][index] for kind, title in used.items()}
        channels = [cells.get(channel, "") for channel in ("red", "green", "blue")]
        color = cells.get("color") or (channels if "" not in channels else None)
        if isinstance(color, str) and len(numbers := re.findall(r"[\d.]+", color)) in (3, 4):
            color = parse_color(color) or numbers
        key = str(cells["id"]) if "id" in cells else None
        rows.append(Row(place, key, str(cells.get("name", "")).strip(), color))
    return rows


def _json_rows(path: Path, document: Any) -> list[Row]:
    """Return the rows of a list of names or records, or of a mapping from ids or from names."""
    for key in JSON_KEYS:
        if isinstance(document, dict) and isinstance(document.get(key), dict | list):
            document = document[key]
    if isinstance(document, dict):
        records = [_record(key, value) for key, value in document.items()]
    else:
        items = document if isinstance(document, list) else []
        records = [item if isinstance(item, dict) else {"name": item} for item in items]
    titles = dict.fromkeys(title for record in records for title in record)
    columns = {title: [record.get(title, "") for record in records] for title in titles}
    places = [f"entry {number}" for number in range(1, len(records) + 1)]
    return _column_rows(places, columns, _pick_columns(path, columns))


def _record(key: str, value: Any) -> dict[str, Any]:
    is_id = re.fullmatch(WHOLE, key) and not isinstance(value, int)
    record = {"id" if is_id else "name": key}
    if isinstance(value, dict):
        return record | value
    if isinstance(value, list) or str(value).startswith("#"):
        return record | {"color": value}
    return record | {"name" if is_id else "id": value}
