"""`elnas.fit` and `elnas.run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from elnas.api.arguments import (
    ClassNames,
    PathLike,
    Source,
    as_path,
    public,
)
from elnas.api.model import Model
from elnas.api.results import RunResult
from elnas.api.scenes import as_raster, scene_with_options
from elnas.errors import ElnasError, refuse_unused
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.engines import ModelArtifacts
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.pipeline.workers import WorkerOptions
from elnas.registry import NETWORK, FamilyName
from elnas.scene.base import Scene
from elnas.scene.opening import SceneSource

SPLIT_ONLY = SplitOptions.model_fields.keys() - {"radius", "seed"}
RUN_ONLY = {*SPLIT_ONLY, *WorkerOptions.model_fields, "folds", "refit"}


@public(Job, WorkerOptions)
def fit(
    scene: Source,
    labels: Source | None = None,
    *,
    radius: int | None = None,
    model: FamilyName = NETWORK.name,
    class_names: ClassNames | None = None,
    split: Source | None = None,
    **options: Any,
) -> Model:
    """Search and train a model on all labels. It writes no file and gives no score; `run` does.

    Args:
        scene: A cube of `(rows, cols, bands)`, a path, an open scene, a table of
            `(spectra, bands)`, a spectral library, or a CSV file of spectra or of scenes.
        labels: Class ids on the scene's grid, where 0 is unlabelled: an array, a raster or a
            file of polygons or points. For a table, one id a spectrum. None for a file that has or
            lists its own.
        radius: How far the model may look, in pixels; by default 4, and 0 for a table.
        model: "nas" for a searched network, or "mkl" for a kernel machine.
        class_names: Each class's name by its id, or a CSV file of them.
        split: Roles on the scene's grid, if only its training pixels (1) should train, and its
            validation pixels (2) choose. The roles in a list of scenes act likewise.
        **options: The options of the command `elnas run`, with `_` for `-`, such as `effort=0.5`,
            `seed=1`, `background=0`, `max_params=15000` or `drop_bands=[1, 2]`.

    Raises:
        ElnasError: For bad input, and for an option that is unknown or would have no effect.
    """
    if isinstance(options.get("folds"), int) and options["folds"] == 0:
        del options["folds"]  # it asks for no score, and fit gives none
    where = "in fit(), which trains on all labels and gives no score"
    refuse_unused(RUN_ONLY & options.keys(), where, instead=["use elnas.run"])
    options |= {"radius": radius, "model": model, "class_names": class_names}
    job = _job(scene, labels, split, options)
    dataset = load_dataset(job.sources, job.splitting.radius)
    from elnas.pipeline.fitting.families import fit_model

    fitted = fit_model(job, dataset)
    return Model(ModelArtifacts("The model", fitted.card, fitted.onnx, fitted.checkpoint))


@public(Job, WorkerOptions)
def run(
    scene: Source,
    labels: Source | None = None,
    output: PathLike | None = None,
    *,
    radius: int | None = None,
    model: FamilyName = NETWORK.name,
    class_names: ClassNames | None = None,
    split: Source | None = None,
    repeats: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> RunResult:
    """Do what the command `elnas run` does: train, export, map, score and write a report.

    Args:
        scene: As for `fit`.
        labels: As for `fit`.
        output: The folder for the model, the map, the score and the report.
        radius: How far the model may look, in pixels.
        model: "nas" for a searched network, or "mkl" for a kernel machine.
        class_names: Each class's name by its id, or a CSV file of them.
        split: Roles on the scene's grid: 1 train, 2 validation, 3 test. Without it, or options
            that make one, the score comes from cross-validation and all labels train.
        repeats: Run with this many seeds, and average the scores.
        overwrite: Replace the results that are in the folder.
        **options: Those of `fit`, and `folds`, `protocol`, `unit`, `train`, `val`, `refit`,
            `workers` and `cluster`.

    Raises:
        ElnasError: For bad input, and for an option that is unknown or would have no effect.
    """
    if output is None:
        raise ElnasError('run() needs a folder for its results, such as output="out".')
    folder = as_path(output, "output")
    options |= {"radius": radius, "model": model, "class_names": class_names}
    job = _job(scene, labels, split, options)
    from elnas.pipeline.repeats import run_job

    metrics = run_job(job, folder, repeats, WorkerOptions.from_options(options), overwrite)
    return RunResult(folder.absolute(), metrics)


def _job(scene: object, labels: object, split: object, options: Mapping[str, Any]) -> Job:
    """Return the job for the arguments of `fit` or `run`."""
    if isinstance(scene, list | tuple) and any(map(_is_whole_scene, scene)):
        raise ElnasError(
            "`scene` holds several scenes. List their files in a CSV file with the columns scene "
            "and labels, and give that."
        )
    source, options = scene_with_options(scene, "scene", options)
    rasters = {
        name: as_raster(value, name)
        for name, value in (("labels", labels), ("split", split))
        if value is not None
    }
    if isinstance(source, np.ndarray) and source.ndim == 2 and options.get("shape") is None:
        source = _table_as_column(source, rasters.get("labels"), options)
        options["radius"] = 0
    return Job.from_options({**options, **rasters, "scene": source})


def _is_whole_scene(item: object) -> bool:
    return isinstance(item, str | Path | Scene) or (isinstance(item, np.ndarray) and item.ndim == 3)


def _table_as_column(
    table: np.ndarray, labels: SceneSource | None, options: Mapping[str, Any]
) -> np.ndarray:
    """Return a table of spectra as a cube one pixel wide, if its labels and options suit one."""
    if not isinstance(labels, np.ndarray) or labels.shape != (len(table), 1):
        raise ElnasError(
            f"`scene` has the shape {table.shape}. A cube is (rows, cols, bands), and a table of "
            f"(spectra, bands) needs a row of {len(table):,} ids as its labels."
        )
    if options["radius"] is not None and not np.array_equal(options["radius"], 0):
        raise ElnasError(
            "A table's spectra have no neighbours. Leave `radius` out, or give a cube."
        )
    if (labels == 0).any() and options.get("background") is None and options.get("ignore") is None:
        raise ElnasError(
            "The table's labels hold 0, which elnas takes for unlabelled. Pass background=0 if it "
            "is a class, or ignore=0 if it is not. elnas.Classifier takes any labels."
        )
    return table[:, None, :]
