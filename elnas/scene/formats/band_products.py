"""The units that Sentinel-2 and Landsat products declare beside their band files."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from elnas.scene.base import Metadata, reading_errors
from elnas.scene.formats.band_files import SENTINEL_FOLDERS

SENTINEL_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12")  # by band_id
LANDSAT_UNITS = ("REFLECTANCE", "TEMPERATURE", "RADIANCE")  # a band gets the first that it has


def product_metadata(band: Path) -> Path | None:
    """Return the `MTD_MSIL*.xml` or `*_MTL.txt` of the product that a band file belongs to."""
    root = band.absolute().parent
    while SENTINEL_FOLDERS.fullmatch(root.name):
        root = root.parent
    product = re.sub(r"(_S[RT])?_B\d.*", "", band.name)
    places = [root / "MTD_MSIL2A.xml", root / "MTD_MSIL1C.xml", band.parent / f"{product}_MTL.txt"]
    return next((path for path in places if path.is_file()), None)


def with_product_units(meta: Metadata) -> Metadata:
    """Return a folder's metadata with its product's scale, offset and nodata.

    Files that declare their own units, or hold floats, were converted, and stay as they are.
    """
    path = product_metadata(meta.files[1])
    if path is None or meta.dtype.kind == "f" or np.any(meta.scale != 1) or np.any(meta.offset):
        return meta
    with reading_errors(path):
        units = _sentinel_units(path) if path.suffix == ".xml" else _landsat_units(path)
    keys = [name.upper().lstrip("B0") for name in meta.band_names or ()]
    if not keys or not units.keys() >= set(keys):
        return meta
    scale, offset = np.array([units[key] for key in keys]).T
    nodata = meta.nodata or 0
    return replace(meta, scale=scale, offset=offset, nodata=nodata, files=(*meta.files, path))


def _sentinel_units(path: Path) -> dict[str, tuple[float, float]]:
    """Return each band's scale and offset. Values stay in counts, as in products before 2022."""
    return {
        SENTINEL_BANDS[int(item.attrib["band_id"])]: (1.0, float(item.text or 0))
        for item in ElementTree.parse(path).iter()
        if item.tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
    }


def _landsat_units(path: Path) -> dict[str, tuple[float, float]]:
    """Return each band's scale and offset. Level 2 lists its own before those of level 1."""
    values: dict[tuple[str, str, str], float] = {}
    pattern = r"([A-Z]+)_(MULT|ADD)_BAND_(?:ST_B)?(\w+) = (\S+)"
    for unit, term, band, number in re.findall(pattern, path.read_text("utf-8")):
        values.setdefault((unit, term, band), float(number))
    return {
        band: (scale, values.get((unit, "ADD", band), 0.0))
        for wanted in reversed(LANDSAT_UNITS)
        for (unit, term, band), scale in values.items()
        if (unit, term) == (wanted, "MULT")
    }
