"""The `split` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, output_option, print_json
from elnas.cli.printing import print_table
from elnas.errors import ElnasError
from elnas.evaluate.splits import ROLE_NAMES, SplitOptions, count_roles
from elnas.pipeline import scoring
from elnas.scene.options import LabelOptions, ReadOptions


def split(
    labels: Annotated[Path, typer.Argument(help="A raster of class ids, or GeoJSON.")],
    *,
    output: Annotated[Path, output_option("The split, a .tif file.")],
    scene: Annotated[
        Path | None, typer.Option(help="The scene, whose grid the split takes.")
    ] = None,
    twin_of: Annotated[
        Path | None, typer.Option(help="Draw at random, with this split's sizes.")
    ] = None,
    test_mask: Annotated[
        Path | None, typer.Option(help="Fixed test labels; LABELS are then the training labels.")
    ] = None,
    val_mask: Annotated[Path | None, typer.Option(help="Fixed validation labels.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    options: SplitOptions,
    meaning: LabelOptions,
    read: ReadOptions,
) -> None:
    """Give each labelled pixel a role: training, validation or test."""
    truth = scoring.LabelSource(labels, meaning, scene, read)
    if (val_mask and not test_mask) or (test_mask and twin_of):
        raise ElnasError("--val-mask needs --test-mask, and neither goes with --twin-of.")
    if test_mask:
        made, known = scoring.split_from_masks(truth, test_mask, val_mask, output, overwrite)
    else:
        made, known = scoring.split_labels(truth, output, options, twin_of, overwrite)
    counts = count_roles(known.ids, made.roles)
    if as_json:
        per_class = [
            {"id": key, **dict(zip(ROLE_NAMES, sizes, strict=True))}
            for key, sizes in counts.items()
        ]
        print_json({"hash": made.hash, **made.settings, "per_class": per_class})
        return
    rows = [(key, train, val, test or "unscored") for key, (train, val, test) in counts.items()]
    totals = [sum(column) for column in zip(*counts.values(), strict=True)]
    print_table(("Class", "Train", "Validation", "Test"), [*rows, ("all", *totals)])
    print(f"Held out: {made.held_out}.")
