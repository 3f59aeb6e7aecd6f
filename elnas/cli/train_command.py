"""`elnas train`."""

from pathlib import Path
from typing import Annotated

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
from elnas.errors import Option, refuse_unused
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.job import DEFAULT_FOLDS, MOST_FOLDS
from elnas.progress import log
from elnas.report.text import adaptation_text
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions
from elnas.training.options import TrainOptions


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
    folds: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MOST_FOLDS,
            show_default=str(DEFAULT_FOLDS),
            help="With --from: folds for the score on held-out pixels; 0 skips that score.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    training: TrainOptions,
    sampling: SampleOptions,
    read: ReadOptions,
    sensor: SensorOptions,
    meaning: LabelOptions,
) -> None:
    """Train a genotype, or adapt a model. Without a split, all labels train."""
    if folds is not None and not start:
        refuse_unused(["folds"], "without ", Option("from"), instead=["use elnas run for a score"])
    from elnas.pipeline import learning
    from elnas.pipeline.fitting import adapting

    sources = Sources(
        scene=scene, labels=labels, split=split, read=read, meaning=meaning, sensor=sensor
    )
    if start and not genotype:
        adaptation = adapting.adapt(sources, output, start, training, sampling, overwrite, folds)
        card = adaptation.card
        if as_json:
            print_json(adaptation)
        else:
            print(adaptation_text(adaptation.model_dump()))
    else:
        card = learning.train(sources, output, genotype, start, training, sampling, overwrite)
        if as_json:
            print_json({"card": card})
    log.info(f"Wrote {output}: {card.parameters:,} parameters, radius {card.radius}.")
