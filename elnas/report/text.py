"""Results as plain text. Users' names are never read as markup or as terminal codes."""

import io
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

HEADLINES = {"macro_f1": "Macro-F1", "oa": "OA", "aa": "AA", "kappa": "Kappa"}
UNLIMITED_WIDTH = 1_000_000  # so that no figure is cut, however narrow the terminal is
WEAKEST_CLASSES = 3  # named at the end of a run

Metrics = Mapping[str, Any]


def percent(value: float | None) -> str:
    """Return a fraction in percent without the sign, or a dash for None."""
    return "-" if value is None else f"{100 * value:.2f}"


def rounded(value: float) -> str:
    """Return a figure to four significant digits, or to a whole number where that has more."""
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def value_text(value: object) -> str:
    """Return a value, or the values in a list or mapping, on one line with rounded figures."""
    if isinstance(value, float):
        return rounded(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, dict):
        given = {name: part for name, part in value.items() if part is not None}
        return ", ".join(f"{field_name(name)} {value_text(part)}" for name, part in given.items())
    return one_line(value)


def class_title(row: Metrics) -> str:
    """Return a class as tables show it: its id and its name."""
    return f"{row['id']} {row['name']}"


def field_name(name: object) -> str:
    """Return a key of the JSON output as words."""
    return one_line(name).replace("_", " ")


