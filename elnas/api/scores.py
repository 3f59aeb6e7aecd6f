"""`elnas.score`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elnas.api.arguments import (
    ClassNames,
    Source,
    public,
)
from elnas.api.model import Model, check_model
from elnas.api.predictions import Prediction
from elnas.api.results import Score
from elnas.api.scenes import as_raster, scene_with_options
from elnas.errors import ElnasError
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline.scoring import LabelSource, evaluate
from elnas.runtime.model.provenance import DOUBT_KEY, provenance_notes
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.base import Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.vector.drawings import is_drawing, read_drawing
from elnas.scene.opening import SceneSource, open_raster, open_scene
from elnas.scene.options import LabelOptions, ReadOptions

NO_SCENE = "Nothing says which scene these ids are a map of. Give it as `scene`."


@public(LabelOptions, MapReading, JoinOptions)
def score(
    ids: Source | Prediction,
    labels: Source,
    *,
    split: Source | None = None,
    confidence: Source | None = None,
    model: Model | None = None,
    scene: Source | None = None,
    class_names: ClassNames | None = None,
    **options: Any,
) -> Score:
    """Score a map against labels, as `elnas evaluate` does. A blank pixel counts as an error.

    Args:
        ids: The map: an array, a file from any tool, or a `Prediction`.
        labels: The true ids, where 0 is unlabelled: an array, a raster or GeoJSON.
        split: Roles on the map's grid, of which the test pixels (3) are scored. Without it, every
            labelled pixel is, and the verdict on leakage is "unverified".
        confidence: The map's confidence, for the calibration error. A `Prediction` has its own.
        model: The model that predicted an array of ids, whose classes are then matched by name.
        scene: The scene that was mapped. It places GeoJSON labels on an array of ids, and lets the
            verdict go by what `model` has seen of it. A map file from elnas needs neither.
        class_names: The labels' class names by id, or a CSV file of them.
        **options: `ignore`, `background` and `class_field` for the labels; `radius`, `id_offset`
            and `ranked_ids` for another tool's map; `min_pixels` and `connectivity` for the score
            by object, which comes with `background`.
    """
    if isinstance(ids, Prediction):
        confidence = ids.confidence if confidence is None else confidence
        ids = ids.ids
    meaning = LabelOptions.from_options(options | {"class_names": class_names})
    source, read = (None, {}) if scene is None else scene_with_options(scene, "scene", {})
    truth = LabelSource(as_raster(labels, "labels"), meaning, source, ReadOptions(**read))
    mapped = as_raster(ids, "ids")
    if model is not None:
        mapped = _as_map_of(check_model(model), mapped, truth)
    elif isinstance(mapped, np.ndarray):
        _check_ids_are_known(truth)
    result = evaluate(
        mapped,
        truth,
        None if split is None else as_raster(split, "split"),
        MapReading.from_options(options),
        None if confidence is None else as_raster(confidence, "confidence"),
        JoinOptions.from_options(options),
    )
    return Score(**dict(result))


def _as_map_of(model: Model, ids: SceneSource, truth: LabelSource) -> Scene:
    """Return the array with the names and tags that `elnas infer` writes into a map file."""
    if isinstance(ids, Path):
        raise ElnasError("`model` has no effect on a map file, which has its own class names.")
    if truth.scene is None:
        notes = provenance_notes(model.card) | {DOUBT_KEY: NO_SCENE}
    else:
        with open_scene(truth.scene, truth.read, bands=model.card.bands.counts) as scene:
            notes = provenance_notes(model.card, scene)
    raster = open_raster(ids, OpenHints("map"))
    marks_unknown = bool((raster.read() == model.unknown_id).any())
    legend = Legend(model.card.classes, marks_unknown)
    names = {key: item.name for key, item in legend.entries.items()}
    raster.meta = replace(raster.meta, nodata=legend.nodata, names=names, tags=legend.tags | notes)
    return raster


def _check_ids_are_known(truth: LabelSource) -> None:
    """Refuse drawn labels whose classes are only names, which bare ids cannot be matched to."""
    labels = truth.labels
    if truth.meaning.class_names or not (isinstance(labels, Path) and is_drawing(labels)):
        return
    if read_drawing(labels, truth.meaning).names:
        raise ElnasError(
            f"{labels} names its classes, and an array of ids does not. Pass the `model` that made "
            "the map, or its `class_names`."
        )
