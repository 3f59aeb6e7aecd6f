"""A scene's map strip by strip, with its mask applied and the layers that were asked for."""

from collections.abc import Collection, Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.pipeline.engines import model_suffix, read_card
from elnas.runtime.card import NOVELTY_THRESHOLD
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions
from elnas.runtime.probabilities import PROBABILITIES, ProbabilityGraph
from elnas.runtime.strips import Strip
from elnas.scene.base import Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.regions import Excerpt
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import Converter

LINES_BYTES = 64 << 20  # of a scene, held at once for its probabilities


def layered_strips(
    mapper: Mapper,
    scene: Scene,
    binding: Binding,
    scores: Collection[str] = (),
    wanted: np.ndarray | None = None,
    graph: ProbabilityGraph | None = None,
) -> Generator[Strip, None, None]:
    """Yield the map from top to bottom.

    Args:
        mapper: The model.
        scene: The scene to map.
        binding: Its checked link to the model.
        scores: The layers to keep, of "confidence" and "novelty".
        wanted: Which pixels to map. The others are nodata, but still serve as neighbours.
        graph: Adds the layer "probabilities", `[lines, cols, classes]`.
    """
    needed = {*scores} if wanted is None else {*scores, "novelty"}
    with closing(mapper.strips(scene, binding, tuple(needed), wanted)) as strips:
        for strip in strips:
            rows = slice(strip.top, strip.top + len(strip.ids))
            if wanted is not None:
                _blank(strip, ~wanted[rows], mapper.legend)
            strip.scores = {name: strip.scores[name] for name in scores}
            if graph:
                layer = _probabilities(graph, scene, binding.converter, rows, mapper.card.radius)
                layer[strip.ids == mapper.legend.nodata] = np.nan
                strip.scores[PROBABILITIES] = layer
            yield strip


def open_probability_graph(model: Path, running: EngineOptions | None = None) -> ProbabilityGraph:
    """Return what computes the probabilities of a `.pt`, `.onnx` or `.trt` model, on the CPU."""
    if model_suffix(model) == ".pt":
        from elnas.export.parity import export_network
        from elnas.network.checkpoint import load_model

        return ProbabilityGraph(export_network(*load_model(model)).content, model, running)
    onnx = model if model_suffix(model) == ".onnx" else model.with_suffix(".onnx")
    if onnx != model and not (
        onnx.is_file() and read_card(onnx).provenance == read_card(model).provenance
    ):
        raise ElnasError(
            f"An engine gives no probabilities itself. Copy the {onnx.name} that {model} was built "
            "from beside it."
        )
    return ProbabilityGraph(onnx.read_bytes(), onnx, running)


def _blank(strip: Strip, hidden: np.ndarray, legend: Legend) -> None:
    """Turn these pixels into nodata, in the ids, the scores and the counts."""
    hidden = hidden & (strip.ids != legend.nodata)
    values, counts = np.unique(strip.ids[hidden], return_counts=True)
    positions = legend.values.tolist()
    strip.counts[[positions.index(value) for value in values]] -= counts
    strip.counts[-1] += counts.sum()
    strip.valid -= hidden.sum(1)
    strip.novel -= (hidden & ~(strip.scores["novelty"] <= NOVELTY_THRESHOLD)).sum(1)
    strip.ids[hidden] = legend.nodata
    for layer in strip.scores.values():
        layer[hidden] = np.nan


def _probabilities(
    graph: ProbabilityGraph, scene: Scene, converter: Converter, rows: slice, radius: int
) -> np.ndarray:
    meta = scene.meta
    step = max(LINES_BYTES // (meta.grid.cols * meta.bands * meta.dtype.itemsize), 2 * radius + 1)
    parts = []
    for top in range(rows.start, rows.stop, step):
        bottom = min(top + step, rows.stop)
        first = max(top - radius, 0)
        lines = Excerpt.of_lines(meta, scene.read(slice(first, bottom + radius)))
        parts.append(graph.of_scene(lines, converter)[top - first : bottom - first])
    return np.concatenate(parts)
