"""Plots of a search: the cells that it found, and its history."""

from itertools import chain, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from elnas.network.genotype import NODES, Cell, Genotype
from elnas.network.operations import OPS
from elnas.report.cell_text import INPUTS, PLAIN, WIRING, node_name
from elnas.report.charts import BLUE, GREY, ORANGE, new_axes

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory

PALETTE = (BLUE, "#56b4e9", "#009e73", "#e69f00", "#cc79a7")
OP_COLORS = dict(zip(OPS[1:], chain([GREY], cycle(PALETTE)), strict=False))  # skips are grey
NODE_HEIGHT = 0.2  # above and below the row of nodes, where the arcs begin
PORT = 0.12  # edges arrive this far left of a node's middle, and leave this far right
CENTRED = {"ha": "center", "va": "center", "fontsize": 9}


def cells(genotype: Genotype) -> Figure:
    """Draw each cell's nodes in a row, with each edge as an arc that names its operation."""
    heights = [3.6 if cell else 0.6 for cell in genotype.cells]
    figure = Figure(figsize=(9, sum(heights) + 0.5), layout="constrained")
    column = figure.subplots(len(heights), height_ratios=heights)
    for number, (axes, cell) in enumerate(zip(column, genotype.cells, strict=True), 1):
        axes.set_axis_off()
        axes.set_title(f"Cell {number}", loc="left", fontweight="bold")
        if cell:
            _draw_cell(axes, cell)
        else:
            axes.text(0, 0.5, f"It is {PLAIN}, without searched operations.")
    if any(genotype.cells):
        figure.supxlabel(WIRING.replace(". ", ".\n"), fontsize=9, color="#55616b")
    return figure


def history(searched: "SearchHistory") -> Figure:
    """Draw the supernet's losses and decisions, and each window's edge and held-out accuracy."""
    panels = [_draw_losses] if searched.epochs or not searched.windows else []
    if searched.windows and not searched.searched.reach:
        panels.append(_draw_windows)
    figure, row = new_axes(len(panels), 5.5 * len(panels), 3.8)
    for draw, axes in zip(panels, row, strict=True):
        draw(axes, searched)
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), fontsize=9)
    return figure


def sizes(searched: "SearchHistory") -> Figure:
    """Draw each size's agreement with the teachers against its cost, and mark the chosen one."""
    figure, (axes,) = new_axes(1, 5.5, 3.4)
    trials = sorted(searched.sizes, key=lambda trial: trial.multiply_adds)
    costs = np.array([trial.multiply_adds for trial in trials])
    agreements = np.array([100 * trial.agreement for trial in trials])
    chosen = [trial.chosen for trial in trials]
    axes.plot(costs, agreements, "o-", color=GREY, label="sizes tried")
    axes.plot(costs[chosen], agreements[chosen], "*", color=ORANGE, markersize=14, label="chosen")
    axes.set(xlabel="Multiply-adds a pixel", ylabel="Agreement with the teachers, %")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(frameon=False, loc="lower right", fontsize=9)
    return figure


def section(searched: "SearchHistory") -> dict[str, object]:
    """Return the values that `model.html.j2` shows."""
    genotype = searched.searched
    return {
        "genotype": genotype,
        "teachers": sorted(searched.teachers.items(), key=lambda item: -item[1]),
        "cells": cells(genotype) if any(genotype.cells) else None,
        "chart": history(searched),
        "sizes": searched.sizes,
        "size_chart": sizes(searched) if len(searched.sizes) > 1 else None,
    }


def _draw_cell(axes: Any, cell: Cell) -> None:
    """A node's first edge comes from above, and its second from below. Longer ones rise higher."""
    turn = np.linspace(0, np.pi, 60)
    for index, edge in enumerate(sorted(cell, key=lambda edge: (edge.target, edge.source))):
        side = -1 if index % 2 else 1
        span = edge.target - edge.source
        xs = edge.source + PORT + (span - 2 * PORT) * (1 - np.cos(turn)) / 2
        ys = side * (NODE_HEIGHT + (0.02 + 0.17 * span) * np.sin(turn))
        color = OP_COLORS.get(edge.op, ORANGE)  # a registered operation stands out
        axes.plot(xs, ys, color=color, linewidth=1.6)
        arrow = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (xs[-1], side * 0.1), (xs[-1], ys[-1]), arrowprops=arrow)
        axes.plot([xs[0]] * 2, [0, ys[0]], color=color, linewidth=1.6)
        label = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": color}
        axes.text(xs.mean(), side * abs(ys).max(), edge.op, bbox=label, **CENTRED)
    for node in range(INPUTS + NODES):
        fill = "white" if node < INPUTS else "#dde6ee"
        box = {"boxstyle": "round,pad=0.45", "facecolor": fill, "edgecolor": GREY}
        axes.text(node, 0, node_name(node), bbox=box, **CENTRED)
    axes.set(xlim=(-0.4, INPUTS + NODES - 0.6), ylim=(-1.3, 1.35))


def _draw_losses(axes: Any, searched: "SearchHistory") -> None:
    numbers = range(1, len(searched.epochs) + 1)
    fitted = [epoch.train_loss for epoch in searched.epochs]
    held = [epoch.validation_loss for epoch in searched.epochs]
    axes.plot(numbers, fitted, color=BLUE, label="training (updates the weights)")
    axes.plot(numbers, held, color=ORANGE, label="validation (chooses the operations)")
    for number, epoch in zip(numbers, searched.epochs, strict=True):
        if epoch.decided:
            axes.axvline(number, color=GREY, linewidth=0.5, zorder=0)
    axes.set(xlabel="Search epoch (a line marks a decision)", ylabel="Loss (lower is better)")


def _draw_windows(axes: Any, searched: "SearchHistory") -> None:
    chosen = [trial for trial in searched.windows if trial.window == searched.searched.window]
    groups = (
        ("windows tried", searched.windows, "o", GREY, 24),
        ("chosen", chosen, "*", ORANGE, 170),
    )
    for label, trials, marker, color, size in groups:
        at_edges = [100 * trial.collage_accuracy for trial in trials]
        held_out = [100 * trial.accuracy for trial in trials]
        axes.scatter(at_edges, held_out, size, color, marker=marker, label=label)
    axes.set(
        xlabel="Accuracy at simulated edges and thin strips, %",
        ylabel="Accuracy on held-out pixels, %",
    )
