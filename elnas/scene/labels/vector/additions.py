"""Paints additional label files, such as filled-in patches, over the first ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.base import Grid
from elnas.scene.labels.names import names_by_id, resolve_classes
from elnas.scene.labels.vector.attributes import MARK_FIELD
from elnas.scene.labels.vector.drawings import is_drawing, read_drawing, read_features
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.options import LabelOptions


def paint_over(
    path: Path,
    maps: Sequence[tuple[np.ndarray, Grid]],
    known: Mapping[int, str],
    ignored: Collection[int],
    class_field: str | None,
) -> dict[int, str]:
    """Write a drawing's classes into each scene's ids, and return the names of any new classes.

    Args:
        path: Polygons or points, with ids or names. Those without a class are left out.
        maps: The ids of each scene, which are changed in place, with its grid.
        known: The name of every class so far, by id.
        ignored: The ids to treat as unlabelled.
        class_field: The main labels' class field. It is used here too if this file has it.
    """
    if not is_drawing(path):
        raise ElnasError(
            Option("more_labels"),
            f" takes polygons or points; got {path}. Give a raster as the first labels.",
        )
    grids = [grid for _, grid in maps]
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
    for (labels, _), painted in zip(maps, rasterise(numbered, grids, {}), strict=True):
        has_class = (painted >= 0) & ~np.isin(painted, list(ignored))
        before = labels[has_class]
        added += int((before < 0).sum())
        changed += int(((before >= 0) & (before != painted[has_class])).sum())
        labels[has_class] = painted[has_class]
    log.info(f"{path} labels {added:,} more pixels, and changes the class of {changed:,}.")
    named = names_by_id(ids)
    return {key: name for key, name in named.items() if key not in known and name != str(key)}
