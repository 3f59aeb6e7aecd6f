"""QuPath's GeoJSON, in which x and y count pixels and the class is a nested object."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from elnas.scene.class_tables import parse_color
from elnas.scene.labels.vector.features import LEFT_OUT, Features

FIELD = "classification"
OBJECT_TYPES = ("annotation", "detection", "cell", "tile", "tmaCore", "tma_core", "root")
RESERVED = {"Ignore*": LEFT_OUT, "Region*": None}  # a region only frames other annotations


def is_qupath(features: Features) -> bool:
    """Return whether GeoJSON features have QuPath's properties."""
    columns = features.columns
    kinds = [*columns.get("objectType", ()), *columns.get("object_type", ())]
    is_nested = any(isinstance(value, dict) for value in columns.get(FIELD, ()))
    return not features.crs and (is_nested or any(kind in OBJECT_TYPES for kind in kinds))


def from_qupath(features: Features) -> Features:
    """Return GeoJSON features with QuPath's meaning."""
    classes: Sequence[Any] = features.columns.get(FIELD) or [None] * len(features.geometries)
    colors = {
        _name(item): color for item in classes if isinstance(item, dict) and (color := _color(item))
    }
    return replace(
        features,
        columns={**features.columns, FIELD: [_name(item) for item in classes]},
        in_pixels=True,
        styles={FIELD: colors},
        class_field=FIELD if any(classes) else None,
        may_be_blank=True,
        reserved=RESERVED,
    )


def _name(classification: Any) -> Any:
    """Return a class's name. That of a derived class is joined as QuPath shows it."""
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    return ": ".join(classification) if isinstance(classification, list) else classification


def _color(classification: dict[str, Any]) -> tuple[int, int, int] | None:
    color = classification.get("color", classification.get("colorRGB"))
    return parse_color(f"{color & 0xFFFFFF:06x}" if isinstance(color, int) else color)
