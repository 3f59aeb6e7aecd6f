"""Plots of a search: the cells that it found, and its history."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from elnas.network.genotype import NODES, Genotype
from elnas.network.operations import OPERATIONS
from elnas.report.charts import BLUE, GREY, ORANGE, new_axes

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory

OP_COLORS = dict(zip(OPERATIONS, cycle([GREY, BLUE, "#56b4e9", "#009e73", "#e69f00", "#cc79a7"])))


def cells(genotype: Genotype) -> Figure:
    """Draw the nodes in a row, with each edge as an arc in its operation's colour."""
    figure, pair = new_axes(2, 11, 3.4)
    for number, (axes, cell) in enumerate(zip(pair, genotype.cells, strict=True), 1):
        for index, edge in enumerate(cell):
            bend = (0.55 if edge.target - edge.source < 4 else 0.42) * (-1) ** index
            arrow = {
                "arrowstyle": "-|>",
                "connectionstyle": f"arc3,rad={bend}",
                "shrinkA": 13,
                "shrinkB": 13,
            }
            style = {**arrow, "color": OP_COLORS[edge.op], "linewidth": 1.6}
            axes.annotate("", (edge.target, 0), (edge.source, 0), arrowprops=style)
        for node, name in enumerate(["in 0", "in 1", *map(str, range(2, 2 + NODES))]):
            box = {
                "boxstyle": "circle",
                "facecolor": "white" if node < 2 else "#dde6ee",
                "edgecolor": GREY,
            }
            axes.text(node, 0, name.center(4), ha="center", va="center", fontsize=9, bbox=box)
        axes.set(xlim=(-0.5, NODES + 1.5), ylim=(-1, 1), title=f"Cell {number}")
        axes.set_axis_off()
    used = sorted({edge.op for cell in genotype.cells for edge in cell})
    lines = [pair[0].plot([], color=OP_COLORS[op], linewidth=2)[0] for op in used]
    figure.legend(lines, used, loc="outside lower center", ncols=6, frameon=False)
    return figure


def history(searched: "SearchHistory") -> Figure:
    """Draw the supernet's losses with its decisions, and each window's two accuracies."""
    panels = [_draw_losses] if searched.epochs or not searched.windows else []
    if searched.windows:
        panels.append(_draw_windows)
    figure, row = new_axes(len(panels), 5.5 * len(panels), 3.4)
    for draw, axes in zip(panels, row, strict=True):
        draw(axes, searched)
        axes.legend(frameon=False)
    return figure


def section(searched: "SearchHistory") -> dict[str, object]:
    """Return the values that `search.html.j2` shows."""
    genotype = searched.searched
    return {
        "genotype": genotype,
        "teachers": sorted(searched.teachers.items(), key=lambda item: -item[1]),
        "cells": cells(genotype) if any(genotype.cells) else None,
        "chart": history(searched),
    }


def _draw_losses(axes: Any, searched: "SearchHistory") -> None:
    numbers = range(1, len(searched.epochs) + 1)
    fitted = [epoch.train_loss for epoch in searched.epochs]
    held = [epoch.validation_loss for epoch in searched.epochs]
    axes.plot(numbers, fitted, color=BLUE, label="weights' half")
    axes.plot(numbers, held, color=ORANGE, label="architecture's half")
    for number, epoch in zip(numbers, searched.epochs, strict=True):
        if epoch.decided:
            axes.axvline(number, color=GREY, linewidth=0.5, zorder=0)
    axes.set(xlabel="Epoch (lines mark edge decisions)", ylabel="Supernet's loss")


def _draw_windows(axes: Any, searched: "SearchHistory") -> None:
    chosen = [trial for trial in searched.windows if trial.window == searched.searched.window]
    groups = (("windows", searched.windows, "o", GREY, 24), ("chosen", chosen, "*", ORANGE, 170))
    for label, trials, marker, color, size in groups:
        at_edges = [100 * trial.collage_accuracy for trial in trials]
        held_out = [100 * trial.accuracy for trial in trials]
        axes.scatter(at_edges, held_out, size, color, marker=marker, label=label)
    axes.set(
        xlabel="Right at pasted edges and thin strips, %", ylabel="Right on held-out pixels, %"
    )
