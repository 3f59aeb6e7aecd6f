"""Files of points or squares with an empty class field, for the user to fill in."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.scene.base import Grid
from elnas.scene.georeferencing import DEGREES, earth_crs, to_crs
from elnas.scene.labels.vector.attributes import MARK_FIELD, Columns
from elnas.scene.labels.vector.features import Geometry
from elnas.scene.labels.vector.ogr import append_features

Row = dict[str, Any]  # a feature's fields

VERSION = 1
FIELDS: dict[str, type] = {"id": int, "class": str}  # text takes a name as well as an id
SQLITE_SIDECARS = ("-wal", "-shm", "-journal")  # would be applied to a new file of the name
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])  # rows and columns, anticlockwise


class Mark(NamedTuple):
    """What a file is for. Every feature holds it, so that it survives a change of format."""

    purpose: Literal["areas", "training"]
    fingerprint: str = ""  # of the map that the points were drawn on

    def __str__(self) -> str:
        return f"{self.purpose} v{VERSION} {self.fingerprint}".strip()


def read_marks(path: Path, columns: Columns) -> frozenset[Mark]:
    """Return the marks of a file's features. One that elnas did not write has none."""
    marks = set()
    for text in set(map(str, columns.get(MARK_FIELD, ()))):
        if match := re.fullmatch(r"(areas|training)\s+v(\d{1,9})\s*(.*)", text):
            if int(match[2]) > VERSION:
                raise ElnasError(
                    f"{path} has version {match[2]}, and this elnas reads up to version "
                    f"{VERSION}. Upgrade elnas."
                )
            marks.add(Mark(match[1], match[3]))  # type: ignore[arg-type]
    return frozenset(marks)


def check_suffix(path: Path, of_points: bool) -> None:
    """Refuse an unsupported suffix. A CSV file holds only points."""
    suffixes = (".gpkg", ".geojson", ".csv") if of_points else (".gpkg", ".geojson")
    if path.suffix.lower() not in suffixes:
        raise ElnasError(f"{path}: the suffix names the format, one of {', '.join(suffixes)}.")


def write_points(path: Path, grid: Grid, pixels: np.ndarray, mark: Mark) -> None:
    """Write a point in the middle of each pixel, given as its row and column."""
    _write(path, grid, pixels[:, None] + 0.5, mark, {})


def write_squares(
    path: Path, grid: Grid, corners: np.ndarray, side: int, mark: Mark, fields: Columns
) -> None:
    """Write squares of `side` pixels, each given by its first row and column, with more fields."""
    _write(path, grid, corners[:, None] + side * CORNERS, mark, fields)


def _write(path: Path, grid: Grid, places: np.ndarray, mark: Mark, fields: Columns) -> None:
    """Write features whose vertices are `[features, vertices, 2]` rows and columns."""
    count = len(places)
    columns = {"id": range(1, count + 1), "class": [None] * count, **fields}
    columns[MARK_FIELD] = [str(mark)] * count
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    suffix = path.suffix.lower()
    vertices = _coordinates(places, grid, in_degrees=suffix != ".gpkg")
    geometries = [_geometry(shape) for shape in vertices.tolist()]
    with FileSet() as files:
        if suffix == ".gpkg":
            layer = "points" if mark.purpose == "areas" else "patches"
            files.remove(path.with_name(path.name + sidecar) for sidecar in SQLITE_SIDECARS)
            draft = files.draft(path)
            append_features(draft, layer, grid, geometries, rows, FIELDS, is_indexed=False)
        elif suffix == ".geojson":
            files.write(path, _geojson(geometries, rows))
        else:
            files.write(path, _table(geometries, rows, grid))


def _is_on_earth(grid: Grid) -> bool:
    return bool(grid.transform and earth_crs(grid.crs))


def _coordinates(places: np.ndarray, grid: Grid, in_degrees: bool) -> np.ndarray:
    """Return x and y. Without georeferencing they are the column and minus the row, as in QGIS."""
    rows, cols = places.reshape(-1, 2).T
    if in_degrees and _is_on_earth(grid):
        x, y = to_crs(grid, rows, cols, DEGREES)
        if np.isnan([x, y]).any():
            raise ElnasError("These places have no longitude and latitude. Write a .gpkg file.")
    else:
        x, y = grid.transform * (cols, rows) if grid.transform else (cols, -rows)
    return np.column_stack([x, y]).astype(float).reshape(places.shape)


def _geometry(vertices: list[list[float]]) -> Geometry:
    if len(vertices) == 1:
        return {"type": "Point", "coordinates": vertices[0]}
    return {"type": "Polygon", "coordinates": [vertices]}


def _geojson(geometries: Sequence[Geometry], rows: Sequence[Row]) -> str:
    lines = ",\n".join(
        json.dumps({"type": "Feature", "properties": row, "geometry": geometry})
        for geometry, row in zip(geometries, rows, strict=True)
    )
    return f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n'


def _table(points: Sequence[Geometry], rows: Sequence[Row], grid: Grid) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*rows[0], *(("longitude", "latitude") if _is_on_earth(grid) else ("x", "y"))])
    for point, row in zip(points, rows, strict=True):
        writer.writerow([*row.values(), *point["coordinates"]])
    return text.getvalue()
