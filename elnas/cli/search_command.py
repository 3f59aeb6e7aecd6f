"""`elnas search`."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import GivenSplit, LabelsOfScene, Overwrite, Plot, SceneOrList, output_option
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.pipeline.output.claims import claim_outputs
from elnas.progress import log
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions
from elnas.scene.schema import MAX_RADIUS
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions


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
    sensor: SensorOptions,
    meaning: LabelOptions,
) -> None:
    """Find a network for these labels, and write its genotype."""
    from elnas.pipeline import learning
    from elnas.report import charts, search_charts

    sources = Sources(
        scene=scene, labels=labels, split=split, read=read, meaning=meaning, sensor=sensor
    )
    with claim_outputs([output, *charts.check_plot_name(plot)], sources.files(), overwrite):
        _, history = learning.search(
            sources, output, radius, searching, training, sampling, overwrite
        )
        if plot:
            charts.save(search_charts.history(history), plot)
    log.info(f"Wrote {output}.")
