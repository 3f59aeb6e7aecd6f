"""The classes of the spectra in an ENVI spectral library or a CSV table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from elnas.errors import ElnasError, Option
from elnas.scene.formats.envi.reader import Header, find_header, read_header
from elnas.scene.formats.spectra_tables import NAMES, is_spectra_table, read_spectra_table
from elnas.scene.labels.vector.attributes import Classes, Columns, find_classes
from elnas.scene.options import LabelOptions

NUMBERED = re.compile(r"(?P<stem>.*?[^\s_.#-])(?P<gap>[\s_.#-]+|(?<=\D))(?P<number>\d+)")


def is_spectra(source: object) -> bool:
    """Return whether `source` names a spectral library or a table of spectra."""
    if not isinstance(source, Path | str):
        return False
    return is_spectra_table(source) or _library_header(Path(source)) is not None


def library_table(source: Path) -> Path | None:
    """Return the CSV file of a library's name that lies beside it, as the EnMAP-Box writes it."""
    tables = [source.with_suffix(".csv"), source.with_suffix("").with_suffix(".csv")]
    found = [table for table in tables if table.is_file()]
    return found[0] if found and _library_header(source) else None


def classes_of_spectra(path: Path, options: LabelOptions) -> Classes:
    """Return each spectrum's class: from a column, or else its name without a counter."""
    columns: Columns
    if header := _library_header(path):
        columns = {NAMES: header.items(NAMES)}
        if len(columns[NAMES]) != (count := header.integer("lines")):
            raise ElnasError(
                f"{header.path} has {count} spectra and {len(columns[NAMES])} '{NAMES}'. Give each "
                "one a name, without commas."
            )
        options = options.model_copy(update={"join": options.join or library_table(path)})
    else:
        table = read_spectra_table(path)
        columns = table.columns if table else {}
    if list(columns) == [NAMES] and not options.join:
        columns = {NAMES: _without_counters(columns[NAMES])}
    classes = find_classes(path, columns, options, "spectrum")
    if 0 in classes.values and options.background is None and not options.ignore:
        raise ElnasError(
            f"{path} has spectra of the class 0, which elnas takes for unlabelled. Pass ",
            Option("background", 0),
            " if it is a class, or ",
            Option("ignore", 0),
            " if it is not.",
        )
    return classes


def _without_counters(names: Sequence[str]) -> list[str]:
    """Return the names without numbers that only tell samples apart, as in `asphalt 2`.

    A number belongs to the name if it repeats, as in several spectra of `PA6`. So does one that is
    written as part of a word or an abbreviation, unless those count from 0 or 1 or are padded.
    """
    by_stem: dict[str, list[re.Match[str]]] = defaultdict(list)
    for match in filter(None, map(NUMBERED.fullmatch, names)):
        by_stem[match["stem"]].append(match)
    stems: dict[str, str] = {}
    for stem, matches in by_stem.items():
        numbers = [match["number"] for match in matches]
        is_set_apart = all(
            match["gap"].strip(" -") or (match["gap"] and not stem.isupper()) for match in matches
        )
        counts = min(map(int, numbers)) <= 1 or any(text.startswith("0") for text in numbers)
        if len(set(numbers)) > len(numbers) / 2 and (is_set_apart or counts):
            stems |= {match[0]: stem for match in matches if match[0] not in by_stem}
    return [stems.get(name, name) for name in names]


def _library_header(path: Path) -> Header | None:
    if not path.is_file():
        return None
    found = path if path.suffix.lower() == ".hdr" else find_header(path)
    if found is None or b"spectral library" not in found.read_bytes().lower():
        return None
    header = read_header(found)
    return header if header.is_library else None
