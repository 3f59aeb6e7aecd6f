"""Geometries with their fields, from GeoJSON, LabelMe, ENVI's regions and tables of points.

GDAL would take GeoJSON's pixel coordinates for degrees, and fetch a CRS that is given as a link.
"""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.class_tables import Color, parse_color
from elnas.scene.formats.envi.regions import read_regions
from elnas.scene.georeferencing import DEGREES, gdal
from elnas.scene.labels.vector.attributes import Columns
from elnas.scene.sheets import read_sheet

Geometry = dict[str, Any]  # as in GeoJSON

LEFT_OUT = -2  # the id of pixels that are drawn but are neither a class nor background
LABELME_IDS = {"__ignore__": LEFT_OUT, "_background_": 0}
CIRCLE_CORNERS = 64
POINT_COLUMNS = {  # the titles of x and y, by what they count
    "map": (
        r"x|easting|east|(utm|point)_?[xe]|x_?coord",
        r"y|northing|north|(utm|point)_?[yn]|y_?coord",
    ),
    "degrees": (r"lon|long|lng|longitude", r"lat|latitude"),
    "pixels": (r"col|column|sample", r"row|line"),
}


@dataclass(frozen=True)
class Features:
    """A file's geometries, with their fields and metadata."""

    geometries: list[Geometry]
    columns: Columns
    crs: str | None = None
    in_pixels: bool = False  # whether x and y count columns and rows from the top left corner
    image_shape: tuple[int, int] | None = None  # of the picture that they were drawn on
    styles: Mapping[str, Mapping[str, Color]] = field(default_factory=dict)  # by field and value
    class_field: str | None = None  # where the format keeps the class
    may_be_blank: bool = False  # whether the format's features often have no class
    reserved: Mapping[str, int | None] = field(default_factory=dict)  # names that are no classes
    legend: Mapping[int, str] = field(default_factory=dict)  # the file's own ids of its names
    is_layered: bool = False  # whether a later feature lies on top of an earlier one


def json_features(path: Path, document: Any) -> Features:
    """Return the features of a GeoJSON or LabelMe file."""
    if isinstance(document, list) and all(isinstance(item, dict) for item in document):
        document = {"features": document} if all("geometry" in item for item in document) else {}
    if isinstance(document, dict) and "shapes" in document:
        return _labelme(path, document)
    if not isinstance(document, dict) or not document.keys() & {"features", "geometry"}:
        raise ElnasError(
            f"{path} is not GeoJSON, COCO JSON or LabelMe's JSON. Export the labels as one of "
            "these, or as a PNG mask."
        )
    features = [item for item in document.get("features", [document]) if item.get("geometry")]
    properties = [item.get("properties") or {} for item in features]
    names = sorted({key for row in properties for key in row})
    return Features(
        [item["geometry"] for item in features],
        {name: [row.get(name) for row in properties] for name in names},
        _crs_name(path, (document.get("crs") or {}).get("properties", {}).get("name")),
    )


def read_points(path: Path) -> Features:
    """Return the points of a CSV table."""
    sheet = read_sheet(path, _coordinate_columns)
    if sheet is None:
        raise ElnasError(
            f"{path} has no header row with the columns of points: x and y, easting and northing, "
            "longitude and latitude, or row and col."
        )
    found = _coordinate_columns(sheet.titles)
    kind, *indices = found[0]
    places = sheet.numbers(indices)
    for line, place in zip(sheet.lines, places, strict=True):
        if not np.isfinite(place).all():
            raise ElnasError(f"{path}, line {line} lacks a coordinate. Fill it in, or delete it.")
        if kind == "degrees" and (np.abs(place) > (360, 90)).any():
            raise ElnasError(f"{path}, line {line}: {place} is not a longitude and latitude.")
    if kind == "pixels":
        places += 0.5
    columns = sheet.columns_except({index for _, *pair in found for index in pair})
    points = [{"type": "Point", "coordinates": place} for place in places.tolist()]
    return Features(points, columns, DEGREES if kind == "degrees" else None, kind == "pixels")


def region_features(path: Path) -> Features:
    """Return the pixels of ENVI's regions of interest, as a feature for each region."""
    regions, shape = read_regions(path)
    regions = [region for region in regions if len(region.pixels)]
    colors = {item.name: color for item in regions if (color := parse_color(item.color))}
    return Features(
        [{"type": "MultiPoint", "coordinates": (item.pixels + 0.5).tolist()} for item in regions],
        {"name": [region.name for region in regions]},
        in_pixels=True,
        image_shape=shape,
        styles={"name": colors},
        class_field="name",
    )


