"""Reads GeoPackages and Shapefiles with their QGIS colours, and writes GeoPackages.

pyogrio loads its own GDAL, so it and shapely are imported on use.
"""

import struct
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.base import Grid, check_length
from elnas.scene.class_tables import Color
from elnas.scene.labels.vector.features import Features, Geometry

SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
STYLE_TABLE = "layer_styles"
NESTING = {"Point": 0, "Polygon": 2, "MultiPolygon": 3}  # levels of lists around the vertices
FIELD_TYPES: dict[frozenset[type], type] = {  # by the types of the values; any other field is text
    frozenset([bool]): bool,
    frozenset([int]): int,
    frozenset([float]): float,
    frozenset([int, float]): float,
}


def read_layer(path: Path, layer: str | None) -> Features:
    """Return the features of the layer that is named, or else of the only one with geometries."""
    import pyogrio
    import shapely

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
    meta, _, stored, fields = pyogrio.raw.read(name, layer=found[0], force_2d=True)
    shapes = shapely.from_wkb(stored, on_invalid="fix")  # closes open rings
    if broken := (np.flatnonzero(stored.astype(bool) & shapely.is_missing(shapes)) + 1).tolist():
        log.warning(
            f"{path}: {len(broken)} features have a broken geometry, and are left out: "
            f"{broken[:10]}. Draw them again."
        )
    kept = shapely.is_geometry(shapes) & ~shapely.is_empty(shapes)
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
    return Features(_as_geojson(shapes[kept]), columns, crs, styles=_colors(styles))


def append_features(
    path: Path,
    layer: str,
    grid: Grid,
    geometries: list[Geometry],
    rows: list[dict[str, Any]],
    kinds: dict[str, type],
    metadata: dict[str, str] | None = None,
    is_indexed: bool = True,
) -> None:
    """Add features to a layer, in a new file if there is none.

    `rows` holds each feature's fields, with None for an empty cell. `kinds` gives the types of the
    first fields; any others are inferred. `is_indexed` adds a spatial index, with which plain
    SQLite tools cannot edit the layer.
    """
    import pyogrio
    import shapely

    fields = [*kinds, *(field for row in rows[:1] for field in row if field not in kinds)]
    columns = [_column([row[field] for row in rows], kinds.get(field)) for field in fields]
    types = {geometry["type"] for geometry in geometries} or {"Polygon"}
    if types == {"Polygon", "MultiPolygon"}:
        types = {"MultiPolygon"}
    geometry_type = types.pop() if len(types) == 1 else "Unknown"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(extension|'crs' was not provided)")  # of the draft
        try:
            pyogrio.raw.write(
                str(path.absolute()),
                shapely.to_wkb(_as_shapes(geometries, geometry_type), output_dimension=2),
                [values for values, _ in columns],
                fields,
                field_mask=[is_null for _, is_null in columns],
                layer=layer,
                driver="GPKG",
                geometry_type=geometry_type,
                promote_to_multi=geometry_type == "MultiPolygon",
                crs=grid.crs.to_wkt() if grid.crs else None,
                append=path.exists(),
                layer_metadata=metadata,
                layer_options={"SPATIAL_INDEX": "YES" if is_indexed else "NO"},
                dataset_options={"VERSION": "1.2"},  # older GDALs warn of a later one
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise ElnasError(f"The GeoPackage cannot be written: {error}") from error


def _as_geojson(shapes: np.ndarray) -> list[Geometry]:
    """Convert shapely's geometries a type at a time, which is far faster than one by one."""
    import shapely

    geometries = np.empty(len(shapes), object)
    types = shapely.get_type_id(shapes)
    for members in (types == kind for kind in np.unique(types)):
        kind = shapes[members][0].geom_type
        if kind not in NESTING:
            geometries[members] = [shapely.geometry.mapping(shape) for shape in shapes[members]]
            continue
        _, vertices, offsets = shapely.to_ragged_array(shapes[members])
        items = vertices.tolist()
        for ends in offsets:
            items = [items[start:stop] for start, stop in pairwise(ends.tolist())]
        geometries[members] = [{"type": kind, "coordinates": item} for item in items]
    return geometries.tolist()


def _as_shapes(geometries: list[Geometry], kind: str) -> np.ndarray:
    """The inverse of `_as_geojson`, for a layer of this geometry type."""
    import shapely

    if kind not in NESTING or not geometries:
        return np.array([shapely.geometry.shape(geometry) for geometry in geometries], object)
    items = [g["coordinates"] if g["type"] == kind else [g["coordinates"]] for g in geometries]
    offsets: list[np.ndarray] = []
    for _ in range(NESTING[kind]):
        offsets.insert(0, np.cumsum([0, *map(len, items)]))
        items = list(chain.from_iterable(items))
    vertices = np.column_stack([np.fromiter(map(itemgetter(i), items), float) for i in (0, 1)])
    return shapely.from_ragged_array(shapely.GeometryType[kind.upper()], vertices, offsets)


def _column(values: list[Any], kind: type | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a field's values as an array, and which of them are missing."""
    if kind is None:
        found = frozenset(type(value) for value in values if value is not None)
        kind = FIELD_TYPES.get(found, str)
    filled = [kind() if value is None else kind(value) for value in values]
    is_null = np.array([value is None for value in values], bool)
    return np.array(filled, object if kind is str else kind), is_null


def _check_file(path: Path) -> None:
    """Refuse a file that is cut short, lacks a part, or is in another format than its name says.

    GDAL detects formats by content, which could name a URL, and reads truncated files silently.
    """
    suffix = path.suffix.lower()
    if not _start(path).startswith(SIGNATURES[suffix]):
        raise ElnasError(f"{path} is damaged, or not a {suffix} file. Save the layer again.")
    if suffix == ".gpkg":
        sizes = {path: _number(path, 16, 2) * _number(path, 28, 4)}  # a page's size, and pages
    else:
        index, table = (_part(path, suffix) for suffix in (".shx", ".dbf"))
        sizes = {part: 2 * _number(part, 24, 4) for part in (path, index)}
        records, header, record = struct.unpack_from("<IHH", _start(table), 4)
        sizes[table] = max(header + records * record, 1)
    for part, needed in sizes.items():
        check_length(part, needed)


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


def _colors(styles: Iterable[Any]) -> dict[str, dict[str, Color]]:
    """Return the colours of QGIS's categorised styles, by field and value. A later style wins."""
    found: dict[str, dict[str, Color]] = {}
    for style in styles:
        with suppress(ElementTree.ParseError, TypeError, ValueError):  # colours are optional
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
