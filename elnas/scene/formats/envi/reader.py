"""ENVI headers, and the raw files that they describe.

GDAL reads a band-interleaved file several times slower than a memory map does, and fills a
short one with zeros, so it is used here for the map info alone.
"""

import gzip
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import named_fields, wavelengths_in_names
from elnas.scene.base import (
    UNRECTIFIED,
    Grid,
    Metadata,
    check_whole,
    reading_errors,
    spectral_fields,
)
from elnas.scene.formats.arrays import ArrayScene
from elnas.scene.formats.envi.esri import esri_fields, is_esri_header
from elnas.scene.formats.memory_map import MappedArray
from elnas.scene.georeferencing import earth_crs

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
AXES = {"bsq": (1, 2, 0), "bil": (0, 2, 1), "bip": (0, 1, 2)}  # of rows, columns and bands
DATA_SUFFIXES = (
    *("", ".img", ".raw", ".dat", ".bil", ".bip", ".bsq"),
    *(".bin", ".hyspex", ".cube", ".sli", ".gz", ".flt"),
)
STORAGE_KEYS = ("major frame offsets", "minor frame offsets", "file compression")
BAND_S_NORTHINGS = (3.5e6, 4.5e6)  # UTM's latitude band S, from 32° to 40° north
MAX_HEADER_BYTES = 8 << 20
NAMES_KEY = "elnas_names"
RECORDING_KEY = "elnas_recording"

FIELD = re.compile(r"^([^=\n{}]{1,200})=[ \t]*(?:\s*\{([^}]*)(\}?)|(.*))", re.MULTILINE)


@dataclass(frozen=True)
class Header:
    """A header's fields, under lower-case keys. Empty ones are left out."""

    path: Path
    fields: dict[str, str]

    def integer(self, key: str, default: int | None = None) -> int:
        """Return a field that must be a whole number."""
        text = self.fields.get(key, str(default))
        if not text.isdecimal():
            found = f"is '{text}'" if key in self.fields else "is missing"
            raise ElnasError(f"{self.path}: '{key}' {found}; expected a whole number.")
        return int(text)

    def items(self, key: str) -> list[str]:
        """Return a list field's items as text, or an empty list if it is missing."""
        return [item.strip() for item in self.fields[key].split(",")] if key in self.fields else []

    def numbers(self, key: str) -> np.ndarray:
        """Return a list field's items as numbers."""
        try:
            return np.array([float(item) for item in self.items(key) if item])
        except ValueError as error:
            raise ElnasError(f"{self.path}: '{key}' must hold numbers ({error}).") from error

    @property
    def dtype(self) -> np.dtype:
        code = self.integer("data type")
        order = self.integer("byte order", 0)
        if code not in DATA_TYPES or order > 1:
            raise ElnasError(
                f"{self.path}: data type {code} with byte order {order} is not supported; "
                f"expected a type among {list(DATA_TYPES)} and an order of 0 or 1."
            )
        return np.dtype("<>"[order] + DATA_TYPES[code])

    @property
    def interleave(self) -> str:
        name = self.fields.get("interleave", "bsq" if self.integer("bands") == 1 else "").lower()
        if name not in AXES:
            raise ElnasError(f"{self.path}: 'interleave' is '{name}'; expected bsq, bil or bip.")
        return name

    def metadata(self, rows: int, files: tuple[Path, ...]) -> Metadata:
        """Return the metadata of this many rows of plain values, without padding or compression."""
        for key in STORAGE_KEYS:
            if self.numbers(key).any():
                raise ElnasError(
                    f"{self.path} declares '{key} = {self.fields[key]}', which is not read here. "
                    "Save the scene without it."
                )
        with reading_errors(self.path):
            grid = Grid(rows, self.integer("samples"), **self.place())
            return Metadata(grid, self.integer("bands"), self.dtype, files, **self.described())

    def place(self) -> dict[str, Any]:
        """Return the grid's `crs` and `transform`, if the header has them."""
        items = self.items("map info")
        wkt = self.fields.get("coordinate system string", "")
        if len(items) > 8 and items[0].upper() == "UTM" and len(items[8]) == 1:
            letter = items[8].upper()  # a latitude band, which GDAL takes for north
            if (
                letter == "S"
                and not wkt
                and BAND_S_NORTHINGS[0] < float(items[4]) < BAND_S_NORTHINGS[1]
            ):
                raise ElnasError(
                    f"{self.path}: the S in 'map info' may mean south, or UTM's latitude band S "
                    "in the north. Write North or South in its place."
                )
            items[8] = "South" if letter < "N" or letter == "S" else "North"
        return georeference(", ".join(items), wkt, self.fields.get("projection info", ""))

    @property
    def is_library(self) -> bool:
        """Whether each line of the file is one spectrum."""
        return "spectral library" in self.fields.get("file type", "").lower()

    def described(self) -> dict[str, Any]:
        """Return the fields of `Metadata` that the header gives a value for."""
        found: dict[str, Any] = {}
        if len(wavelengths := self.numbers("wavelength")):
            unit = self.fields.get("wavelength units", "")
            found |= spectral_fields(wavelengths, self.numbers("fwhm"), unit)
        if not self.is_library:
            found |= named_fields(self.items("band names"), self.integer("bands", 0))
        if "band_names" in found and "wavelengths" not in found:
            found |= wavelengths_in_names(found["band_names"])
        if re.fullmatch(r"\d+\.?\d*", exposure := self.fields.get("tint", "")):  # Specim's
            found["exposure"] = float(exposure)
        if len(good := self.numbers("bbl")):
            if len(good) != (bands := self.integer("bands")):
                raise ElnasError(f"{self.path} has {bands} bands but {len(good)} values in 'bbl'.")
            found["bad_bands"] = frozenset(np.flatnonzero(good == 0).tolist())
        if len(nodata := self.numbers("data ignore value")):
            found["nodata"] = float(nodata[0])
        kind = "data reflectance" if self.numbers("data reflectance gain values").any() else "data"
        gains = self.numbers(f"{kind} gain values")
        offsets = self.numbers(f"{kind} offset values")
        factor = self.numbers("reflectance scale factor")
        if (gains != 1).any():
            found["scale"] = gains
        elif factor.any():
            found["scale"] = 1 / float(factor[0])
        if offsets.any():
            found["offset"] = offsets
        if names := self.items("class names"):
            found["names"] = dict(enumerate(names))
        if len(colors := self.numbers("class lookup")):
            triples = colors.clip(0, 255).astype(int).reshape(-1, 3).tolist()
            found["colors"] = dict(enumerate(map(tuple, triples)))
        if tags := {key: value for key, value in self.fields.items() if key.startswith("elnas_")}:
            found["tags"] = tags
        if "map info" not in self.fields and self.fields.keys() & {"geo points", "rpc info"}:
            found["notes"] = (UNRECTIFIED,)
        return found


