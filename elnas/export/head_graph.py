"""The head of a dense network in ONNX, as `network.head` computes it. It stays FP32."""

import numpy as np

from elnas.export.writer import GraphWriter
from elnas.features.window import GUIDE_COMPONENTS, Window, round_weights
from elnas.network.head import FAINTEST_VOTE


def write_window(
    graph: GraphWriter, half_logits: str, guide: str | None, window: Window, channels: int
) -> str:
    """Write the votes and their window, and return the pooled logits, halved like the input."""
    largest = graph.op("ReduceMax", half_logits, axes=[1])
    roots = graph.op("Exp", graph.op("Sub", half_logits, largest))
    length = graph.op("Sqrt", graph.op("ReduceSum", graph.op("Mul", roots, roots), [1]))
    votes = graph.op("Mul", roots, graph.op("Reciprocal", length))
    if guide is None:
        kernel = np.tile(round_weights(window.radius, window.decay), (channels, 1, 1, 1))
        floor = np.full(channels, FAINTEST_VOTE)
        return graph.op("Log", graph.conv(votes, kernel, floor, group=channels))
    votes = _pool_along(graph, 3, votes, guide, window)
    guide = graph.trim(guide, 3, window.radius, window.radius)
    votes = _pool_along(graph, 2, votes, guide, window)
    return graph.op("Log", graph.op("Max", votes, FAINTEST_VOTE))


def window_multiply_adds(window: Window, classes: int) -> int:
    """Return the window's multiply-adds for one pixel."""
    if not window.radius:
        return 0
    if window.edge_stop is None:
        return (2 * window.radius + 1) ** 2 * classes
    return 2 * window.radius * (2 * classes + 2 * GUIDE_COMPONENTS)


def _pool_along(graph: GraphWriter, axis: int, votes: str, guide: str, window: Window) -> str:
    """Write the weighted sums along one axis. Two pixels give each other the same weight."""
    assert window.edge_stop is not None
    radius = window.radius
    steepness = np.full((1, GUIDE_COMPONENTS), -window.edge_stop)
    summed = graph.trim(votes, axis, radius, radius)
    for distance in range(1, radius + 1):
        later = graph.trim(guide, axis, distance, 0)
        earlier = graph.trim(guide, axis, 0, distance)
        difference = graph.op("Sub", later, earlier)
        squares = graph.op("Mul", difference, difference)
        exponent = graph.pointwise(squares, steepness, np.array([-window.decay * distance]))
        weights = graph.op("Exp", exponent)  # of each pixel and the one `distance` after it
        for offset in (-distance, distance):
            first = radius + min(offset, 0)
            weight = graph.trim(weights, axis, first, 2 * radius - distance - first)
            neighbour = graph.trim(votes, axis, radius + offset, radius - offset)
            summed = graph.op("Add", summed, graph.op("Mul", weight, neighbour))
    return summed
