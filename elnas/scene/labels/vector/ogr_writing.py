"""Writes features into a GeoPackage, through pyogrio."""

import struct
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid
from elnas.scene.labels.vector.features import Geometry
from elnas.scene.labels.vector.ogr import WKB_TYPES

FIELD_TYPES: dict[frozenset[type], type] = {  # by the types of the values; any other field is text
    frozenset([bool]): bool,
    frozenset([int]): int,
    frozenset([float]): float,
    frozenset([int, float]): float,
}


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

    Args:
        path: The GeoPackage, under any suffix.
        layer: The layer's name.
        grid: Gives the CRS.
        geometries: One for each feature.
        rows: Each feature's fields. None is an empty cell.
        kinds: The types of the first fields. Any other gets the type of its values.
        metadata: What to note about the layer.
        is_indexed: Add a spatial index. Plain SQLite tools cannot edit a layer that has one.
    """
    import pyogrio  # it loads a GDAL of its own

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
                np.array([to_wkb(geometry) for geometry in geometries], object),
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


def to_wkb(geometry: Geometry) -> bytes:
    """Return a geometry as two-dimensional well-known binary."""
    kind = geometry["type"]
    head = struct.pack("<BI", 1, WKB_TYPES.index(kind) + 1)
    if kind == "GeometryCollection":
        return head + _counted([to_wkb(part) for part in geometry["geometries"]])
    coordinates = geometry["coordinates"]
    if kind == "Point":
        return head + struct.pack("<2d", *coordinates[:2])
    if kind == "LineString":
        return head + _points(coordinates)
    if kind == "Polygon":
        return head + _counted([_points(ring) for ring in coordinates])
    parts = [{"type": kind.removeprefix("Multi"), "coordinates": part} for part in coordinates]
    return head + _counted([to_wkb(part) for part in parts])


def _counted(parts: Sequence[bytes]) -> bytes:
    return struct.pack("<I", len(parts)) + b"".join(parts)


def _points(points: Sequence[Sequence[float]]) -> bytes:
    return _counted([struct.pack("<2d", point[0], point[1]) for point in points])


def _column(values: list[Any], kind: type | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a field's values as an array, and which of them are missing."""
    if kind is None:
        found = frozenset(type(value) for value in values if value is not None)
        kind = FIELD_TYPES.get(found, str)
    filled = [kind() if value is None else kind(value) for value in values]
    is_null = np.array([value is None for value in values], bool)
    return np.array(filled, object if kind is str else kind), is_null
