"""The commands that split labels and score maps: `split`, `audit`, `evaluate` and `compare`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from elnas.cli.common import AsJson, Overwrite, output_option, print_json, print_result
from elnas.errors import ElnasError, Option, refuse_unused
from elnas.evaluate.scores.comparison import Comparison, ProtocolShift, SharedErrors
from elnas.evaluate.scores.maps import MapReading
from elnas.evaluate.splits import ROLE_NAMES, SplitOptions, count_roles
from elnas.pipeline import scoring
from elnas.pipeline.areas import estimate_areas
from elnas.pipeline.batch.evaluation import evaluate_maps
from elnas.report.area_text import areas_text
from elnas.report.text import (
    HEADLINES,
    fields_text,
    maps_text,
    paragraphs,
    percent,
    score_text,
    table_text,
)
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.tables import is_scene_list

LABELS_HELP = "A raster of class ids, polygons or points."
ROLES_HELP = "Roles on the labels' grid: 1 train, 2 validation, 3 test."


def split(
    labels: Annotated[Path, typer.Argument(help=LABELS_HELP)],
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
    if val_mask and not test_mask:
        raise ElnasError(Option("val_mask"), " needs ", Option("test_mask"), ".")
    if test_mask:
        refuse_unused(["twin_of"] if twin_of else [], "with ", Option("test_mask"))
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
    table = table_text(("Class", "Train", "Validation", "Test"), [*rows, ("all", *totals)])
    print(paragraphs(table, f"Held out: {made.held_out}."))


def audit(
    split: Annotated[Path, typer.Argument(help=ROLES_HELP)],
    *,
    labels: Annotated[Path, typer.Option(help=LABELS_HELP)],
    scene: Annotated[Path | None, typer.Option(help="The scene, for the spectral probe.")] = None,
    radius: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Default: the split's own, else 4.")
    ] = None,
    as_json: AsJson = False,
    meaning: LabelOptions,
    read: ReadOptions,
) -> None:
    """Check how far a split's test pixels are from its training pixels."""
    found, probe = scoring.audit(split, scoring.LabelSource(labels, meaning, scene, read), radius)
    if as_json:
        print_json({**dict(found), "probe": probe})
        return
    rows = [(row.radius, row.pixels, row.classes) for row in found.kept]
    table = table_text(("Radius", "Test pixels kept", "Classes kept"), rows)
    fields = found.model_dump(exclude={"kept"})
    fields["nearest_neighbour_macro_f1"] = probe and dict(probe)
    if found.disjoint:
        verdict = "the split is leak-free"
    else:
        verdict = f"{found.overlap_share:.1%} of the test windows overlap a training window"
    print(paragraphs(table, fields_text(fields), f"At radius {found.radius}, {verdict}."))


def evaluate(
    maps: Annotated[list[Path], typer.Argument(help="Any tool's class maps, or a folder of them.")],
    labels: Annotated[
        Path, typer.Argument(help=f"{LABELS_HELP} For several maps, also a folder or a CSV list.")
    ],
    *,
    split: Annotated[Path | None, typer.Option(help=ROLES_HELP)] = None,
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
    """Score maps on a split's test pixels, or estimate a map's areas from a random sample."""
    given = {"split": split, "confidence": confidence}
    names = [name for name, value in given.items() if value]
    map_path = maps[0]
    if len(maps) > 1 or map_path.is_dir() or labels.is_dir() or is_scene_list(labels):
        instead = ["score one map or the mosaic. A list of scenes may have a column of splits"]
        refuse_unused(names + ["areas"] * areas, "on several maps", instead=instead)
        batch = evaluate_maps(maps, labels, meaning, reading, joining).model_dump()
        print_result(batch, as_json, lambda s: paragraphs(maps_text(s["maps"]), score_text(s)))
        return
    if areas:
        refuse_unused([*names, *joining.model_fields_set], "with ", Option("areas"))
        estimate = estimate_areas(map_path, labels, meaning, reading).model_dump()
        print_result(estimate, as_json, areas_text)
        return
    truth = scoring.LabelSource(labels, meaning)
    score = scoring.evaluate(map_path, truth, split, reading, confidence, joining)
    print_result(score.model_dump(), as_json, score_text)


def compare(
    maps: Annotated[list[Path], typer.Argument(help="Class maps from any tools.")],
    *,
    labels: Annotated[Path, typer.Option(help=LABELS_HELP)],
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
    print_result(result, as_json, _comparison_text)


def _comparison_text(result: Comparison) -> str:
    maps = []
    for name, score in result.scores.items():
        figures = [percent(getattr(score, key)) for key in (*HEADLINES, "coverage", "ece")]
        maps.append((name, *figures, score.leakage.verdict))
    pairs = [
        (
            f"{pair.first} / {pair.second}",
            f"{pair.odds_ratio:.2f}",
            f"{pair.p_holm:.2g}",
            percent(pair.error_overlap),
        )
        for pair in result.pairs
    ]
    unverified = {
        f"{name} is unverified": score.leakage.explanation
        for name, score in result.scores.items()
        if score.leakage.verdict == "unverified"
    }
    return paragraphs(
        f"Scored on {result.pixels:,} of {result.test_pixels:,} test pixels.",
        table_text(("Map", *HEADLINES.values(), "Coverage", "ECE", "Verdict"), maps),
        table_text(("Pair", "Odds ratio", "p (Holm)", "Error overlap"), pairs),
        *_shared_errors_text(result.shared),
        *(_shift_text(result.versus) if result.versus else ()),
        fields_text(unverified),
    )


def _shared_errors_text(shared: SharedErrors) -> Iterator[str]:
    counts = [(maps, f"{pixels:,}") for maps, pixels in enumerate(shared.missed_by)]
    yield table_text(("Maps that are wrong", "Pixels"), counts)
    rows = []
    for item in shared.confusions:
        predicted = "no class" if item.predicted < 0 else item.predicted
        rows.append((f"{item.truth} as {predicted}", percent(item.share)))
    if rows:
        yield table_text(("Where all are wrong, class", "Share, %"), rows)
    if shared.mean_overlap is not None:
        yield f"The mean error overlap is {percent(shared.mean_overlap)}%."


def _shift_text(shift: ProtocolShift) -> Iterator[str]:
    rows = [
        (row.name, percent(row.macro_f1), row.rank, percent(row.other_macro_f1), row.other_rank)
        for row in shift.maps
    ]
    yield table_text(("Map", "Macro-F1 here", "Rank", "Under the other protocol", "Rank"), rows)
    yield (
        f"Macro-F1 is {percent(shift.mean_drop)} points higher there on average, "
        f"and ranks move by up to {shift.largest_shift:g}."
    )
    if shift.spearman is not None:
        yield f"Spearman's rank correlation is {shift.spearman:.2f}."
