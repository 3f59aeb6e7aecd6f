"""Results as plain text. Users' names are never read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

HEADLINES = {"macro_f1": "Macro-F1", "oa": "OA", "aa": "AA", "kappa": "Kappa"}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is text, and the others are aligned as numbers."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print("  ".join([first.ljust(widths[0]), *cells]).rstrip())
    print()


def print_fields(fields: Mapping[str, Any], indent: str = "") -> None:
    for name, value in fields.items():
        if value is None or value in ("", [], {}):
            continue
        label = f"{indent}{name.replace('_', ' ')}:"
        if isinstance(value, dict):
            print(label)
            print_fields(value, indent + "  ")
        elif isinstance(value, list) and isinstance(value[0], dict):
            print(label)
            for row in value:
                print(
                    f"{indent}  " + ", ".join(f"{k} {v}" for k, v in row.items() if v is not None)
                )
        else:
            print(label, f"{value:.6g}" if isinstance(value, float) else value)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.2f}"


def print_score(score: Mapping[str, Any]) -> None:
    rows = [
        (f"{row['id']} {row['name']}", row["pixels"])
        + (
            tuple(percent(row[key]) for key in ("f1", "recall", "precision"))
            if row["pixels"]
            else ("unscored", "", "")
        )
        for row in score["per_class"]
    ]
    print_table(("Class", "Test pixels", "F1", "Recall", "Precision"), rows)
    for key, title in HEADLINES.items():
        bounds = score["intervals"].get(key)
        interval = f"  (95%: {percent(bounds[0])} to {percent(bounds[1])})" if bounds else ""
        print(f"{title:<9}{percent(score[key]):>7}{interval}")
    if score["ece"] is not None:
        print(f"{'ECE':<9}{percent(score['ece']):>7}")
    if score["coverage"] < 1:
        print(f"The map gives a class to {percent(score['coverage'])}%; the rest counts as errors.")
    if background := score["background"]:
        print(
            f"Foreground: Macro-F1 {percent(background['foreground_macro_f1'])}, OA "
            f"{percent(background['foreground_oa'])}. False positives on the background: "
            f"{percent(background['false_positive_rate'])}%."
        )
    print(f"\n{score['leakage']['verdict'].capitalize()}: {score['leakage']['explanation']}")
    if clean := score["leak_free"]:
        print(
            f"On the {clean['pixels']:,} test pixels free of overlap: Macro-F1 "
            f"{percent(clean['macro_f1'])}, OA {percent(clean['oa'])}."
        )


def print_repeats(metrics: Mapping[str, Any]) -> None:
    def cell(spread: Mapping[str, Any] | None) -> str:
        return f"{percent(spread['mean'])} ± {percent(spread['std'])}" if spread else "unscored"

    rows = [
        (f"{r['id']} {r['name']}", cell(r["f1"]), cell(r["recall"])) for r in metrics["per_class"]
    ]
    print_table(("Class", "F1", "Recall"), rows)
    print_table(
        (f"{metrics['repeats']} repeats", "Mean ± deviation"),
        [(t, cell(metrics[k])) for k, t in HEADLINES.items()],
    )
    worst = max(metrics["leakage"], key=lambda item: item["verdict"] != "leak-free")
    print(f"{worst['verdict'].capitalize()}: {worst['explanation']}")
