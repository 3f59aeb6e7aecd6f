"""The head of a dense network in ONNX, as `network.head` computes it. It stays FP32."""

import numpy as np

from elnas.export.writer import GraphWriter
from elnas.features.window import GUIDE_COMPONENTS, Window
from elnas.runtime.model.layers import EdgeWindow


def write_votes(graph: GraphWriter, half_logits: str) -> str:
    """Write the roots of the class probabilities."""
    largest = graph.op("ReduceMax", half_logits, axes=[1])
    roots = graph.op("Exp", graph.op("Sub", half_logits, largest))
    length = graph.op("Sqrt", graph.op("ReduceSum", graph.op("Mul", roots, roots), [1]))
    return graph.op("Mul", roots, graph.op("Reciprocal", length))


def write_edge_window(
    graph: GraphWriter, window: EdgeWindow, votes: str, guide: str, components: int
) -> str:
    """Write the sums along the rows and down the columns. The guide has so many components."""
    steepness = np.full((1, components), -window.edge_stop)
    votes = _pool_along(graph, 3, votes, guide, window, steepness)
    guide = graph.trim(guide, 3, window.radius, window.radius)
    return _pool_along(graph, 2, votes, guide, window, steepness)


def window_multiply_adds(window: Window, classes: int) -> int:
    """Return the window's multiply-adds for one pixel."""
    if not window.radius:
        return 0
    if window.edge_stop is None:
        return (2 * window.radius + 1) ** 2 * classes
    return 2 * window.radius * (2 * classes + 2 * GUIDE_COMPONENTS)


def _pool_along(
    graph: GraphWriter, axis: int, votes: str, guide: str, window: EdgeWindow, steepness: np.ndarray
) -> str:
    """Write the weighted sums along one axis. Two pixels give each other the same weight."""
    radius = window.radius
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
