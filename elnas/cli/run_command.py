"""`elnas run`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from elnas.cli.common import (
    AsJson,
    GivenSplit,
    LabelsOfScene,
    Overwrite,
    SceneOrList,
    output_option,
    print_json,
)
from elnas.evaluate.splits import SplitOptions
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.job import DEFAULT_FOLDS, MOST_FOLDS, Job
from elnas.pipeline.workers import WorkerOptions
from elnas.progress import log
from elnas.report.text import repeats_text, run_text
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions


def run(
    scene: SceneOrList,
    labels: LabelsOfScene = None,
    *,
    output: Annotated[Path, output_option("The folder for the model, map, score and report.")],
    split: GivenSplit = None,
    model: Annotated[
        Literal["nas", "mkl"], typer.Option(help="A searched network, or a kernel machine.")
    ] = "nas",
    folds: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MOST_FOLDS,
            show_default=str(DEFAULT_FOLDS),
            help="Folds of the cross-validation, where there is no split; 0 skips the score.",
        ),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run with this many seeds, and sum them up.")
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="After scoring a split, train again on all labels.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    splitting: SplitOptions,
    training: TrainOptions,
    sampling: SampleOptions,
    searching: SearchOptions,
    kernel: KernelOptions,
    read: ReadOptions,
    sensor: SensorOptions,
    meaning: LabelOptions,
    sharing: WorkerOptions,
) -> None:
    """Search, train, export, map and score."""
    job = Job(
        sources=Sources(
            scene=scene, labels=labels, split=split, read=read, meaning=meaning, sensor=sensor
        ),
        model=model,
        folds=folds,
        refit=refit,
        splitting=splitting,
        sampling=sampling,
        training=training,
        searching=searching,
        kernel=kernel,
    )
    from elnas.pipeline.repeats import run_repeats
    from elnas.pipeline.run import run as run_once

    if repeats:
        metrics = run_repeats(job, output, repeats, sharing, overwrite)
    else:
        metrics = run_once(job, output, overwrite, sharing)
    if as_json:
        print_json(metrics)
    else:
        print(repeats_text(metrics) if repeats else run_text(metrics))
    log.info(f"Wrote {output}." if repeats else f"Wrote {output}; open {output / 'report.html'}.")