def read_header(path: Path) -> Header:
    """Return a header file's fields."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_HEADER_BYTES + 1)
    if is_esri_header(text) and len(text) <= MAX_HEADER_BYTES:
        with reading_errors(path):
            return Header(path, esri_fields(path, text))
    if text.lstrip()[:4].upper() != "ENVI" or len(text) > MAX_HEADER_BYTES:
        raise ElnasError(
            f"{path} is not an ENVI header, which is UTF-8 or ASCII text of at most "
            f"{MAX_HEADER_BYTES >> 20} MiB that starts with 'ENVI'."
        )
    fields = {}
    for match in FIELD.finditer(re.sub(r"(?m)^[ \t]*;.*", "", text)):
        key, braced, closed, plain = match.groups()
        key = " ".join(key.lower().split())
        if braced is not None and not closed:
            raise ElnasError(f"{path}: the list '{key}' has no closing brace. It is cut short.")
        if value := (plain.partition(";")[0] if braced is None else braced).strip():
            fields[key] = value
    return Header(path, fields)


def exact_names(tag: str) -> dict[int, str]:
    """Return the class names by id that a map's `NAMES_KEY` tag holds, in any format."""
    return {int(key): str(name) for key, name in json.loads(f"[{tag}]")}


def header_names(data: Path) -> list[Path]:
    """Return `x.img.hdr` and `x.hdr` for `x.img`, with the suffix in either case."""
    stems = dict.fromkeys((data.name, data.stem))
    return [data.with_name(stem + suffix) for stem in stems for suffix in (".hdr", ".HDR")]


def find_header(data: Path) -> Path | None:
    """Return the header of a data file, if it has one."""
    return next((path for path in header_names(data) if path.is_file()), None)


