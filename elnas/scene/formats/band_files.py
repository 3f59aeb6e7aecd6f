"""Finds the files of a folder that are each one band, by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from elnas.scene.band_names import COMMON_NAMES, common_name_rank

BAND_SUFFIXES = (".tif", ".tiff", ".jp2", ".png", ".bmp", ".img")
OUTPUT_NAME = re.compile(r".*\.(map|confidence|novelty|probabilities)(\.\w+)+")  # of `infer`
SENTINEL_FOLDERS = re.compile(r"GRANULE|L(1C|2A)_T\w+|IMG_DATA|R[126]0m")  # inside a .SAFE folder
SHORT_NAMES = {"g": "green", "gre": "green", "r": "red", "re": "rededge", "reg": "rededge"}
WORDS = "|".join([r"red[ _-]edge\d?", *COMMON_NAMES, "gre|reg?", "(?<=_ms_)[gr]"])
BAND_PATTERNS = (  # the first that fits two files of a folder is used, at its last place in a name
    r"(?<![a-z\d])(b\d{1,3}a?(_vcid_\d)?|band[ _-]?\d{1,4}a?)(?![a-z\d])",
    r"(?<![\d.])\d{3,5}(\.\d+)?[ _]?nm(?![a-z])",
    rf"(?<![a-z])({WORDS})(?![a-z\d])",
    r"\d+",
)
LABELS = re.compile(r"(?i)(?<![a-z])(f?masks?|labels?|annotations?|truth|gt)(?![a-z])")
NO_BAND = re.compile(  # what products and users keep beside the bands
    rf"{LABELS.pattern}|(?<![a-z])(b?qa|tci|scl|aot|wvp|pvi|st|[sv][az]a|rgb|preview|map)(?![a-z])"
)
RESOLUTION = re.compile(r"[_-](\d+)m\b")  # Sentinel-2 has a band at several
LANDSAT_KIND = re.compile(r"_s[rt]_$")  # surface reflectance and temperature are one product


class Capture(NamedTuple):
    """Files whose names differ only in the band, by that band's name and in natural order."""

    files: dict[str, Path]
    suffix: str
    is_numbered: bool  # whether only a number tells them apart, as it does tiles


def natural_key(name: str) -> list[str | int]:
    """Return a sort key under which `B8` comes before `B8A`, and `B9` before `B10`."""
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def visible_entries(folder: Path) -> list[Path]:
    """Return a folder's files and folders in natural order, without hidden ones."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return sorted(entries, key=lambda path: (natural_key(path.stem), path.name))


def band_candidates(folder: Path) -> list[Path]:
    """Return the rasters that could be bands, also from a Sentinel-2 product's inner folders."""
    files = []
    for path in visible_entries(folder):
        if path.suffix.lower() in BAND_SUFFIXES and not OUTPUT_NAME.fullmatch(path.name):
            files.append(path)
        elif SENTINEL_FOLDERS.fullmatch(path.name) and path.is_dir():
            files += band_candidates(path)
    return files


def group_captures(files: Sequence[Path]) -> list[Capture]:
    """Return each set of two or more files that are named as the bands of one capture."""
    for pattern in BAND_PATTERNS:
        groups: dict[tuple[str, str, str], dict[str, Path]] = defaultdict(dict)
        is_numbered = pattern == BAND_PATTERNS[-1]
        for path in sorted(files, key=_resolution):
            stem = _stem(path)
            if LABELS.search(stem) or (is_numbered and LABELS.fullmatch(path.parent.name)):
                continue
            for match in list(re.finditer(pattern, stem, re.IGNORECASE))[-1:]:
                before = LANDSAT_KIND.sub("_", stem[: match.start()].lower())
                group = groups[before, stem[match.end() :].lower(), path.suffix.lower()]
                group.setdefault(SHORT_NAMES.get(match[0].lower(), match[0]), path)
        captures = [
            Capture(dict(sorted(group.items(), key=_band_order)), suffix, is_numbered)
            for (_, _, suffix), group in groups.items()
            if len(group) > 1
        ]
        if captures:
            return captures
    return []


def is_named_as_band(path: Path) -> bool:
    """Return whether a file is one of several whose names hold a band, and not only a number."""
    if NO_BAND.search(path.stem):
        return False
    captures = group_captures(band_candidates(path.parent))
    return any(path in item.files.values() and not item.is_numbered for item in captures)


def unexplained(folder: Path, bands: Iterable[Path]) -> list[Path]:
    """Return the folder's other rasters that might be bands whose names are not understood."""
    stems = set(map(_stem, bands))
    others = [path for path in band_candidates(folder) if _stem(path) not in stems]
    return [path for path in others if not NO_BAND.search(path.stem)]


def _stem(path: Path) -> str:
    return RESOLUTION.sub("", path.stem)


def _resolution(path: Path) -> int:
    match = RESOLUTION.search(path.stem)
    return int(match[1]) if match else 0


def _band_order(item: tuple[str, Path]) -> tuple[int, list[str | int]]:
    return common_name_rank(item[0]) or 0, natural_key(item[0])
