"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, GivenSplit, print_json
from elnas.cli.printing import print_score
from elnas.errors import refuse_unused
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline import scoring
from elnas.pipeline.areas import estimate_areas
from elnas.report.area_text import areas_text
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.options import LabelOptions


def evaluate(
    map_path: Annotated[Path, typer.Argument(metavar="MAP", help="Any tool's class map.")],
    labels: Annotated[Path, typer.Argument(help="A raster of class ids, polygons or points.")],
    *,
    split: GivenSplit = None,
    confidence: Annotated[Path | None, typer.Option(help="The map's confidence raster.")] = None,
    areas: Annotated[
        bool,
        typer.Option(
            "--areas", help="LABELS are a random sample: estimate each class's area and accuracy."
        ),
    ] = False,
    as_json: AsJson = False,
    reading: MapReading,
    meaning: LabelOptions,
    joining: JoinOptions,
) -> None:
    """Score a map on a split's test pixels, or estimate its areas from a random sample."""
    if areas:
        given = {"split": split, "confidence": confidence}
        names = [name for name, value in given.items() if value]
        refuse_unused([*names, *sorted(joining.model_fields_set)], "with --areas")
        estimate = estimate_areas(map_path, labels, meaning, reading).model_dump()
        if as_json:
            print_json(estimate)
        else:
            print(areas_text(estimate))
        return
    truth = scoring.LabelSource(labels, meaning)
    score = scoring.evaluate(map_path, truth, split, reading, confidence, joining)
    if as_json:
        print_json(score.model_dump())
    else:
        print_score(score.model_dump())
