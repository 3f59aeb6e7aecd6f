"""The classes of the spectra in an ENVI spectral library or a CSV table."""

import re
from pathlib import Path

from elnas.errors import ElnasError
from elnas.scene.formats.envi import Header, find_header, read_header
from elnas.scene.formats.spectra_tables import NAMES, is_spectra_table, read_spectra_table
from elnas.scene.labels.attributes import Classes, Columns, find_classes
from elnas.scene.options import LabelOptions

COUNTER = re.compile(r"(?<=\D)[\s_.#-]*\d+$")  # as in `asphalt 2`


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
    """Return each spectrum's class: from a column, or else its name without a trailing number."""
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
        columns = {NAMES: [COUNTER.sub("", name) for name in columns[NAMES]]}
    classes = find_classes(path, columns, options, "spectrum")
    if 0 in classes.values and options.background is None and not options.ignore:
        raise ElnasError(
            f"{path} has spectra of the class 0, which elnas takes for unlabelled. Pass "
            "--background 0 if it is a class, or --ignore 0 if it is not."
        )
    return classes


def _library_header(path: Path) -> Header | None:
    if not path.is_file():
        return None
    found = path if path.suffix.lower() == ".hdr" else find_header(path)
    if found is None or b"spectral library" not in found.read_bytes().lower():
        return None
    header = read_header(found)
    return header if header.is_library else None