def one_line(value: object) -> str:
    """Return the value as one line of text without control characters."""
    text = " ".join(str(value).split())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def table_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table whose first column is aligned as text, and the others as numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(one_line(title)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(value_text(cell)) for cell in row))
    page = io.StringIO()
    Console(file=page, width=UNLIMITED_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def fields_text(fields: Mapping[str, Any], indent: str = "") -> str:
    """Return a line for each field that is not empty, with rounded figures and nested fields."""
    lines = []
    for name, value in fields.items():
        if value is None or value in ("", [], (), {}):
            continue
        label = f"{indent}{field_name(name)}:"
        if isinstance(value, dict):
            lines += [label, fields_text(value, indent + "  ")]
        elif isinstance(value, list | tuple) and isinstance(value[0], dict):
            lines += [label, *(f"{indent}  {value_text(row)}" for row in value)]
        else:
            lines.append(f"{label} {value_text(value)}")
    return "\n".join(filter(None, lines))


def score_text(score: Metrics) -> str:
    """Return a score by class and in all, with its verdict on leakage."""
    return paragraphs(_class_table(score), _headlines(score), _verdict(score))


def maps_text(maps: Iterable[Metrics]) -> str:
    """Return a line for each map of a batch, with its own scores."""
    rows = [
        (str(row["map"]), row["pixels"], *(percent(row[key]) for key in HEADLINES)) for row in maps
    ]
    return table_text(("Map", "Test pixels", *HEADLINES.values()), rows)


def cover_text(classes: Sequence[Metrics]) -> str:
    """Return each class's pixels and share, and its area if that is known."""
    total = max(sum(row["pixels"] for row in classes), 1)
    header = ["Class", "Pixels", "Share, %"]
    rows = [
        [class_title(row), f"{row['pixels']:,}", percent(row["pixels"] / total)] for row in classes
    ]
    if classes[0]["area_m2"] is not None:
        header.append("Area, m²")
        for cells, row in zip(rows, classes, strict=True):
            area = row["area_m2"]
            cells.append(f"{area:,.0f}" if area >= 1000 else rounded(area))
    return table_text(header, rows)


def run_text(metrics: Metrics, folder: Path) -> str:
    """Return the few lines that end a run. The report and `metrics.json` have the rest."""
    if "repeats" in metrics:
        return paragraphs(_repeats_text(metrics), f"The results are in {folder}.")
    lines = [f"No score. {metrics['unscored']}"] if "unscored" in metrics else _run_score(metrics)
    lines.append(
        f"Next: open {folder / 'report.html'}, or map another scene with: "
        f"elnas infer SCENE --engine {shlex.quote(str(folder / 'model.onnx'))}"
    )
    return "\n".join(filter(None, lines))


def _run_score(metrics: Metrics) -> list[str]:
    """Return a line each for the score, how far to trust it, and the weakest classes."""
    folds = metrics["cross_validation"]
    source = f"{len(folds['folds'])}-fold cross-validation" if folds else "the test pixels"
    score = f"Macro-F1 {percent(metrics['macro_f1'])}{_interval(metrics, 'macro_f1')}"
    score += f" and accuracy {percent(metrics['oa'])}, from {source}."
    if baseline := metrics["baseline"]:
        score += f" A plain SVM gets Macro-F1 {percent(baseline['macro_f1'])}."
    tested = sorted(
        (row for row in metrics["per_class"] if row["pixels"]), key=lambda row: row["f1"]
    )
    weakest = [f"{row['name']} ({percent(row['f1'])})" for row in tested[:WEAKEST_CLASSES]]
    classes = f"Weakest classes by F1: {', '.join(weakest)}."
    if untested := [row["name"] for row in metrics["per_class"] if not row["pixels"]]:
        classes += f" Not tested: {', '.join(untested)}."
    return [score, _chance_note(metrics), _verdict(metrics), one_line(classes)]


def _repeats_text(metrics: Metrics) -> str:
    """Return the mean and deviation of each score, and the worst verdict of the repeats."""
    from elnas.evaluate.leakage.verdict import Leakage, worst

    by_class = [
        (class_title(row), _spread(row["f1"]), _spread(row["recall"]))
        for row in metrics["per_class"]
    ]
    in_all = [
        (title, _spread(metrics[key]), _spread(metrics["baseline"][key]))
        for key, title in HEADLINES.items()
    ]
    leakage = worst([Leakage.model_validate(item) for item in metrics["leakage"]])
    return paragraphs(
        table_text(("Class", "F1", "Recall"), by_class),
        table_text((f"{metrics['repeats']} repeats", "Mean ± deviation", "Plain SVM"), in_all),
        _chance_note(metrics),
        _leakage_note(leakage.model_dump()),
        coverage_note(metrics),
    )


def adaptation_text(adaptation: Metrics) -> str:
    """Return the scores on the new labels before and after `train --from`, and the old data's."""
    rows = []
    for key, pixels in (("held_out", "held out"), ("trained_on", "trained on")):
        for moment in ("before", "after") if adaptation[key] else ():
            score = adaptation[key][moment]
            figures = (percent(score["macro_f1"]), percent(score["oa"]))
            rows.append((f"{moment.capitalize()}, {pixels}", f"{score['pixels']:,}", *figures))
    notes = [
        adaptation["explanation"],
        "The adapted model has seen the pixels that it trained on, so that score overstates it.",
    ]
    if adaptation["held_out"]:
        notes.append(_leakage_note(adaptation["held_out"]["after"]["leakage"]))
    old = adaptation["old_data"]
    shares = [
        (class_title(row), percent(row["before"]), percent(row["after"])) for row in old["shares"]
    ]
    return paragraphs(
        table_text(("On the new labels", "Pixels", "Macro-F1", "OA"), rows),
        "\n".join(notes),
        table_text(("On the old data", "Share before", "Share after"), shares),
        f"Of {old['pixels']:,} pixels from the old data, {old['changed']:.0%} get another class. "
        "If that is too many, keep the earlier model for it, or train on both with elnas run.",
    )


def folds_note(metrics: Metrics) -> str:
    """Return what a cross-validated score was measured on, or nothing for a split."""
    if not metrics["cross_validation"]:
        return ""
    folds = metrics["cross_validation"]["folds"]
    return (
        f"The score is from cross-validation: each of {len(folds)} folds was mapped by a model "
        "that was fitted without it. The delivered model trained on all labels."
    )


def coverage_note(metrics: Metrics) -> str:
    """Return how much of the map lies at class edges or is novel."""
    shares = metrics["map"]
    note = (
        f"Of the map, {shares['edge_share']:.1%} lies at class edges and "
        f"{shares['novel_share']:.1%} is novel: unlike any labelled pixel."
    )
    if shares["scored_edge_share"] is None:
        return note
    note += f" Of the scored pixels, {shares['scored_edge_share']:.1%} lie at edges."
    if shares["scored_edge_share"] < shares["edge_share"] / 2:
        return f"{note} The score does not cover edges or novel pixels, where errors are likelier."
    return f"{note} The score does not cover novel pixels."


def objects_note(score: Metrics) -> str:
    """Return the score by object in a sentence, or nothing without a background class."""
    if not (pieces := score.get("by_object")):
        return ""
    return (
        f"By object: of {pieces['pieces']:,} pieces, {pieces['found']:,} are found, "
        f"{pieces['confused']:,} confused and {pieces['missed']:,} missed; "
        f"{pieces['false']:,} objects are false."
    )


def _class_table(score: Metrics) -> str:
    rows = []
    for row in score["per_class"]:
        figures = [percent(row[key]) for key in ("f1", "recall", "precision")]
        if not row["pixels"]:
            figures = ["unscored", "", ""]
        rows.append((class_title(row), row["pixels"], row["objects"], *figures))
    return table_text(("Class", "Test pixels", "Objects", "F1", "Recall", "Precision"), rows)


def _headlines(score: Metrics) -> str:
    lines = []
    for key, title in HEADLINES.items():
        lines.append(f"{title:<9}{percent(score[key]):>7}{_interval(score, key)}")
    if score["ece"] is not None:
        lines.append(f"{'ECE':<9}{percent(score['ece']):>7}")
    if score["intervals"]:
        lines.append(f"The intervals count {score['objects']:,} independent objects, not pixels.")
    if score["coverage"] < 1:
        share = percent(score["coverage"])
        lines.append(f"The map gives a class to {share}%; the rest counts as errors.")
    if background := score["background"]:
        lines.append(
            f"Foreground: Macro-F1 {percent(background['foreground_macro_f1'])}, OA "
            f"{percent(background['foreground_oa'])}. False positives on the background: "
            f"{percent(background['false_positive_rate'])}%."
        )
    if by_object := objects_note(score):
        lines.append(by_object)
    return paragraphs("\n".join(lines), _chance_note(score))


def _interval(score: Metrics, key: str) -> str:
    bounds = score["intervals"].get(key)
    return f" (95%: {percent(bounds[0])} to {percent(bounds[1])})" if bounds else ""


def _chance_note(score: Metrics) -> str:
    from elnas.evaluate.scores.score import NEAR_CHANCE_ADVICE

    return NEAR_CHANCE_ADVICE if score["near_chance"] else ""


def _verdict(score: Metrics) -> str:
    verdict = _leakage_note(score["leakage"])
    if not (clean := score["leak_free"]):
        return verdict
    return (
        f"{verdict}\nOn the {clean['pixels']:,} test pixels free of overlap: Macro-F1 "
        f"{percent(clean['macro_f1'])}{_interval(clean, 'macro_f1')}, OA {percent(clean['oa'])}."
    )


def _leakage_note(leakage: Metrics) -> str:
    return f"{leakage['verdict'].capitalize()}: {one_line(leakage['explanation'])}"


def _spread(spread: Metrics | None) -> str:
    return f"{percent(spread['mean'])} ± {percent(spread['std'])}" if spread else "unscored"


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty, with blank lines between them."""
    return "\n\n".join(filter(None, parts))
