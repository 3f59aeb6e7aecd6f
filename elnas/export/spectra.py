"""The parts of the graph that every model family shares: front end and novelty."""

from elnas.export.writer import GraphWriter
from elnas.features.front import DARKEST, FrontEnd
from elnas.features.novelty import Novelty
from elnas.runtime.card import INPUT


def write_front(
    graph: GraphWriter, front: FrontEnd, novelty: Novelty, radius: int
) -> tuple[str, str]:
    """The front end's features `[N, H+2r, W+2r, F]` and the novelty `[N, H, W]`."""
    with graph.scope("front"):
        features = _project(graph, front)
    with graph.scope("novelty"):
        point = graph.crop(_project(graph, novelty.front), radius, (1, 2))
        centres = novelty.centres
        linear = graph.op("Add", graph.op("MatMul", point, -2 * centres.T), (centres**2).sum(1))
        nearest = graph.op("ReduceMin", linear, axes=[3], keepdims=0)
        length = graph.op("ReduceSum", graph.op("Mul", point, point), [3], keepdims=0)
        return features, graph.op("Add", nearest, length)


def _project(graph: GraphWriter, front: FrontEnd) -> str:
    centred = graph.op("Sub", INPUT, front.mean)
    brightness = graph.op("Add", graph.op("MatMul", centred, front.gauge[:, None]), 1.0)
    floored = graph.op("Max", brightness, DARKEST)
    return graph.op("Div", graph.op("MatMul", centred, front.matrix), floored)