def data_files(header: Path) -> list[Path]:
    """Return the files beside a header whose names make them its data."""
    if (bare := header.with_suffix("")).is_file():
        return [bare]
    # The usual spellings come first, since listing a folder of thousands of chips is slow.
    usual = [header.with_suffix(case(end)) for end in DATA_SUFFIXES for case in (str, str.upper)]
    present = {path.stat().st_ino: path for path in reversed(usual) if path.is_file()}
    return sorted(present.values()) or [
        path
        for path in sorted(header.parent.iterdir())
        if path.stem == header.stem and path.suffix.lower() in DATA_SUFFIXES and path.is_file()
    ]


def find_data(header: Path) -> Path:
    """Return the one data file that a header belongs to."""
    tiffs = [header.with_suffix(suffix) for suffix in (".tif", ".tiff", ".TIF")]
    found = data_files(header) or [path for path in tiffs if path.is_file()]
    if len(found) != 1:
        names = " and ".join(path.name for path in found) or "no data file"
        raise ElnasError(f"Beside the header {header} there is {names}. Give the data's path.")
    return found[0]


def open_envi(data: Path, header: Header) -> ArrayScene:
    """Open a data file, and refuse it if its size does not fit the header.

    A spectral library opens as a scene one pixel wide, with a row for each spectrum.
    """
    if header.is_library:
        as_column = {"samples": "1", "bands": str(header.integer("samples")), "interleave": "bip"}
        header = Header(header.path, header.fields | as_column)
    offset = header.integer("header offset", 0)
    rows = header.integer("lines")
    if RECORDING_KEY in header.fields:  # an interrupted recording: use the lines on disk
        line = header.integer("samples") * header.integer("bands") * header.dtype.itemsize
        rows = data.stat().st_size // max(line, 1)
    padding = header.numbers("major frame offsets").astype(int).tolist()
    is_compressed = header.integer("file compression", 0) == 1
    is_framed = len(padding) == 2 and min(padding) >= 0 and any(padding)
    fields = dict(header.fields)
    if is_compressed:
        del fields["file compression"]
    elif is_framed and header.interleave != "bsq":  # ENVI and GDAL disagree on a BSQ file's frame
        del fields["major frame offsets"]
    meta = Header(header.path, fields).metadata(rows, (data, header.path))
    axes = AXES[header.interleave]
    size = (*meta.grid.shape, meta.bands)
    shape = tuple(size[axes.index(i)] for i in range(3))
    if is_compressed:
        return ArrayScene(_read_compressed(data, shape, meta.dtype, offset), axes, meta)
    array = MappedArray(data, shape, meta.dtype, offset, padding if is_framed else (0, 0))
    present = data.stat().st_size
    described = offset + math.prod(size) * meta.dtype.itemsize + rows * sum(padding)
    smallest_plane = math.prod(size) // max(size) * meta.dtype.itemsize
    if present - described >= smallest_plane:  # less is padding; this much is a row, column or band
        array.close()
        raise ElnasError(
            f"{data} holds {present:,} bytes, but its header describes only "
            f"{described:,}. Check lines, samples, bands and data type in "
            f"{header.path.name}."
        )
    return ArrayScene(array, axes, meta, [array])


def _read_compressed(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int
) -> np.ndarray:
    """Return the whole array of a gzip file."""
    size = offset + math.prod(shape) * dtype.itemsize
    check_whole(path, size, "a compressed ENVI file")
    with gzip.open(path) as file:
        content = file.read(size + 1)
    if len(content) != size:
        amount = "more" if len(content) > size else f"{len(content):,}"
        raise ElnasError(
            f"{path}: its header describes {size:,} bytes, and it unpacks to {amount}."
        )
    return np.frombuffer(content, dtype, offset=offset).reshape(shape)


def georeference(map_info: str, wkt: str = "", projection: str = "") -> dict[str, Any]:
    """Return the CRS and transform that GDAL parses from ENVI's map info."""
    if not map_info:
        return {}
    from rasterio.io import MemoryFile

    text = "ENVI\nsamples = 2\nlines = 1\nbands = 1\ndata type = 1\ninterleave = bsq\n"
    text += f"map info = {{{' '.join(map_info.split())}}}\n"
    if projection:
        text += f"projection info = {{{' '.join(projection.split())}}}\n"
    if wkt:
        text += f"coordinate system string = {{{' '.join(wkt.split())}}}\n"
    with MemoryFile(b"\0\0", filename="place.img") as data:
        folder = Path(data.name).parent.name
        with MemoryFile(text.encode(), dirname=folder, filename="place.hdr"), data.open() as source:
            return {"crs": earth_crs(source.crs), "transform": source.transform}
