"""The `compare` command."""

from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, output_option, print_json
from elnas.cli.printing import print_fields, print_table
from elnas.evaluate.scores.comparison import Comparison, ProtocolShift, SharedErrors
from elnas.evaluate.scores.maps import MapReading
from elnas.pipeline import scoring
from elnas.report.text import HEADLINES, percent
from elnas.scene.options import LabelOptions, ReadOptions


def compare(
    maps: Annotated[list[Path], typer.Argument(help="Class maps from any tools.")],
    *,
    labels: Annotated[Path, typer.Option(help="A raster of class ids, or GeoJSON.")],
    split: Annotated[Path, typer.Option(help="The split that all the models were trained on.")],
    output: Annotated[Path | None, output_option("Also write an HTML report.")] = None,
    scene: Annotated[Path | None, typer.Option(help="The scene, for the report's picture.")] = None,
    confidence: Annotated[
        list[Path] | None, typer.Option(help="A confidence raster, once for each map.")
    ] = None,
    all_pixels: Annotated[
        bool, typer.Option("--all-pixels", help="Also score pixels that leak.")
    ] = False,
    versus: Annotated[
        list[Path] | None, typer.Option(help="Each model's map under another protocol.")
    ] = None,
    versus_split: Annotated[Path | None, typer.Option(help="That protocol's split.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: MapReading,
    meaning: LabelOptions,
    read: ReadOptions,
) -> None:
    """Compare maps on the test pixels that are leak-free for all of them."""
    result = scoring.compare(
        maps,
        scoring.LabelSource(labels, meaning, scene, read),
        split,
        reading,
        confidences=confidence or (),
        all_pixels=all_pixels,
        versus=versus or (),
        versus_split=versus_split,
        report=output,
        overwrite=overwrite,
    )
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)


def _print_comparison(result: Comparison) -> None:
    print(f"Scored on {result.pixels:,} of {result.test_pixels:,} test pixels.\n")
    maps = []
    for name, score in result.scores.items():
        figures = [percent(getattr(score, key)) for key in (*HEADLINES, "coverage", "ece")]
        maps.append((name, *figures, score.leakage.verdict))
    print_table(("Map", *HEADLINES.values(), "Coverage", "ECE", "Verdict"), maps)
    pairs = [
        (
            f"{pair.first} / {pair.second}",
            f"{pair.odds_ratio:.2f}",
            f"{pair.p_holm:.2g}",
            percent(pair.error_overlap),
        )
        for pair in result.pairs
    ]
    print_table(("Pair", "Odds ratio", "p (Holm)", "Error overlap"), pairs)
    _print_shared_errors(result.shared)
    if result.versus:
        _print_shift(result.versus)
    for name, score in result.scores.items():
        if score.leakage.verdict == "unverified":
            print_fields({f"{name} is unverified": score.leakage.explanation})


def _print_shared_errors(shared: SharedErrors) -> None:
    counts = [(maps, f"{pixels:,}") for maps, pixels in enumerate(shared.missed_by)]
    print_table(("Maps that are wrong", "Pixels"), counts)
    if shared.confusions:
        confusions = [
            (
                f"{item.truth} as {'no class' if item.predicted < 0 else item.predicted}",
                percent(item.share),
            )
            for item in shared.confusions
        ]
        print_table(("Where all are wrong, class", "Share, %"), confusions)
    if shared.mean_overlap is not None:
        print(f"The mean error overlap is {percent(shared.mean_overlap)}%.")


def _print_shift(shift: ProtocolShift) -> None:
    rows = [
        (row.name, percent(row.macro_f1), row.rank, percent(row.other_macro_f1), row.other_rank)
        for row in shift.maps
    ]
    print()
    print_table(("Map", "Macro-F1 here", "Rank", "Under the other protocol", "Rank"), rows)
    print(
        f"Macro-F1 is {percent(shift.mean_drop)} points higher there on average, "
        f"and ranks move by up to {shift.largest_shift:g}."
    )
    if shift.spearman is not None:
        print(f"Spearman's rank correlation is {shift.spearman:.2f}.")
