"""ENVI output: finished maps, and recordings that stay readable while they grow."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet, write_atomic
from elnas.scene.base import Grid
from elnas.scene.formats.envi.reader import (
    DATA_TYPES,
    FIELD,
    RECORDING_KEY,
    data_files,
    header_names,
)
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.georeferencing import gdal
from elnas.scene.labels.legend import Legend

ENVI_SUFFIXES = (".img", ".dat", ".hdr")
LIST_MARKS = str.maketrans("{},;", "()  ")  # ENVI has no escapes; `elnas_names` keeps exact names


def envi_files(path: Path) -> list[Path]:
    """Return the data file and the header of a raster that is named by either."""
    if path.suffix.lower() == ".hdr":
        return [path.with_suffix(".img"), path]
    return [path, path.with_suffix(".hdr")]


def check_header_is_free(outputs: Sequence[Path]) -> None:
    """Refuse to replace a header that describes a data file which would stay."""
    for header in outputs:
        if header.suffix.lower() != ".hdr" or not header.is_file():
            continue
        for data in data_files(header):
            if data not in outputs:
                raise ElnasError(
                    f"{header} is the header of {data.name}, which would no longer open. Give "
                    "the output another name."
                )


@contextmanager
def create_envi(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write a data file and its header."""
    with _add_pair(files, path, _header(raster, raster.grid.rows)).open("wb") as file:
        yield lambda rows: file.write(rows.tobytes())


@contextmanager
def record_envi(path: Path, describe: Callable[[], Raster]) -> Iterator[Append]:
    """Append lines under the final name. Nothing is replaced before the first line comes.

    After each write, the header's line count is updated in place, in a field of fixed width.
    `describe` is called again for the last header, since classes may have been added.
    """
    data, header = envi_files(path)
    raster = describe()
    growing = replace(raster, notes={**raster.notes, RECORDING_KEY: "1"})
    field = _header(growing, 0).index(b"lines = ") + len(b"lines = ")
    count = 0

    def append(rows: np.ndarray) -> None:
        nonlocal count
        if count == 0:
            with FileSet() as files:
                _add_pair(files, path, _header(growing, len(rows))).write_bytes(rows.tobytes())
        else:
            with data.open("ab") as file:
                file.write(rows.tobytes())
            with header.open("rb+") as file:
                file.seek(field)
                file.write(b"%-12d" % (count + len(rows)))
        count += len(rows)

    yield append
    if count:
        write_atomic(header, _header(describe(), count))


def _add_pair(files: FileSet, path: Path, header_text: bytes) -> Path:
    """Add a data file and its header to the set, and return the data's draft.

    An old header under any other name is removed too, since a reader might prefer it.
    """
    data, header = envi_files(path)
    draft = files.draft(data)
    files.write(header, header_text)
    files.remove(name for name in header_names(data) if name != header)
    return draft


def _header(raster: Raster, rows: int) -> bytes:
    codes = {np.dtype(kind): code for code, kind in DATA_TYPES.items()}
    fields = {
        "samples": raster.grid.cols,
        "lines": f"{rows:<12}",
        "bands": raster.bands,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": codes[raster.dtype],
        "interleave": "bip" if raster.band_names else "bsq",
        "byte order": 0,
        "data ignore value": raster.nodata,
        **_classification(raster.legend),
        **_map_info(raster.grid),
        **{key: f"{{{value}}}" for key, value in raster.tags.items()},
    }
    if raster.band_names:
        fields["band names"] = "{" + ", ".join(map(_list_item, raster.band_names)) + "}"
    return ("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())).encode()


def _classification(legend: Legend | None) -> dict[str, object]:
    if legend is None or legend.dtype.itemsize > 2:
        return {}
    entries = legend.entries
    items = [entries.get(key) for key in range(max(entries) + 1)]
    names = [_list_item(item.name) if item else "Unclassified" for item in items]
    colors = [", ".join(map(str, item.color if item else (0, 0, 0))) for item in items]
    return {
        "file type": "ENVI Classification",
        "classes": len(items),
        "class names": "{\n " + ",\n ".join(names) + "}",
        "class lookup": "{\n " + ",\n ".join(colors) + "}",
    }


def _list_item(name: str) -> str:
    return " ".join(name.translate(LIST_MARKS).split())


def _map_info(grid: Grid) -> dict[str, str]:
    """Return the fields in which GDAL would write this CRS and transform."""
    if grid.transform is None:
        return {}
    import rasterio

    profile = {"driver": "ENVI", "width": 2, "height": 1, "count": 1, "dtype": "uint8"}
    with gdal(), tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "place.img"
        rasterio.open(data, "w", crs=grid.crs, transform=grid.transform, **profile).close()
        text = data.with_suffix(".hdr").read_text(encoding="utf-8")
    found = {match[1].strip(): match[2] for match in FIELD.finditer(text)}
    keys = ("map info", "projection info", "coordinate system string")
    return {key: f"{{{found[key]}}}" for key in keys if key in found}
