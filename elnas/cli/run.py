"""`run`, `search` and `train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from elnas.cli.common import (
    AsJson,
    GivenSplit,
    LabelsOfScene,
    Overwrite,
    Plot,
    SceneOrList,
    output_option,
    print_json,
)
from elnas.cli.tables import print_repeats, print_score
from elnas.evaluate.splits import SplitOptions
from elnas.files import check_outputs
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.job import Job
from elnas.pipeline.workers import WorkerOptions
from elnas.progress import log
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.schema import MAX_RADIUS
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
    repeats: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run with this many seeds, and sum them up.")
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="After scoring, train again on all labels.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    splitting: SplitOptions,
    training: TrainOptions,
    sampling: SampleOptions,
    searching: SearchOptions,
    kernel: KernelOptions,
    read: ReadOptions,
    meaning: LabelOptions,
    workers: WorkerOptions,
) -> None:
    """Split, search, train, export, map and score."""
    job = Job(
        sources=Sources(scene=scene, labels=labels, split=split, read=read, meaning=meaning),
        model=model,
        refit=refit,
        splitting=splitting,
        sampling=sampling,
        training=training,
        searching=searching,
        kernel=kernel,
    )
    from elnas.pipeline.repeats import run_repeats
    from elnas.pipeline.run import run as run_once

    metrics = (
        run_repeats(job, output, repeats, workers, overwrite)
        if repeats
        else run_once(job, output, overwrite)
    )
    if as_json:
        print_json(metrics)
    elif "unscored" in metrics:
        print(f"No score. {metrics['unscored']}")
    else:
        (print_repeats if repeats else print_score)(metrics)
    log.info(f"Wrote {output}" + ("." if repeats else f"; open {output / 'report.html'}."))


def search(
    scene: SceneOrList,
    labels: LabelsOfScene = None,
    *,
    output: Annotated[Path, output_option("The genotype, a .json file.")],
    split: GivenSplit = None,
    radius: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_RADIUS, help=SplitOptions.model_fields["radius"].description),
    ] = None,
    plot: Plot = None,
    overwrite: Overwrite = False,
    training: TrainOptions,
    sampling: SampleOptions,
    searching: SearchOptions,
    read: ReadOptions,
    meaning: LabelOptions,
) -> None:
    """Find a network for these labels, and write its genotype."""
    from elnas.pipeline import learning
    from elnas.report import charts, search_charts

    sources = Sources(scene=scene, labels=labels, split=split, read=read, meaning=meaning)
    check_outputs([output, *charts.check_plot_name(plot)], sources.files(), overwrite)
    course = learning.search(sources, output, radius, searching, training, sampling, overwrite)[1]
    if plot:
        charts.save(search_charts.history(course), plot)
    log.info(f"Wrote {output}.")


def train(
    scene: SceneOrList,
    labels: LabelsOfScene = None,
    *,
    output: Annotated[Path, output_option("The model, a .pt file.")],
    genotype: Annotated[Path | None, typer.Option(help="The network, from elnas search.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A .pt model to adapt to these labels.")
    ] = None,
    split: GivenSplit = None,
    overwrite: Overwrite = False,
    training: TrainOptions,
    sampling: SampleOptions,
    read: ReadOptions,
    meaning: LabelOptions,
) -> None:
    """Train a genotype, or adapt a model. Without a split, all labels train."""
    from elnas.pipeline import learning

    sources = Sources(scene=scene, labels=labels, split=split, read=read, meaning=meaning)
    card = learning.train(sources, output, genotype, start, training, sampling, overwrite)
    log.info(f"Wrote {output}: {card.parameters:,} parameters, radius {card.radius}.")