def mask_outline(marked: np.ndarray, left: int = 0, top: int = 0) -> Geometry:
    """Return the outline of the pixels that a mask with this corner marks."""
    from rasterio import Affine, features

    rows, cols = np.flatnonzero(marked.any(1)), np.flatnonzero(marked.any(0))
    if not len(rows):
        return {"type": "Point", "coordinates": [-1, -1]}  # reported as covering no pixel
    window = marked[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].copy()
    corner = Affine.translation(left + cols[0], top + rows[0])
    with gdal():
        parts = features.shapes(window.view(np.uint8), window, 4, corner)
        return {"type": "MultiPolygon", "coordinates": [part["coordinates"] for part, _ in parts]}


def is_numeric(part: Any) -> bool:
    """Return whether a geometry, or a nested list of coordinates, holds only finite numbers."""
    if isinstance(part, dict):
        return is_numeric(part.get("coordinates", part.get("geometries")))
    if isinstance(part, list | tuple):
        return all(map(is_numeric, part))
    return isinstance(part, int | float) and math.isfinite(part)


def _coordinate_columns(titles: list[str]) -> list[tuple[str, int, int]]:
    """Return each kind of coordinates that the titles name, with the columns of x and y.

    Degrees come first, since only they imply a CRS.
    """
    bare = [re.sub(r"\s*[(\[].*", "", title.lower()) for title in titles]  # without a unit
    found = []
    for kind in ("degrees", "map", "pixels"):
        x, y = (
            [index for index, title in enumerate(bare) if re.fullmatch(pattern, title)]
            for pattern in POINT_COLUMNS[kind]
        )
        if x and y:
            found.append((kind, x[0], y[0]))
    return found


def _crs_name(path: Path, name: str | None) -> str | None:
    """Return a GeoJSON file's CRS in a form for which GDAL opens no file or URL."""
    if not name or re.fullmatch(r"\w+(:[\w.,]*)+|[A-Z]+\[.*\]", name, re.DOTALL):
        return name
    if match := re.fullmatch(r"https?://www\.opengis\.net/def/crs/(\w+)/[\d.]+/(\w+)", name):
        return f"{match[1]}:{match[2]}"
    raise ElnasError(f"{path} has the CRS '{name}'. Give it as a code, such as EPSG:32633.")


def _labelme(path: Path, document: dict[str, Any]) -> Features:
    shapes = document["shapes"]
    size = document.get("imageHeight"), document.get("imageWidth")
    return Features(
        [_labelme_geometry(path, shape) for shape in shapes],
        {"label": [shape.get("label") for shape in shapes]},
        in_pixels=True,
        image_shape=(int(size[0] or 0), int(size[1] or 0)),
        reserved=LABELME_IDS,
        is_layered=True,
    )


def _labelme_geometry(path: Path, shape: dict[str, Any]) -> Geometry:
    kind = shape.get("shape_type") or "polygon"
    points = np.array(shape["points"], float).tolist()
    if kind in ("point", "points"):
        return {"type": "MultiPoint", "coordinates": points}
    if kind in ("line", "linestrip"):
        return {"type": "LineString", "coordinates": points}
    if kind == "mask":
        return _labelme_mask(base64.b64decode(shape["mask"]), *map(int, points[0]))
    if kind == "rectangle" and len(points) == 2:
        (left, top), (right, bottom) = points
        points = [[left, top], [right, top], [right, bottom], [left, bottom]]
    elif kind == "circle":
        angles = np.linspace(0, 2 * np.pi, CIRCLE_CORNERS, endpoint=False)
        outline = math.dist(*points) * np.column_stack([np.cos(angles), np.sin(angles)])
        points = (points[0] + outline).tolist()
    elif kind not in ("polygon", "rectangle", "oriented_rectangle"):
        raise ElnasError(f"{path} has a shape of the type '{kind}'. Draw it as a polygon.")
    return {"type": "Polygon", "coordinates": [[*points, points[0]]]}


def _labelme_mask(png: bytes, left: int, top: int) -> Geometry:
    """Return the outline of the pixels that a small picture at this corner marks."""
    from rasterio import MemoryFile

    with gdal(), MemoryFile(png) as file, file.open(driver="PNG") as picture:
        return mask_outline(picture.read(1) > 0, left, top)
