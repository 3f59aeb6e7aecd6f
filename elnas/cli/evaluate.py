"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, GivenSplit, print_json
from elnas.cli.tables import print_score
from elnas.evaluate.maps import MapReading
from elnas.pipeline import scoring
from elnas.scene.options import LabelOptions


def evaluate(
    map_path: Annotated[Path, typer.Argument(metavar="MAP", help="Any tool's class map.")],
    labels: Annotated[Path, typer.Argument(help="A raster of class ids, or GeoJSON.")],
    *,
    split: GivenSplit = None,
    confidence: Annotated[Path | None, typer.Option(help="The map's confidence raster.")] = None,
    as_json: AsJson = False,
    reading: MapReading,
    meaning: LabelOptions,
) -> None:
    """Score a map on a split's test pixels."""
    truth = scoring.LabelSource(labels, meaning)
    score = scoring.evaluate(map_path, truth, split, reading, confidence)
    if as_json:
        print_json(score.model_dump())
    else:
        print_score(score.model_dump())
