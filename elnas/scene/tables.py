"""Lists of scenes, as CSV files, and the names of classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.class_tables import Color, read_class_table
from elnas.scene.formats.spectra_tables import is_spectra_table
from elnas.scene.options import ReadOptions
from elnas.scene.sheets import Sheet, is_sheet, read_sheet

ROLES = {"train": 1, "training": 1, "val": 2, "validation": 2, "test": 3}
SCENE_COLUMNS = {
    "scene": ("scene", "image", "cube"),
    "labels": ("labels", "label", "mask"),
    "role": ("role",),
    "split": ("split",),
    "dark": ("dark",),
    "white": ("white",),
}
COLUMN_OF_TITLE = {title: key for key, titles in SCENE_COLUMNS.items() for title in titles}


@dataclass(frozen=True)
class Entry:
    """A scene with its labels. A role or a split, if given, says what its pixels are for."""

    scene: Path
    labels: Path
    role: int | None = None
    split: Path | None = None
    dark: Path | None = None
    white: Path | None = None

    def read_options(self, read: ReadOptions) -> ReadOptions:
        """Return the options with this row's references, if it has any."""
        if not self.white:
            return read
        return read.model_copy(update={"dark": self.dark, "white": self.white, "white_dark": None})


def is_list(path: Path | str) -> bool:
    """Return whether this is a list of scenes: a CSV file that is not a table of spectra."""
    return is_sheet(path) and not is_spectra_table(path)


def is_scene_list(path: Path) -> bool:
    """Return whether this is a CSV file with columns of scenes and labels, and not of points."""
    return is_sheet(path) and path.is_file() and bool(_read_list(path, ["scene", "labels"]))


def read_scene_list(
    path: Path, labels: Path | None = None, default_labels: Path | None = None
) -> list[Entry]:
    """Return a list's scenes, whose paths are relative to the list's folder.

    `labels` is one file that serves every scene, in place of a column of labels. With
    `default_labels`, that column is optional, and rows without a cell in it get this path.
    """
    entries: list[Entry] = []
    listed: set[Path] = set()
    needed = ["scene"] if labels or default_labels else ["scene", "labels"]
    for line, row in _read_table(path, needed):
        if labels and "labels" in row:
            raise ElnasError(f"{path} is a list that names its labels. Leave {labels} out.")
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
        if fallback := labels or default_labels:
            files.setdefault("labels", fallback)
        if (scene := files["scene"].resolve()) in listed:
            raise ElnasError(f"{path}, line {line}: {row['scene']} is listed twice.")
        listed.add(scene)
        entries.append(Entry(role=ROLES[role.lower()] if role else None, **files))
    return entries


def read_class_names(
    path: Path | Mapping[int, str] | None,
) -> tuple[dict[int, str], dict[int, Color]]:
    """Return the class names and colours by id, from a table or from a mapping of names."""
    table = read_class_table(path)
    if table.is_guessed:
        log.info(f"{path} has no ids, so its names are numbered from 1.")
    return table.names, table.colors


def _read_list(path: Path, needed: list[str]) -> Sheet | None:
    return read_sheet(
        path, lambda titles: set(needed) <= {COLUMN_OF_TITLE.get(text.lower()) for text in titles}
    )


def _read_table(path: Path, needed: list[str]) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and the filled cells of each row below the header.

    The header is the first row that names the `needed` columns. A column that holds something and
    is not among `SCENE_COLUMNS` is refused.
    """
    sheet = _read_list(path, needed)
    if sheet is None:
        advice = " Or give one file of labels after it." if "labels" in needed else ""
        raise ElnasError(
            f"{path} has no header row with the columns {' and '.join(needed)}. Add one.{advice}"
        )
    header = [COLUMN_OF_TITLE.get(title.lower()) for title in sheet.titles]
    if twice := {key for key in header if key and header.count(key) > 1}:
        raise ElnasError(f"{path} has two columns for {twice.pop()}. Remove one.")
    body = []
    for line, row in zip(sheet.lines, sheet.rows, strict=True):
        named = {key: cell for key, cell in zip(header, row, strict=True) if key and cell}
        if lacking := [key for key in needed if key not in named]:
            raise ElnasError(f"{path}, line {line} has no {lacking[0]}.")
        body.append((line, named))
    unknown = [
        f"'{title}'" if title else f"number {index + 1}, which has no title"
        for index, title in enumerate(sheet.titles)
        if header[index] is None and any(sheet.column(index))
    ]
    if unknown:
        raise ElnasError(
            f"{path} has a column that elnas does not know: {', '.join(unknown)}. "
            f"The columns are {', '.join(SCENE_COLUMNS)}. Rename it, or remove it."
        )
    return body
