"""Estimated areas as plain text."""

import math
from collections.abc import Callable

from elnas.report.text import Metrics, class_title, percent, table_text

HECTARE = 10_000  # m²
DIGITS = 5  # of the largest area that a table shows, unless it has more before the point
WIDENED = (
    "* Few errors of this class were found, so its interval allows for those that were missed."
)


def areas_text(estimate: Metrics) -> str:
    """Return each class's area and accuracy, the error matrix, and what they assume."""
    overall = _plus_minus(estimate["oa"], estimate["oa_interval"], percent)
    parts = [
        _area_table(estimate),
        _accuracy_table(estimate),
        f"Overall accuracy: {overall}, from {estimate['points']:,} points.",
        "The error matrix, in percent of the map's area:",
        _error_matrix(estimate),
        "± gives the 95% interval, after Olofsson et al. (2014). The figures assume:\n"
        + "\n".join(f"- {assumption}" for assumption in estimate["assumptions"]),
    ]
    return "\n\n".join(parts)


def _area_table(estimate: Metrics) -> str:
    if estimate["total_m2"] is None:
        unit = "pixels"
        total = estimate["total_pixels"]
        decimals = 0
    else:
        unit = "ha"
        total = estimate["total_m2"] / HECTARE
        decimals = max(DIGITS - 1 - math.floor(math.log10(total)), 0)

    def amount(share: float) -> str:
        return f"{share * total:,.{decimals}f}"

    rows = [
        (
            class_title(row),
            amount(row["mapped_share"]),
            _plus_minus(row["share"], row["share_interval"], amount),
            _plus_minus(row["share"], row["share_interval"], percent),
            "*" if row["widened"] else "",
        )
        for row in estimate["areas"]
    ]
    header = ("Class", f"Mapped, {unit}", f"Estimated, {unit}", "% of the map", "")
    table = table_text(header, [*rows, ("all", amount(1), "", "", "")])
    return f"{table}\n{WIDENED}" if any(row["widened"] for row in estimate["areas"]) else table


def _accuracy_table(estimate: Metrics) -> str:
    rows = [
        (
            class_title(row),
            row["points"],
            _plus_minus(row["users_accuracy"], row["users_interval"], percent),
            _plus_minus(row["producers_accuracy"], row["producers_interval"], percent),
        )
        for row in estimate["areas"]
    ]
    return table_text(("Class", "Points", "User's accuracy", "Producer's accuracy"), rows)


def _error_matrix(estimate: Metrics) -> str:
    titles = [*map(class_title, estimate["areas"]), "unknown"]
    matrix = estimate["error_matrix"]
    rows = [
        (title, *map(percent, shares), percent(sum(shares)))
        for title, shares in zip(titles, matrix, strict=False)
    ]
    totals = [percent(row["share"]) for row in estimate["areas"]]
    header = ("Map down, truth across", *(str(row["id"]) for row in estimate["areas"]), "all")
    return table_text(header, [*rows, ("all", *totals, percent(1))])


def _plus_minus(value: float | None, interval: float, spell: Callable[[float], str]) -> str:
    return "-" if value is None else f"{spell(value)} ± {spell(interval)}"
