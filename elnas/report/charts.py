"""Plots: reliability, the cells, the search's course, and a device's profile."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from elnas.errors import ElnasError
from elnas.evaluate.metrics import Bin
from elnas.files import write_atomic
from elnas.network.genotype import NODES, Genotype
from elnas.runtime.profiling import Profile

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#8a9299"
OP_COLORS = {
    "skip": GREY,
    "ir3": BLUE,
    "ir5": "#56b4e9",
    "spectral": "#009e73",
    "spatial": "#e69f00",
    "se": "#cc79a7",
}


def render(figure: Figure, kind: str = "png") -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def check_plot_name(path: Path | None) -> list[Path]:
    if path and path.suffix not in (".png", ".svg", ".pdf"):
        raise ElnasError(f"{path}: a plot is a .png, .svg or .pdf file.")
    return [path] if path else []


def save(figure: Figure, path: Path) -> None:
    write_atomic(path, render(figure, path.suffix[1:]))


def new_axes(count: int, width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for item in axes:
        item.spines[["top", "right"]].set_visible(False)
    return figure, axes


def reliability(curves: Mapping[str, Sequence[Bin]]) -> Figure:
    figure, (axes,) = new_axes(1, 4.6, 3.8)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    lines = []
    for bins in curves.values():
        x, y = [item.confidence for item in bins], [item.accuracy for item in bins]
        lines += axes.plot(x, y, linewidth=1)
        most = max(item.pixels for item in bins)
        axes.scatter(
            x, y, [8 + 120 * item.pixels / most for item in bins], color=lines[-1].get_color()
        )
    if len(curves) > 1:
        for text in axes.legend(lines, list(curves), fontsize=8, frameon=False).get_texts():
            text.set_parse_math(False)
    axes.set(xlabel="Confidence", ylabel="Share that is right", xlim=(0, 1.03), ylim=(-0.03, 1.03))
    return figure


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


def course(searched: "SearchHistory") -> Figure:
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


def profile(measured: Profile) -> Figure:
    figure, (rates, stages, layers) = new_axes(3, 13, 3.6)
    tiles = [str(timing.tile) for timing in measured.tiles]
    rates.bar(tiles, [timing.pixels_per_second / 1e6 for timing in measured.tiles], color=BLUE)
    rates.set(xlabel="Tile side", ylabel="Megapixels a second, one lane")
    stages.bar(list(measured.stage_seconds), list(measured.stage_seconds.values()), color=BLUE)
    stages.set(ylabel="Seconds a megapixel", title=f"{measured.backend} on {measured.device}")
    slowest = sorted(measured.layer_ms.items(), key=lambda item: item[1])[-10:]
    layers.barh([name[:32] for name, _ in slowest], [value for _, value in slowest], color=BLUE)
    layers.set(xlabel="Milliseconds a tile, slowest layers")
    return figure
