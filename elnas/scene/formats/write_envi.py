"""ENVI output: finished maps, and recordings that stay readable while they grow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.files import atomic, write_atomic
from elnas.scene.base import Grid
from elnas.scene.formats.envi import DATA_TYPES, FIELD, RECORDING_KEY
from elnas.scene.formats.writing import Append, Raster, output_files
from elnas.scene.labels.legend import Legend

LIST_MARKS = str.maketrans("{},;", "()  ")  # ENVI has no escapes; `elnas_names` keeps exact names


@contextmanager
def create_envi(path: Path, raster: Raster) -> Iterator[Append]:
    data, header = output_files(path)
    with atomic(header) as header_draft, atomic(data) as draft, draft.open("wb") as file:
        header_draft.write_bytes(_header(raster, raster.grid.rows))
        yield lambda rows: file.write(rows.tobytes())


@contextmanager
def record_envi(path: Path, raster: Raster) -> Iterator[Append]:
    """Append lines under the final name. Nothing is replaced before the first line comes.

    After each write, the header's line count is updated in place, in a field of fixed width.
    """
    data, header = output_files(path)
    growing = replace(raster, notes={**raster.notes, RECORDING_KEY: "1"})
    text, count = _header(growing, 0), 0
    field = text.index(b"lines = ") + len(b"lines = ")

    def append(rows: np.ndarray) -> None:
        nonlocal count
        if not count:
            write_atomic(data, b"")
            write_atomic(header, text)
        with data.open("ab") as file:
            file.write(rows.tobytes())
        count += len(rows)
        with header.open("rb+") as file:
            file.seek(field)
            file.write(b"%-12d" % count)

    yield append
    if count:
        write_atomic(header, _header(raster, count))


def _header(raster: Raster, rows: int) -> bytes:
    codes = {np.dtype(kind): code for code, kind in DATA_TYPES.items()}
    fields = {
        "samples": raster.grid.cols,
        "lines": f"{rows:<12}",
        "bands": 1,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": codes[raster.dtype],
        "interleave": "bsq",
        "byte order": 0,
        "data ignore value": raster.nodata,
        **_classification(raster.legend),
        **_map_info(raster.grid),
        **{key: f"{{{value}}}" for key, value in raster.tags.items()},
    }
    return ("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())).encode()


def _classification(legend: Legend | None) -> dict[str, object]:
    if legend is None or legend.dtype.itemsize > 2:
        return {}
    entries = legend.entries
    items = [entries.get(key) for key in range(max(entries) + 1)]
    names = [" ".join(c.name.translate(LIST_MARKS).split()) if c else "Unclassified" for c in items]
    colors = [", ".join(map(str, item.color if item else (0, 0, 0))) for item in items]
    return {
        "file type": "ENVI Classification",
        "classes": len(items),
        "class names": "{\n " + ",\n ".join(names) + "}",
        "class lookup": "{\n " + ",\n ".join(colors) + "}",
    }


def _map_info(grid: Grid) -> dict[str, str]:
    """The fields in which GDAL would write this CRS and transform."""
    if grid.transform is None:
        return {}
    import rasterio

    from elnas.scene.formats.gdal import gdal

    profile = {"driver": "ENVI", "width": 2, "height": 1, "count": 1, "dtype": "uint8"}
    with gdal(), tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "place.img"
        rasterio.open(data, "w", crs=grid.crs, transform=grid.transform, **profile).close()
        text = data.with_suffix(".hdr").read_text(encoding="utf-8")
    found = {match[1].strip(): match[2] for match in FIELD.finditer(text)}
    keys = ("map info", "projection info", "coordinate system string")
    return {key: f"{{{found[key]}}}" for key in keys if key in found}
