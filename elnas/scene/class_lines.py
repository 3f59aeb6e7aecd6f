"""Lists of classes without a header, in which each line has a name and perhaps some numbers.

One number is the id, three are a colour, and four or more are the id and then the colour. That rule
reads the files of ITK-SNAP, 3D Slicer, LabelMe, QGIS and YOLO.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError
from elnas.progress import log

GAP = r'[\s,;:|"]'
NUMBER = r"-?\d+(?:\.\d*)?(?:[eE][-+]\d+)?"
LEADING = re.compile(rf"({NUMBER})(?:{GAP}+|$)")
TRAILING = re.compile(rf"{GAP}+({NUMBER})$")
HEX = re.compile(rf"{GAP}+(#[0-9a-fA-F]{{6}})$")
LABEL_MAP = re.compile(rf"(.+?):\s*({NUMBER}){GAP}+({NUMBER}){GAP}+({NUMBER})\s*(?::.*)?")  # CVAT's
STRAY_CELL = re.compile(rf"(^|[,;:\t]){NUMBER}[,;\t]")  # in a name, if a line is out of step
TITLE = re.compile(r"(?i)(class[ _]?)?names?|class(es)?|labels")


class Row(NamedTuple):
    """One class as its file has it. `place` is how a message finds it."""

    place: str
    id: str | None
    name: str
    color: Any


def line_rows(path: Path, text: str) -> list[Row]:
    """Return a row for each line. A number belongs to a name unless every line has one there."""
    lines: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        line = re.sub(rf"^{GAP}+|{GAP}+$", "", line)
        if line and not line.startswith("#") and (lines or not TITLE.fullmatch(line)):
            lines[f"line {number}"] = line
    matches = {
        place: found for place, line in lines.items() if (found := LABEL_MAP.fullmatch(line))
    }
    if len(matches) == len(lines):  # its names may be any text
        return [
            Row(place, None, found[1].strip(), found.groups()[1:])
            for place, found in matches.items()
        ]
    lines = _without_titles(path, lines)
    counts = [_number_counts(line) for line in lines.values()]
    before = min((count for count, _ in counts), default=0)
    after = min((count for _, count in counts), default=0)
    if not before and not after and _end_in_ids(lines):
        after = 1
    return [_row(path, place, line, before, after) for place, line in lines.items()]


def _without_titles(path: Path, lines: dict[str, str]) -> dict[str, str]:
    """If most lines have numbers, leave out those above the first that has."""
    places = list(lines)
    numbered = [place for place in places if any(_number_counts(lines[place]))]
    if len(numbered) < max(len(places) / 2, 2):
        return lines
    first = places.index(numbered[0])
    if lacking := [place for place in places[first:] if place not in numbered]:
        raise ElnasError(f"{path}, {lacking[0]} has no id or colour, as the other lines have.")
    if first:
        log.info(f"The classes of {path} start at {numbered[0]}, the first with a number.")
    return {place: lines[place] for place in numbered}


def _number_counts(line: str) -> tuple[int, int]:
    """Return how many numbers stand before a line's name, and how many after it."""
    before, rest = _take_leading(HEX.sub("", line), len(line))
    after, name = _take_trailing(rest, len(line))
    starts_name = re.match(rf"({NUMBER}[,;\t] *)+{NUMBER} +[^\d ,;]", line)  # as in "1,111 - Urban"
    ends_name = len(after) < 3 and re.fullmatch(r"[ \d]*", rest[len(name) :])  # as in "PA 6"
    return len(before) - bool(starts_name), 0 if ends_name else len(after)


def _end_in_ids(lines: Mapping[str, str]) -> bool:
    """Return whether distinct names are followed by a space and their count, as in `leaf 1`."""
    parts = [_take_trailing(line, 1) for line in lines.values()]
    ids = sorted(int(number) for numbers, _ in parts for number in numbers)
    is_count = any(ids == list(range(first, first + len(parts))) for first in (0, 1))
    return is_count and len({name for _, name in parts}) == len(parts)


def _row(path: Path, place: str, line: str, before: int, after: int) -> Row:
    color = match[1] if (match := HEX.search(line)) else None
    leading, rest = _take_leading(HEX.sub("", line), before)
    trailing, name = _take_trailing(rest, after)
    numbers = leading + trailing
    if len(numbers) == 2 or (not leading and len(numbers) > 3) or STRAY_CELL.search(name):
        raise ElnasError(
            f"{path}, {place}: it is unclear which number is the id. Add a header row with the "
            "titles id and name, and perhaps red, green and blue."
        )
    key = numbers.pop(0) if len(numbers) not in (0, 3) else None
    return Row(place, key, name.replace('""', '"'), color or numbers[:3])


def _take_leading(text: str, most: int) -> tuple[list[str], str]:
    numbers: list[str] = []
    while len(numbers) < most and (match := LEADING.match(text)):
        numbers.append(match[1])
        text = text[match.end() :]
    return numbers, text


def _take_trailing(text: str, most: int) -> tuple[list[str], str]:
    numbers: list[str] = []
    while len(numbers) < most and (match := TRAILING.search(text)):
        numbers.insert(0, match[1])
        text = text[: match.start()]
    return numbers, text
