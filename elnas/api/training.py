"""`elnas.fit` and `elnas.run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from elnas.api.keywords import (
    ClassNames,
    Keywords,
    PathLike,
    Source,
    as_path,
    as_switch,
    class_names_file,
)
from elnas.api.loading import model_in_memory
from elnas.api.messages import public
from elnas.api.model import Model
from elnas.api.results import RunResult
from elnas.api.saving import ModelArtifacts
from elnas.api.scenes import as_raster, scene_with_options
from elnas.errors import ElnasError
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.pipeline.workers import WorkerOptions
from elnas.registry import NETWORK, FamilyName
from elnas.scene.base import Scene
from elnas.scene.opening import SceneSource

SPLIT_ONLY = SplitOptions.model_fields.keys() - {"radius", "seed"}
RUN_ONLY = {*SPLIT_ONLY, *WorkerOptions.model_fields, "folds", "refit", "repeats", "overwrite"}


@public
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
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(options.get("folds"), int) and options["folds"] == 0:
        del options["folds"]  # it asks for no score, and fit gives none
    if unused := sorted(RUN_ONLY & options.keys()):
        raise ElnasError(
            f"`{unused[0]}` has no effect in fit(), which trains on all labels and gives no "
            "score. Leave it out, or use elnas.run."
        )
    with class_names_file(class_names) as names:
        options |= {"radius": radius, "model": model, "class_names": names}
        job = _job("fit", scene, labels, split, options)
        dataset = load_dataset(job.sources, job.splitting.radius)
    from elnas.pipeline.fitting.families import fit_model

    fitted = fit_model(job, dataset)
    return model_in_memory(ModelArtifacts("The model", fitted.card, fitted.onnx, fitted.checkpoint))


@public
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
        repeats: Run with this many seeds, and sum them up.
        overwrite: Replace the results that are in the folder.
        **options: Those of `fit`, and `folds`, `protocol`, `unit`, `train`, `val`, `refit`,
            `workers` and `cluster`.

    Raises:
        ElnasError: For bad input, and for an option that is unknown or would have no effect.
    """
    if output is None:
        raise ElnasError('run() needs a folder for its results, such as output="out".')
    folder = as_path(output, "output")
    overwrite = as_switch(overwrite, "overwrite")
    spreading = {name: options.pop(name, None) for name in WorkerOptions.model_fields}
    workers = Keywords("run", spreading, [WorkerOptions]).build(WorkerOptions)
    with class_names_file(class_names) as names:
        options |= {"radius": radius, "model": model, "class_names": names}
        job = _job("run", scene, labels, split, options)
        from elnas.pipeline.repeats import run_repeats
        from elnas.pipeline.run import run as run_once

        if repeats is None:
            metrics = run_once(job, folder, overwrite, workers)
        else:
            metrics = run_repeats(job, folder, repeats, workers, overwrite)
    return RunResult(folder.absolute(), metrics)


def _job(
    function: str, scene: object, labels: object, split: object, options: Mapping[str, Any]
) -> Job:
    """Return the job of a call. Each option goes to all settings that have a field of its name."""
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

    known = {*Job.option_owners(), *RUN_ONLY}
    keywords = Keywords(function, options, known - RUN_ONLY if function == "fit" else known)
    return keywords.build(Job, scene=source, **rasters)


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
