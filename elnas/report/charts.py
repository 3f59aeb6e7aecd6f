"""Matplotlib helpers, the reliability diagram and the device profile plots."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from elnas.errors import ElnasError
from elnas.evaluate.scores.metrics import Bin
from elnas.files import write_atomic
from elnas.runtime.profiling import Profile

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#8a9299"


def render(figure: Figure, kind: str = "png") -> bytes:
    """Return the figure as the content of a PNG, SVG or PDF file."""
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def check_plot_name(path: Path | None) -> list[Path]:
    """Check the plot's suffix. Return `[path]`, or an empty list if no plot was requested."""
    if path and path.suffix not in (".png", ".svg", ".pdf"):
        raise ElnasError(f"{path}: expected a .png, .svg or .pdf file for the plot.")
    return [path] if path else []


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format of the path's suffix."""
    write_atomic(path, render(figure, path.suffix[1:]))


def new_axes(count: int, width: float, height: float) -> tuple[Figure, Any]:
    """Return a figure of this size in inches, and its `count` axes in a row."""
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for item in axes:
        item.spines[["top", "right"]].set_visible(False)
    return figure, axes


def reliability(curves: Mapping[str, Sequence[Bin]]) -> Figure:
    """Return a plot of accuracy against confidence, with a curve for each named map."""
    figure, (axes,) = new_axes(1, 4.6, 3.8)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    lines = []
    for bins in curves.values():
        confidence = [item.confidence for item in bins]
        accuracy = [item.accuracy for item in bins]
        lines += axes.plot(confidence, accuracy, linewidth=1)
        most = max(item.pixels for item in bins)
        areas = [8 + 120 * item.pixels / most for item in bins]
        axes.scatter(confidence, accuracy, areas, color=lines[-1].get_color())
    if len(curves) > 1:
        for text in axes.legend(lines, list(curves), fontsize=8, frameon=False).get_texts():
            text.set_parse_math(False)
    axes.set(xlabel="Confidence", xlim=(0, 1.03))
    axes.set(ylabel="Accuracy", ylim=(-0.03, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def profile(measured: Profile) -> Figure:
    """Return plots of a device's rate by tile size, and of its time by stage and by layer."""
    figure, (rates, stages, layers) = new_axes(3, 13, 3.6)
    tiles = [str(timing.tile) for timing in measured.tiles]
    rates.bar(tiles, [timing.pixels_per_second / 1e6 for timing in measured.tiles], color=BLUE)
    rates.set(xlabel="Tile size", ylabel="Megapixels per second, one lane")
    stages.bar(list(measured.stage_seconds), list(measured.stage_seconds.values()), color=BLUE)
    stages.set(ylabel="Seconds per megapixel", title=f"{measured.backend} on {measured.device}")
    slowest = sorted(measured.layer_ms.items(), key=lambda item: item[1])[-10:]
    layers.barh([name[:32] for name, _ in slowest], [value for _, value in slowest], color=BLUE)
    layers.set(xlabel="Milliseconds per tile, slowest layers")
    return figure
