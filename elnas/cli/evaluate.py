"""`split`, `audit`, `evaluate` and `compare`."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, GivenSplit, Overwrite, output_option, print_json
from elnas.cli.tables import HEADLINES, percent, print_fields, print_score, print_table
from elnas.errors import ElnasError
from elnas.evaluate.maps import MapReading
from elnas.evaluate.splits import SplitOptions, count_roles
from elnas.pipeline import scoring
from elnas.scene.options import LabelOptions, ReadOptions

LabelsArgument = Annotated[Path, typer.Argument(help="A raster of class ids, or GeoJSON.")]
LabelsOption = Annotated[Path, typer.Option(help="A raster of class ids, or GeoJSON.")]
Paths = list[Path] | None


def split(
    labels: LabelsArgument,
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
        names = ("train", "validation", "test")
        per_class = [
            {"id": key, **dict(zip(names, row, strict=True))} for key, row in counts.items()
        ]
        return print_json({"hash": made.hash, **made.settings, "per_class": per_class})
    rows = [(key, *row[:2], row[2] or "unscored") for key, row in counts.items()]
    totals = ("all", *map(sum, zip(*counts.values(), strict=True)))
    print_table(("Class", "Train", "Validation", "Test"), [*rows, totals])
    print(f"Held out: {made.held_out}.")


def audit(
    split: Annotated[Path, typer.Argument(help="Roles: 1 train, 2 validation, 3 test.")],
    *,
    labels: LabelsOption,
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
        return print_json({**dict(found), "probe": probe})
    print_table(
        ("Radius", "Test pixels kept", "Classes kept"), [list(dict(k).values()) for k in found.kept]
    )
    print_fields(
        {**found.model_dump(exclude={"kept"}), "nearest_neighbour_macro_f1": probe and dict(probe)}
    )
    overlap = f"{found.overlap_share:.1%} of the test windows overlap a training window"
    print(f"\nAt radius {found.radius}, {'the split is leak-free' if found.disjoint else overlap}.")


def evaluate(
    map_path: Annotated[Path, typer.Argument(metavar="MAP", help="Any tool's class map.")],
    labels: LabelsArgument,
    *,
    split: GivenSplit = None,
    confidence: Annotated[Path | None, typer.Option(help="The map's confidence raster.")] = None,
    as_json: AsJson = False,
    reading: MapReading,
    meaning: LabelOptions,
) -> None:
    """Score a map on a split's test pixels."""
    score = scoring.evaluate(
        map_path, scoring.LabelSource(labels, meaning), split, reading, confidence
    )
    (print_json if as_json else print_score)(score.model_dump())


def compare(
    maps: Annotated[list[Path], typer.Argument(help="Class maps from any tools.")],
    *,
    labels: LabelsOption,
    split: Annotated[Path, typer.Option(help="The split that all the models were trained on.")],
    output: Annotated[Path | None, output_option("Also write an HTML report.")] = None,
    scene: Annotated[Path | None, typer.Option(help="The scene, for the report's picture.")] = None,
    confidence: Annotated[
        Paths, typer.Option(help="A confidence raster, once for each map.")
    ] = None,
    all_pixels: Annotated[
        bool, typer.Option("--all-pixels", help="Also score pixels that leak.")
    ] = False,
    versus: Annotated[Paths, typer.Option(help="Each model's map under another protocol.")] = None,
    versus_split: Annotated[Path | None, typer.Option(help="That protocol's split.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: MapReading,
    meaning: LabelOptions,
    read: ReadOptions,
) -> None:
    """Compare maps on the test pixels that are leak-free for all of them."""
    truth, other = scoring.LabelSource(labels, meaning, scene, read), (versus or (), versus_split)
    result = scoring.compare(
        maps, truth, split, reading, confidence or (), all_pixels, *other, output, overwrite
    )
    if as_json:
        return print_json(result)
    print(f"Scored on {result.pixels:,} of {result.test_pixels:,} test pixels.\n")
    rows = [
        (
            name,
            *(percent(getattr(score, key)) for key in (*HEADLINES, "coverage", "ece")),
            score.leakage.verdict,
        )
        for name, score in result.scores.items()
    ]
    print_table(("Map", *HEADLINES.values(), "Coverage", "ECE", "Verdict"), rows)
    pairs = [
        (
            f"{p.first} / {p.second}",
            f"{p.odds_ratio:.2f}",
            f"{p.p_holm:.2g}",
            percent(p.error_overlap),
        )
        for p in result.pairs
    ]
    print_table(("Pair", "Odds ratio", "p (Holm)", "Error overlap"), pairs)
    print_fields(result.model_dump(mode="json", include={"shared", "versus"}))
