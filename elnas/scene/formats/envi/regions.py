"""ENVI's text and CSV exports of regions of interest, which list each region's pixels."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log

SUFFIXES = (".txt", ".csv", ".asc", ".roi")
SIGNATURE = re.compile(rb";\s*(ENVI Output of ROIs|Number of ROIs:|ROI name:)")
SEPARATORS = ' \t,;"'  # also those that a spreadsheet adds
LONG_NAME = re.compile(r"\s*\[\w+\] \d+ points$")  # as in "water [Blue] 60 points"
ADVICE = "Export the regions again, with the location of each point."


class Region(NamedTuple):
    """A region's name, colour and `[n, 2]` columns and rows, counted from 0."""

    name: str
    color: tuple[int, ...]
    pixels: np.ndarray


def is_regions(path: Path | str) -> bool:
    """Return whether this file is an export of regions of interest."""
    if Path(path).suffix.lower() not in SUFFIXES or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(SIGNATURE.search(file.read(1024)))


def read_regions(path: Path) -> tuple[list[Region], tuple[int, int]]:
    """Return the regions, and the rows and columns of the image that they were drawn on."""
    fields: dict[str, list[str]] = {}
    columns: list[int] = []
    places = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        text = line.strip(SEPARATORS)
        if field := re.match(r"(File\sDimension|ROI\s[a-z\s]+):(.*)", text):
            fields.setdefault(" ".join(field[1].split()), []).append(field[2].strip())
        elif re.match(r"\d", text) and columns:
            cells = re.split(f"[{SEPARATORS}]+", text, maxsplit=max(columns) + 1)
            try:
                places.append([int(float(cells[column])) for column in columns])
            except (IndexError, ValueError):
                raise ElnasError(f"{path}, line {number} lacks an X or a Y. {ADVICE}") from None
        else:
            columns = _pixel_columns(text) or columns
    if not columns:
        raise ElnasError(f"{path} has no columns X and Y. {ADVICE}")
    names = [LONG_NAME.sub("", name) for name in fields.get("ROI name", [])]
    counts = [int(count) for count in fields.get("ROI npts", [])]
    if len(counts) != len(names) or sum(counts) != len(places):
        raise ElnasError(
            f"{path} announces {sum(counts):,} points and lists {len(places):,}, so it is unclear "
            f"which region each belongs to. {ADVICE}"
        )
    pixels = np.array(places, int).reshape(-1, 2)
    if pixels.min(initial=1) == 0:
        log.warning(f"{path} has an X or a Y of 0, so they are taken to count from 0.")
    else:
        pixels -= 1
    colors = map(_numbers, fields.get("ROI rgb value", [""] * len(names)))
    parts = np.split(pixels, np.cumsum(counts)[:-1])
    cols, rows = _numbers(fields.get("File Dimension", ["0 x 0"])[0])
    return [Region(*item) for item in zip(names, colors, parts, strict=True)], (rows, cols)


def _pixel_columns(line: str) -> list[int]:
    """Return the positions of X and Y, if this is the line of titles."""
    titles = re.split(f"[{SEPARATORS}]+", re.sub("File ", "", line).replace("Map ", "Map"))
    return [titles.index("X"), titles.index("Y")] if {"X", "Y"} <= set(titles) else []


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
