"""Paints additional label files, such as filled-in patches, over the first ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.labels.names import names_by_id, real_names, resolve_classes
from elnas.scene.labels.sources import Labels
from elnas.scene.labels.vector.attributes import MARK_FIELD
from elnas.scene.labels.vector.drawings import is_drawing, read_drawing, read_features
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.options import LabelOptions


def paint_over(
    path: Path,
    maps: Sequence[Labels],
    known: Mapping[int, str],
    ignored: Sequence[int],
    class_field: str | None,
) -> list[Labels]:
    """Return the labels with a drawing painted over them. Their arrays are changed in place.

    Features without a class, or with one of the `ignored` ids, are left out. `known` names every
    class so far. `class_field` is that of the main labels, and is used if this file has it too.
    """
    if not is_drawing(path):
        raise ElnasError(
            Option("more_labels"),
            f" takes polygons or points; got {path}. Give a raster as the first labels.",
        )
    grids = [labels.grid for labels in maps]
    if len(grids) > 1 and not all(grid.crs for grid in grids):
        raise ElnasError(
            f"It is unclear which scene of the list {path} belongs to, since not all have a CRS. "
            "Copy its features into that scene's own labels."
        )
    fields = {name.lower() for name in read_features(path, None)[1].columns}
    if MARK_FIELD in fields or (class_field or "").lower() not in fields:
        class_field = None
    drawing = read_drawing(path, LabelOptions(class_field=class_field), may_be_blank=True)
    ids = resolve_classes({value for _, value in drawing.shapes}, known, path, "the first labels")
    numbered = replace(drawing, shapes=[(shape, ids[value]) for shape, value in drawing.shapes])
    added = 0
    changed = 0
    for labels, painted in zip(maps, rasterise(numbered, grids, {}), strict=True):
        has_class = (painted >= 0) & ~np.isin(painted, ignored)
        before = labels.ids[has_class]
        added += int((before < 0).sum())
        changed += int(((before >= 0) & (before != painted[has_class])).sum())
        labels.ids[has_class] = painted[has_class]
    log.info(f"{path} labels {added:,} more pixels, and changes the class of {changed:,}.")
    names = {key: known[key] for key in real_names(known)}
    names |= {k: name for k, name in names_by_id(ids).items() if k not in known and name != str(k)}
    return [replace(labels, names={**labels.names, **names}) for labels in maps]
