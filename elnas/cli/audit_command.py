"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, print_json
from elnas.cli.printing import print_fields, print_table
from elnas.pipeline import scoring
from elnas.scene.options import LabelOptions, ReadOptions


def audit(
    split: Annotated[Path, typer.Argument(help="Roles: 1 train, 2 validation, 3 test.")],
    *,
    labels: Annotated[Path, typer.Option(help="A raster of class ids, or GeoJSON.")],
    scene: Annotated[Path | None, typer.Option(help="The scene, for the spectral probe.")] = None,
    radius: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Default: the split's own, else 4.")
    ] = None,
    as_json: AsJson = False,
    meaning: LabelOptions,
    read: ReadOptions,
) -> None:
    """Say how far a split keeps test pixels from training, and what that allows."""
    found, probe = scoring.audit(split, scoring.LabelSource(labels, meaning, scene, read), radius)
    if as_json:
        print_json({**dict(found), "probe": probe})
        return
    rows = [(row.radius, row.pixels, row.classes) for row in found.kept]
    print_table(("Radius", "Test pixels kept", "Classes kept"), rows)
    print_fields(found.model_dump(exclude={"kept"}))
    if probe:
        print_fields({"nearest_neighbour_macro_f1": dict(probe)})
    if found.disjoint:
        verdict = "the split is leak-free"
    else:
        verdict = f"{found.overlap_share:.1%} of the test windows overlap a training window"
    print(f"\nAt radius {found.radius}, {verdict}.")
