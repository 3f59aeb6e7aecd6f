"""Labels drawn as GeoJSON polygons or points."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import Grid, reading_errors

CLASS_FIELDS = ("class", "class_id", "classid", "class_name", "classname", "label")


@dataclass(frozen=True)
class Drawing:
    """Geometries with their classes, which are either all ids or all names."""

    path: Path
    shapes: list[tuple[dict[str, Any], int | str]]
    crs: str | None

    @property
    def names(self) -> set[str]:
        """The class names; empty where the classes are ids."""
        return {value for _, value in self.shapes if isinstance(value, str)}


def is_drawing(source: object) -> bool:
    """Return whether `source` names a GeoJSON file."""
    return isinstance(source, Path | str) and Path(source).suffix.lower() in (".geojson", ".json")


def read_drawing(path: Path, field: str | None) -> Drawing:
    """Return a GeoJSON file's features, with the class in the property `field` or a likely one."""
    with reading_errors(path):
        document = json.loads(path.read_bytes())
        features = document.get("features", [document])
        features = [feature for feature in features if feature.get("geometry")]
        if not features:
            raise ElnasError(f"{path} holds no polygons or points.")
        for number, feature in enumerate(features, 1):
            if not _is_numeric(feature["geometry"]):  # rasterio would crash on text
                raise ElnasError(f"{path}: a coordinate of feature {number} is no finite number.")
        properties = [feature.get("properties") or {} for feature in features]
        field = _class_field(path, sorted({key for row in properties for key in row}), field)
        values = [_class_value(path, i, row.get(field)) for i, row in enumerate(properties, 1)]
        if any(isinstance(value, str) for value in values):
            values = [str(value) for value in values]
        shapes = list(zip((feature["geometry"] for feature in features), values, strict=True))
        return Drawing(path, shapes, (document.get("crs") or {}).get("properties", {}).get("name"))


def rasterise(drawing: Drawing, grid: Grid, ids: Mapping[str, int]) -> np.ndarray:
    """Return class ids on the grid, and -1 where nothing is drawn or two classes conflict."""
    from rasterio import Affine, features

    from elnas.scene.formats.gdal import gdal

    labels = np.full(grid.shape, -1, np.int32)
    conflicts = np.zeros(grid.shape, bool)
    missed = []
    with gdal(), reading_errors(drawing.path):
        geometries, transform = _placed(drawing, grid)
        for number, (geometry, (_, value)) in enumerate(
            zip(geometries, drawing.shapes, strict=True), 1
        ):
            rows, cols = _pixel_bounds(features.bounds(geometry), transform, grid)
            window = labels[rows, cols]
            corner = transform * Affine.translation(cols.start, rows.start)
            inside = window.size and features.geometry_mask(
                [geometry], window.shape, corner, invert=True
            )
            if not np.any(inside):
                missed.append(number)
                continue
            class_id = ids[value] if isinstance(value, str) else value
            conflicts[rows, cols] |= inside & (window >= 0) & (window != class_id)
            window[inside] = class_id
    if len(missed) == len(geometries):
        raise ElnasError(
            f"No feature of {drawing.path} covers a pixel of the scene. Check the layer's CRS; "
            "over a scene without one, coordinates are the column and minus the row."
        )
    if missed:
        log.warning(f"{drawing.path}: {len(missed)} features cover no pixel: {missed[:10]}.")
    if conflicts.any():
        row, col = np.argwhere(conflicts)[0]
        log.warning(
            f"{drawing.path}: {conflicts.sum()} pixels lie in features of different classes and "
            f"stay unlabelled; the first is at row {row}, column {col}."
        )
    labels[conflicts] = -1
    return labels


def _placed(drawing: Drawing, grid: Grid) -> tuple[list[dict[str, Any]], Any]:
    """Return the geometries in the scene's coordinates, and the transform from pixels to those."""
    from rasterio import Affine, features, warp

    geometries = [geometry for geometry, _ in drawing.shapes]
    bounds = np.array([features.bounds(geometry) for geometry in geometries])
    if grid.transform is None:
        return geometries, Affine.scale(1, -1 if bounds[:, [1, 3]].mean() < 0 else 1)
    in_degrees = (np.abs(bounds) <= [360, 90, 360, 90]).all()
    source = drawing.crs or ("OGC:CRS84" if in_degrees else None)
    if source and grid.crs:
        geometries = warp.transform_geom(source, grid.crs, geometries)
    return geometries, grid.transform


def _pixel_bounds(bounds: tuple[float, ...], transform: Any, grid: Grid) -> tuple[slice, slice]:
    corners = np.array([~transform * (x, y) for x in bounds[::2] for y in bounds[1::2]])[:, ::-1]
    top, left = np.clip(np.floor(corners.min(0)) - 1, 0, grid.shape).astype(int)
    bottom, right = np.clip(np.ceil(corners.max(0)) + 1, 0, grid.shape).astype(int)
    return slice(top, bottom), slice(left, right)


def _is_numeric(part: Any) -> bool:
    """Whether a geometry, or a nest of coordinates, ends in finite numbers throughout."""
    if isinstance(part, dict):
        return _is_numeric(part.get("coordinates", part.get("geometries")))
    if isinstance(part, list):
        return all(map(_is_numeric, part))
    return isinstance(part, int | float) and math.isfinite(part)


def _class_field(path: Path, fields: list[str], asked: str | None) -> str:
    if asked:
        found = [field for field in fields if field == asked]
    else:
        found = [field for field in fields if field.lower() in CLASS_FIELDS]
        found = found or [field for field in fields if field.lower() not in ("id", "fid")]
    if len(found) != 1:
        raise ElnasError(
            f"{path} has the fields {', '.join(fields) or '(none)'}. "
            "Name the one that holds the class with --class-field."
        )
    return found[0]


def _class_value(path: Path, number: int, value: object) -> int | str:
    if isinstance(value, str) and (text := value.strip()):
        return int(text) if text.isdecimal() and len(text) < 10 else text
    if isinstance(value, int | float) and float(value).is_integer() and abs(value) < 2**31 - 2:
        return int(value)
    raise ElnasError(
        f"{path}: feature {number} has the class {json.dumps(value)}; expected a name or a whole "
        "number."
    )
