"""The commands that fit a model: `run`, `search` and `train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, Plot, output_option, print_json, print_result
from elnas.errors import Option, refuse_unused
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.job import MAX_FOLDS, Job
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.workers import WorkerOptions
from elnas.progress import log
from elnas.report.text import (
    adaptation_text,
    run_text,
)
from elnas.scene.schema import MAX_RADIUS
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

RADIUS_HELP = SplitOptions.model_fields["radius"].description
FOLDS_HELP = f"With --from. {Job.model_fields['folds'].description}"


def run(
    *,
    output: Annotated[Path, output_option("The folder for the model, map, score and report.")],
    repeats: Annotated[
        int | None, typer.Option(help="Run with this many seeds, and average the scores.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    job: Job,
    pool: WorkerOptions,
) -> None:
    """Search, train, export, map and score."""
    from elnas.pipeline.repeats import run_job

    metrics = run_job(job, output, repeats, pool, overwrite)
    log.info(f"Wrote {output}.")
    print_result(metrics, as_json, partial(run_text, folder=output))


def search(
    *,
    output: Annotated[Path, output_option("The genotype, a .json file.")],
    radius: Annotated[int | None, typer.Option(min=0, max=MAX_RADIUS, help=RADIUS_HELP)] = None,
    plot: Plot = None,
    overwrite: Overwrite = False,
    sources: Sources,
    training: TrainOptions,
    sampling: SampleOptions,
    searching: SearchOptions,
) -> None:
    """Find a network for these labels, and write its genotype."""
    from elnas.pipeline import learning
    from elnas.report import charts, search_charts

    with claim_outputs([output, *charts.check_plot_name(plot)], sources.files(), overwrite):
        _, history = learning.search(
            sources, output, radius, searching, training, sampling, overwrite
        )
        if plot:
            charts.save(search_charts.history(history), plot)
    log.info(f"Wrote {output}.")


def train(
    *,
    output: Annotated[Path, output_option("The model, a .pt file.")],
    genotype: Annotated[Path | None, typer.Option(help="The network, from elnas search.")] = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A .pt model to adapt to these labels.")
    ] = None,
    folds: Annotated[int | None, typer.Option(min=0, max=MAX_FOLDS, help=FOLDS_HELP)] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    sources: Sources,
    training: TrainOptions,
    sampling: SampleOptions,
) -> None:
    """Train a genotype, or adapt a model. Without a split, all labels train."""
    if folds is not None and not start:
        refuse_unused(["folds"], "without ", Option("from"), instead=["use elnas run for a score"])
    from elnas.pipeline import learning
    from elnas.pipeline.fitting import adapting

    if start and not genotype:
        adaptation = adapting.adapt(sources, output, start, training, sampling, overwrite, folds)
        card = adaptation.card
        print_result(adaptation.model_dump(), as_json, adaptation_text)
    else:
        card = learning.train(sources, output, genotype, start, training, sampling, overwrite)
        if as_json:
            print_json({"card": card})
    log.info(f"Wrote {output}: {card.parameters:,} parameters, radius {card.radius}.")
