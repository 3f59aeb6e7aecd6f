"""CSV files as spreadsheets save them: any delimiter, title rows, decimal commas."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 100
GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"  # digits in threes, as in 1,234,567
SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3})")
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null")


@dataclass(frozen=True)
class Sheet:
    """A table's titles, and its rows that are not blank. Every row has a cell for each title."""

    path: Path
    titles: list[str]
    rows: list[list[str]]
    lines: list[int]  # of each row in the file, from 1
    delimiter: str

    def column(self, index: int) -> list[str]:
        """Return the cells of one column."""
        return [row[index] for row in self.rows]

    def columns_except(self, skipped: Container[int]) -> dict[str, list[str]]:
        """Return the titled columns by title, without those at the `skipped` indices."""
        titled = [(index, title) for index, title in enumerate(self.titles) if title]
        return {title: self.column(index) for index, title in titled if index not in skipped}

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Return these columns as `[rows, columns]` numbers, with NaN for a blank cell."""
        cells = [[row[index] for index in columns] for row in self.rows]
        text = SPACES.sub("", "\n".join("\n".join(row) for row in cells))
        decimal = self._decimal_mark(text)
        grouping = "," if decimal == "." else "."
        whole_part = re.compile(GROUPED % re.escape(grouping))
        values = np.full((len(cells), len(columns)), np.nan)
        for line, row, numbers in zip(self.lines, cells, values, strict=True):
            for index, cell in enumerate(row):
                if cell.lower() in BLANKS:
                    continue
                plain = SPACES.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
                if grouping in plain and whole_part.fullmatch(plain.partition(decimal)[0]):
                    plain = plain.replace(grouping, "")
                try:
                    numbers[index] = float(plain.replace(grouping, "?").replace(decimal, "."))
                except ValueError:
                    raise ElnasError(
                        f"{self.path}, line {line}: '{cell}' under '{self.titles[columns[index]]}' "
                        f"is not a number like 1234{decimal}5. Correct it."
                    ) from None
        return values

    def _decimal_mark(self, text: str) -> str:
        """Return "." or ",", from the first of these lines of numbers that is unambiguous."""
        ambiguous = None
        for match in re.finditer(r"(?m)^[-+−]?[\d.,]*([.,])\d+(?:[eE][-+]?\d+)?$", text):
            mark = match[1]
            if match[0].count(mark) > 1:
                return "," if mark == "." else "."
            if not re.fullmatch(GROUPED % re.escape(mark), match[0]):
                return mark
            ambiguous = ambiguous or match
        if ambiguous is None or (ambiguous[1] == "." and self.delimiter != ";"):
            return "."
        if not re.search(r"(?m)^[-+]?\d{1,3}$", text):  # every number has three decimals
            return ambiguous[1]
        raise ElnasError(
            f"{self.path}: in '{ambiguous[0]}', the mark may separate decimals or thousands. Save "
            "the numbers without thousands separators, or with another number of decimals."
        )


def is_sheet(path: Path | str) -> bool:
    """Return whether the name is that of a CSV file."""
    return Path(path).suffix.lower() in (".csv", ".tsv")


def read_sheet(path: Path, is_header: Callable[[list[str]], object]) -> Sheet | None:
    """Return the table under the first row that `is_header` accepts, or None if there is none.

    The delimiter is the one with which such a row exists.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise csv.Error("it holds a NUL character")
        headers = []
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for line, row in zip(range(1, MAX_TITLE_ROWS), reader, strict=False):
                titles = [cell.strip() for cell in row]
                if is_header(titles):
                    headers.append((line, titles, delimiter, reader))
                    break
        if not headers:
            return None
        line, titles, delimiter, reader = min(headers, key=lambda item: (item[0], -len(item[1])))
        return _sheet(path, titles, list(enumerate(reader, line + 1)), delimiter)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ElnasError(
            f"{path} is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'."
        ) from error


def _sheet(
    path: Path, titles: list[str], numbered: list[tuple[int, list[str]]], delimiter: str
) -> Sheet:
    sheet = Sheet(path, titles, [], [], delimiter)
    for line, row in numbered:
        cells = [cell.strip() for cell in row]
        if any(cells[len(titles) :]):
            raise ElnasError(f"{path}, line {line} has more cells than the header. Quote the text.")
        if any(cells):
            sheet.rows.append((cells + [""] * len(titles))[: len(titles)])
            sheet.lines.append(line)
    if not sheet.rows:
        raise ElnasError(f"{path} has a header but no rows.")
    return sheet
