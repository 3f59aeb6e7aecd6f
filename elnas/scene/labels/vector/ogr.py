"""Features from GeoPackages and Shapefiles, through pyogrio, with the colours that QGIS saved."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.labels.vector.features import Features, Geometry
from elnas.scene.tables import Color

SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
STYLE_TABLE = "layer_styles"
WKB_TYPES = (
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
)


def read_layer(path: Path, layer: str | None) -> Features:
    """Return the features of the layer that is named, or else of the only one with geometries."""
    import pyogrio  # it loads a GDAL of its own

    _check_file(path)
    name = str(path.absolute())
    layers = dict(pyogrio.list_layers(name).tolist())
    drawn = [key for key, geometry_type in layers.items() if geometry_type]
    found = [key for key in drawn if layer in (None, key)]
    if len(found) != 1:
        raise ElnasError(
            f"{path} has the layers {', '.join(drawn) or '(none)'}. Name one with ",
            Option("layer"),
            f", or as {path.name}:LAYER.",
        )
    meta, _, shapes, fields = pyogrio.raw.read(name, layer=found[0], force_2d=True)
    geometries = [_from_wkb(BytesIO(shape)) if shape else None for shape in shapes]
    kept = [index for index, geometry in enumerate(geometries) if geometry]
    columns = {key: part[kept].tolist() for key, part in zip(meta["fields"], fields, strict=True)}
    styles = []
    if STYLE_TABLE in layers:
        about, _, _, cells = pyogrio.raw.read(name, layer=STYLE_TABLE)
        rows = [dict(zip(about["fields"], row, strict=True)) for row in zip(*cells, strict=True)]
        rows.sort(key=lambda row: bool(row.get("useAsDefault")))
        styles = [row.get("styleQML") for row in rows if row.get("f_table_name") == found[0]]
    if (beside := path.with_suffix(".qml")).is_file():
        styles.append(beside.read_bytes())
    crs = None if "Undefined" in (meta["crs"] or "")[:40] else meta["crs"]
    return Features(list(filter(None, geometries)), columns, crs, styles=_colors(styles))


def _check_file(path: Path) -> None:
    """Refuse a file that is cut short, lacks a part, or is in another format than its name says.

    GDAL goes by the content, which might name an address, and reads a short file without a word.
    """
    suffix = path.suffix.lower()
    if not _start(path).startswith(SIGNATURES[suffix]):
        raise ElnasError(f"{path} is damaged, or no {suffix} file. Save the layer again.")
    if suffix == ".gpkg":
        sizes = {path: _number(path, 16, 2) * _number(path, 28, 4)}  # a page's size, and pages
    else:
        index, table = (_part(path, suffix) for suffix in (".shx", ".dbf"))
        sizes = {part: 2 * _number(part, 24, 4) for part in (path, index)}
        records, header, record = struct.unpack_from("<IHH", _start(table), 4)
        sizes[table] = max(header + records * record, 1)
    for part, needed in sizes.items():
        if (present := part.stat().st_size) < needed:
            raise ElnasError(
                f"{part} holds {present:,} bytes, but its header describes {needed:,}. The file "
                "is cut short."
            )


def _part(shapefile: Path, suffix: str) -> Path:
    for part in (shapefile.with_suffix(suffix), shapefile.with_suffix(suffix.upper())):
        if part.is_file():
            return part
    raise ElnasError(f"{shapefile} needs {shapefile.stem}{suffix} beside it. Copy all its parts.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32).ljust(32, b"\xff")


def _number(path: Path, position: int, size: int) -> int:
    return int.from_bytes(_start(path)[position : position + size], "big")


def _from_wkb(stream: BytesIO) -> Geometry | None:
    """Return the next two-dimensional well-known binary geometry, or None for an empty one."""
    order = "<" if stream.read(1) == b"\1" else ">"

    def count() -> int:
        return struct.unpack(f"{order}I", stream.read(4))[0]

    def points(number: int) -> list[list[float]]:
        return np.frombuffer(stream.read(16 * number), f"{order}f8").reshape(-1, 2).tolist()

    kind = WKB_TYPES[count() - 1]
    coordinates: list[Any]
    if kind == "Point":
        coordinates = [value for value in points(1)[0] if not np.isnan(value)]
    elif kind == "LineString":
        coordinates = points(count())
    elif kind == "Polygon":
        coordinates = [points(count()) for _ in range(count())]
    else:
        parts = [part for _ in range(count()) if (part := _from_wkb(stream))]
        if kind == "GeometryCollection":
            return {"type": kind, "geometries": parts} if parts else None
        coordinates = [part["coordinates"] for part in parts]
    return {"type": kind, "coordinates": coordinates} if coordinates else None


def _colors(styles: Iterable[Any]) -> dict[str, dict[str, Color]]:
    """Return the colours of QGIS's categorised styles, by field and value. A later style wins."""
    found: dict[str, dict[str, Color]] = {}
    for style in styles:
        with suppress(ElementTree.ParseError, TypeError, ValueError):  # colours are no labels
            for renderer in ElementTree.fromstring(style).iterfind("renderer-v2[@attr]"):
                colors = found[renderer.attrib["attr"]] = {}
                for category in renderer.iterfind("categories/category"):
                    symbol = f"symbols/symbol[@name='{int(category.get('symbol', ''))}']/layer"
                    items = renderer.findall(f"{symbol}/Option/Option[@name='color']")
                    for item in (items or renderer.findall(f"{symbol}/prop[@k='color']"))[:1]:
                        red, green, blue = bytes(
                            map(int, item.get("value", item.get("v", "")).split(",")[:3])
                        )
                        colors[category.get("value", "")] = red, green, blue
    return found
