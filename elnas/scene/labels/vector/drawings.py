"""Labels that are drawn as polygons, lines or points, in any supported format."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import reading_errors
from elnas.scene.formats.spectra_tables import is_spectra_table
from elnas.scene.labels.vector.attributes import ClassKey, find_classes
from elnas.scene.labels.vector.blank_files import Mark, read_marks
from elnas.scene.labels.vector.features import (
    Features,
    Geometry,
    is_numeric,
    read_json,
    read_points,
)
from elnas.scene.labels.vector.ogr import SIGNATURES, read_layer
from elnas.scene.opening import locate
from elnas.scene.options import LabelOptions
from elnas.scene.sheets import is_sheet
from elnas.scene.tables import Color

JSON_SUFFIXES = (".geojson", ".json")
LEFT_OUT = -2  # the id of pixels that are drawn but are neither a class nor background
LABELME_IDS = {"__ignore__": LEFT_OUT, "_background_": 0}


@dataclass(frozen=True)
class Drawing:
    """Geometries with their classes, which are ids or names."""

    path: Path
    shapes: list[tuple[Geometry, ClassKey]]
    crs: str | None
    in_pixels: bool = False  # see `Features`
    image_shape: tuple[int, int] | None = None
    colors: dict[ClassKey, Color] = field(default_factory=dict)
    blanks: int = 0  # features that were left out because they have no class
    marks: frozenset[Mark] = frozenset()  # what elnas wrote the features for

    @property
    def names(self) -> set[str]:
        """The class names; empty where the classes are ids."""
        return {value for _, value in self.shapes if isinstance(value, str)}


def is_drawing(source: object) -> bool:
    """Return whether `source` names a file of geometries, perhaps as `file.gpkg:layer`."""
    if not isinstance(source, Path | str):
        return False
    if is_sheet(source):
        return not is_spectra_table(source)
    suffix = Path(source).suffix.lower()
    return suffix in (*JSON_SUFFIXES, *SIGNATURES) or ".gpkg:" in Path(source).name.lower()


def read_drawing(source: Path | str, options: LabelOptions, may_be_blank: bool = False) -> Drawing:
    """Return a file's features with their classes.

    Features without a class are left out if `may_be_blank`, or if elnas wrote the file for the user
    to fill in. Otherwise they are refused.
    """
    path, features = read_features(source, options.layer)
    marks = read_marks(path, features.columns)
    if not may_be_blank and any(mark.purpose == "areas" for mark in marks):
        log.warning(
            f"{path} is a stratified sample, in which rare classes have more than their share. "
            "Only elnas evaluate --areas weights its points correctly."
        )
    classes = find_classes(path, features.columns, options, "feature", may_be_blank or bool(marks))
    values = classes.values
    if features.image_shape:
        values = [LABELME_IDS.get(str(value), value) for value in values]
    pairs = zip(features.geometries, values, strict=True)
    shapes = [(geometry, value) for geometry, value in pairs if value is not None]
    style = features.styles.get(classes.field, {})
    colors = {value: style[str(value)] for _, value in shapes if str(value) in style}
    crs = options.label_crs or features.crs
    drawing = Drawing(path, shapes, crs, features.in_pixels, features.image_shape)
    return replace(drawing, colors=colors | classes.colors, blanks=values.count(None), marks=marks)


def read_outlines(source: Path | str, layer: str | None = None) -> Drawing:
    """Return a file's features as one class with the id 1, whatever their fields."""
    path, features = read_features(source, layer)
    shapes: list[tuple[Geometry, ClassKey]] = [(geometry, 1) for geometry in features.geometries]
    return Drawing(path, shapes, features.crs, features.in_pixels, features.image_shape)


def read_features(source: Path | str, layer: str | None) -> tuple[Path, Features]:
    """Return the file that `source` names, and its geometries with all their fields."""
    path, own_layer = locate(source)
    with reading_errors(path):
        if path.suffix.lower() in SIGNATURES:
            features = read_layer(path, own_layer or layer)
        else:
            features = read_points(path) if is_sheet(path) else read_json(path)
    if not features.geometries:
        raise ElnasError(f"{path} holds no polygons or points.")
    for number, geometry in enumerate(features.geometries, 1):
        if not is_numeric(geometry):  # rasterio would crash on text
            raise ElnasError(f"{path}: a coordinate of feature {number} is not a finite number.")
    return path, features
