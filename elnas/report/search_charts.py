"""Plots of a search: the cells that it found, and its history."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from elnas.network.genotype import NODES, Genotype
from elnas.report.charts import BLUE, GREY, ORANGE, new_axes

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory

OP_COLORS = {
    "skip": GREY,
    "ir3": BLUE,
    "ir5": "#56b4e9",
    "spectral": "#009e73",
    "spatial": "#e69f00",
    "se": "#cc79a7",
}


def cells(genotype: Genotype) -> Figure:
    """Nodes in a row, with each edge an arc in its operation's colour."""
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
    """The supernet's losses with its decisions, and each candidate's accuracy and speed."""
    figure, axes = new_axes(1 + bool(searched.trials), 11, 3.4)
    epochs = range(1, len(searched.epochs) + 1)
    axes[0].plot(epochs, [e.train_loss for e in searched.epochs], color=BLUE, label="weights' half")
    held = [e.validation_loss for e in searched.epochs]
    axes[0].plot(epochs, held, color=ORANGE, label="architecture's half")
    for number in (n for n, epoch in zip(epochs, searched.epochs, strict=True) if epoch.decided):
        axes[0].axvline(number, color=GREY, linewidth=0.5, zorder=0)
    axes[0].set(xlabel="Epoch (lines mark edge decisions)", ylabel="Supernet's loss")
    axes[0].legend(frameon=False)
    if trials := searched.trials:
        final = [trial for trial in trials if trial.won][-1:]
        groups = (
            ("plain layers", [t for t in trials if not any(t.genotype.cells)], "o", GREY, 28),
            ("searched cells", [t for t in trials if any(t.genotype.cells)], "s", BLUE, 36),
            ("chosen", final, "*", ORANGE, 170),
        )
        for label, members, marker, color, size in groups:
            speeds = [t.pixels_per_second or 1e9 / t.multiply_adds for t in members]
            accuracies = [100 * t.accuracy for t in members]
            axes[1].scatter(speeds, accuracies, size, color, marker=marker, label=label)
        unit = (
            "a second on the profiled device"
            if trials[0].pixels_per_second
            else "for a billion multiply-adds"
        )
        axes[1].set(xlabel=f"Pixels {unit}", ylabel="Accuracy on held-out pixels, %")
        axes[1].legend(frameon=False)
    return figure


def section(searched: "SearchHistory") -> dict[str, object]:
    """The values that `search.html.j2` shows."""
    return {"history": searched, "cells": cells(searched.searched), "chart": history(searched)}
