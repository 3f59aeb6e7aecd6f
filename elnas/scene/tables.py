"""CSV files as spreadsheets save them: lists of scenes, and class names."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from elnas.errors import ElnasError
from elnas.progress import log

Color = tuple[int, int, int]

ROLES = {"train": 1, "training": 1, "val": 2, "validation": 2, "test": 3}
SCENE_COLUMNS = {
    "scene": ("scene", "image", "cube"),
    "labels": ("labels", "label", "mask"),
    "role": ("role",),
    "split": ("split",),
    "dark": ("dark",),
    "white": ("white",),
}
CLASS_COLUMNS = {"id": ("id", "value"), "name": ("name", "class"), "color": ("color", "colour")}


@dataclass(frozen=True)
class Entry:
    """A scene with its labels. A role or a split, if given, says what its pixels are for."""

    scene: Path
    labels: Path
    role: int | None = None
    split: Path | None = None
    dark: Path | None = None
    white: Path | None = None


def is_list(path: Path | str) -> bool:
    """Return whether the name is that of a list of scenes."""
    return Path(path).suffix.lower() in (".csv", ".tsv")


def read_scene_list(path: Path) -> list[Entry]:
    """Return a list's scenes, whose paths are relative to the list's folder."""
    entries: list[Entry] = []
    for line, row in _read_table(path, SCENE_COLUMNS, is_strict=True):
        role = row.pop("role", None)
        if row.get("split", "").lower() in ROLES:
            role = row.pop("split")
        if role and role.lower() not in ROLES:
            raise ElnasError(f"{path}, line {line}: '{role}' is not train, validation or test.")
        if role and "split" in row:
            raise ElnasError(f"{path}, line {line}: give a role or a split, not both.")
        if ("dark" in row) != ("white" in row):
            raise ElnasError(f"{path}, line {line}: calibration needs both dark and white.")
        files = {key: path.parent / cell.replace("\\", "/") for key, cell in row.items()}
        if any(entry.scene.resolve() == files["scene"].resolve() for entry in entries):
            raise ElnasError(f"{path}, line {line}: {row['scene']} is listed twice.")
        entries.append(Entry(role=ROLES[role.lower()] if role else None, **files))
    return entries


def read_class_names(path: Path) -> tuple[dict[int, str], dict[int, Color]]:
    """Return a table's class names and colours by id."""
    names: dict[int, str] = {}
    colors: dict[int, Color] = {}
    for line, row in _read_table(path, CLASS_COLUMNS, is_strict=False):
        number = re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", row["id"])
        if not number or int(number[1]) in names:
            raise ElnasError(f"{path}, line {line}: '{row['id']}' is no whole number, or repeats.")
        names[int(number[1])] = re.sub(r"^'(?=[=+\-@])", "", row["name"])
        if "color" in row:
            if not re.fullmatch(r"#?[0-9a-fA-F]{6}", row["color"]):
                raise ElnasError(
                    f"{path}, line {line}: '{row['color']}' is no colour like #1f77b4."
                )
            red, green, blue = bytes.fromhex(row["color"].removeprefix("#"))
            colors[int(number[1])] = red, green, blue
    return names, colors


def class_names_csv(names: dict[int, str]) -> str:
    """Return the table that `read_class_names` reads, with no name that looks like a formula."""
    text = io.StringIO()
    rows = [(key, re.sub(r"^(?=[=+\-@])", "'", name)) for key, name in names.items()]
    csv.writer(text, lineterminator="\n").writerows([("id", "name"), *rows])
    return text.getvalue()


def _read_table(
    path: Path, columns: Mapping[str, tuple[str, ...]], is_strict: bool
) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and the filled cells of each row below the header.

    The header is the first row that names the first two `columns`; the delimiter is the one with
    which such a row exists. Any other column that holds something is refused if `is_strict`, and
    else named in a warning.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise csv.Error("it holds a NUL character")
        readings = [
            list(csv.reader(io.StringIO(text), delimiter=d, skipinitialspace=True)) for d in ",;\t|"
        ]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ElnasError(
            f"{path} is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'."
        ) from error
    keys = {alias: key for key, aliases in columns.items() for alias in aliases}
    needed = list(columns)[:2]
    for rows in readings:
        for index, row in enumerate(rows):
            header = [keys.get(cell.strip().lower()) for cell in row]
            if set(needed) <= set(header):
                body = _body(path, header, needed, list(enumerate(rows, 1))[index + 1 :])
                if unknown := _unknown_columns(row, header, rows[index + 1 :]):
                    problem = (
                        f"{path} has a column that elnas does not know: {', '.join(unknown)}. "
                        f"The columns are {', '.join(columns)}."
                    )
                    if is_strict:
                        raise ElnasError(f"{problem} Rename it, or remove it.")
                    log.warning(f"{problem} It is not used.")
                return body
    raise ElnasError(f"{path} has no header row with the columns {' and '.join(needed)}.")


def _unknown_columns(
    titles: list[str], header: list[str | None], rows: list[list[str]]
) -> list[str]:
    """Return the titles of the columns that hold something but stand for nothing known."""
    return [
        f"'{title.strip()}'" if title.strip() else f"number {index + 1}, which has no title"
        for index, title in enumerate(titles)
        if header[index] is None and any(row[index].strip() for row in rows if index < len(row))
    ]


def _body(
    path: Path, header: list[str | None], needed: list[str], rows: list[tuple[int, list[str]]]
) -> list[tuple[int, dict[str, str]]]:
    """Return the numbered rows that are not blank, each as its filled cells by column."""
    if twice := {key for key in header if key and header.count(key) > 1}:
        raise ElnasError(f"{path} has two columns for {twice.pop()}. Remove one.")
    body = []
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise ElnasError(f"{path}, line {line} has more cells than the header. Quote the text.")
        named = {key: cell for key, cell in zip(header, cells, strict=False) if key and cell}
        if any(cells) and (lacking := [key for key in needed if key not in named]):
            raise ElnasError(f"{path}, line {line} has no {lacking[0]}.")
        if named:
            body.append((line, named))
    if not body:
        raise ElnasError(f"{path} has a header but no rows.")
    return body
