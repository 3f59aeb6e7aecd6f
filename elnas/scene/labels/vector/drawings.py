"""Labels that are drawn as polygons, lines or points, in any supported format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import reading_errors
from elnas.scene.class_tables import Color
from elnas.scene.formats.envi.regions import is_regions
from elnas.scene.formats.spectra_tables import is_spectra_table
from elnas.scene.labels.vector.attributes import Classes, ClassKey, find_classes
from elnas.scene.labels.vector.blank_files import Mark, read_marks
from elnas.scene.labels.vector.coco import CocoFile, is_coco
from elnas.scene.labels.vector.features import (
    Features,
    Geometry,
    is_numeric,
    json_features,
    read_points,
    region_features,
)
from elnas.scene.labels.vector.ogr import SIGNATURES, read_layer
from elnas.scene.labels.vector.qupath import from_qupath, is_qupath
from elnas.scene.opening import locate
from elnas.scene.options import LabelOptions
from elnas.scene.sheets import is_sheet

JSON_SUFFIXES = (".geojson", ".json")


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
    legend: Mapping[int, str] = field(default_factory=dict)
    is_layered: bool = False

    @cached_property
    def reprojections(self) -> dict[Any, tuple[list[Geometry], np.ndarray]]:
        """A cache of the geometries and their bounds in each CRS that they were placed in."""
        return {}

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
    if Path(source).suffix.lower() in (*JSON_SUFFIXES, *SIGNATURES):
        return True
    return bool(re.search(r"(?i)\.(gpkg|json):", str(source))) or is_regions(source)


def read_drawing(source: Path | str, options: LabelOptions, may_be_blank: bool = False) -> Drawing:
    """Return a file's features with their classes.

    Features without a class are left out if `may_be_blank`, or if elnas wrote the file for the user
    to fill in. Otherwise they are refused.
    """
    return classified(*read_features(source, options.layer), options, may_be_blank)


def classified(
    path: Path, features: Features, options: LabelOptions, may_be_blank: bool = False
) -> Drawing:
    """Return features with their classes; see `read_drawing`."""
    marks = read_marks(path, features.columns)
    if not may_be_blank and any(mark.purpose == "areas" for mark in marks):
        log.warning(
            f"{path} is a stratified sample, in which rare classes have more than their share. "
            "Only elnas evaluate --areas weights its points correctly."
        )
    if features.legend and not (options.class_field or options.join):  # a name may be a number
        ((title, names),) = features.columns.items()
        classes = Classes(list(names), title, {})
    else:
        if not (options.class_field or options.join):
            options = options.model_copy(update={"class_field": features.class_field})
        may_be_blank = may_be_blank or bool(marks) or features.may_be_blank
        classes = find_classes(path, features.columns, options, "feature", may_be_blank)
    values = [features.reserved.get(str(value), value) for value in classes.values]
    pairs = zip(features.geometries, values, strict=True)
    shapes = [(geometry, value) for geometry, value in pairs if value is not None]
    style = features.styles.get(classes.field, {})
    colors = {value: style[str(value)] for _, value in shapes if str(value) in style}
    return Drawing(
        path,
        shapes,
        options.label_crs or features.crs,
        features.in_pixels,
        features.image_shape,
        colors | {key: color for key, color in classes.colors.items() if key in values},
        blanks=values.count(None),
        marks=marks,
        legend=features.legend,
        is_layered=features.is_layered,
    )


def read_outlines(
    source: Path | str, layer: str | None = None, scene: Path | None = None
) -> Drawing:
    """Return a file's features as one class with the id 1, whatever their fields."""
    path, (features,) = read_scene_features(source, layer, [scene])
    shapes: list[tuple[Geometry, ClassKey]] = [(geometry, 1) for geometry in features.geometries]
    return Drawing(path, shapes, features.crs, features.in_pixels, features.image_shape)


def read_features(source: Path | str, layer: str | None) -> tuple[Path, Features]:
    """Return the file that `source` names, and its geometries with all their fields."""
    path, (features,) = read_scene_features(source, layer, [None])
    return path, features


def read_scene_features(
    source: Path | str, layer: str | None, scenes: Sequence[Path | None]
) -> tuple[Path, list[Features]]:
    """Return the file that `source` names, and one set of features that serves all `scenes`.

    A COCO file gives a set for each scene instead. Without scenes, it gives all its annotations.
    """
    path, part = locate(source)
    with reading_errors(path):
        if path.suffix.lower() in SIGNATURES:
            found = [read_layer(path, part or layer)]
        elif is_regions(path):
            found = [region_features(path)]
        elif is_sheet(path):
            found = [read_points(path)]
        elif is_coco(document := json.loads(path.read_bytes())):
            found = CocoFile(path, document).features_of(scenes, part)
        else:
            features = json_features(path, document)
            found = [from_qupath(features) if is_qupath(features) else features]
    if not any(features.geometries for features in found):
        raise ElnasError(f"{path} holds no polygons or points.")
    for features in found:
        for number, geometry in enumerate(features.geometries, 1):
            if not is_numeric(geometry):  # rasterio would crash on text
                raise ElnasError(
                    f"{path}: a coordinate of feature {number} is not a finite number."
                )
    return path, found
