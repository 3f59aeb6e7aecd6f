"""The ONNX graph of a kernel machine. It has no `body/`: distances cancel in low precision."""

from functools import partial, reduce

import numpy as np
import onnx

from elnas.export.front_graph import PLANES, shared_projection, write_front
from elnas.export.writer import GraphWriter, Work
from elnas.kernels.machine import KernelMachine, pair_signs
from elnas.kernels.svm import MultipleKernelSVC
from elnas.runtime.card import ModelCard


def kernel_graph(machine: KernelMachine, card: ModelCard) -> onnx.ModelProto:
    """Return the graph that computes `KernelMachine.scores`, with this card in it."""
    graph = GraphWriter()
    svm = machine.svm
    written = write_front(graph, machine.features.front, machine.novelty, card.radius)
    with graph.scope("kernel"):
        points = _points(graph, written.planes, written.to_features, machine, card.radius)
        decisions = graph.pointwise(
            _kernel(graph, points, svm), svm.pair_coefficients_.T, svm.pair_intercepts_
        )
    signs = pair_signs(len(svm.classes_)).T
    margins = graph.pointwise(decisions, signs / 2)
    sizes = graph.pointwise(graph.op("Abs", decisions), np.abs(signs) / 2)
    scores = graph.op("Sub", margins, sizes)
    return graph.finish(scores, machine.inverse_temperature, written.novelty, card)


def kernel_work(machine: KernelMachine) -> Work:
    projection = shared_projection(machine.features.front, machine.novelty).matrix
    vectors = machine.svm.support_vectors_
    coefficients = machine.svm.pair_coefficients_
    weights = vectors.size + np.count_nonzero(coefficients)
    live = 2 * len(projection) + 6 * projection.shape[1] + 3 * sum(coefficients.shape)
    return Work(machine.features.front.matrix.size + weights, projection.size + weights, 4 * live)


def _points(
    graph: GraphWriter, planes: str, to_features: np.ndarray, machine: KernelMachine, radius: int
) -> str:
    """The pixel's features and its window's, centred and scaled as the SVM takes them."""
    features = machine.features
    svm = machine.svm
    size = len(to_features)
    scale = svm.components_[0, 0]  # the metric is in the front end already
    offsets = -scale * svm.mean_.reshape(-1, size)
    parts = []
    if features.centre:
        matrix = scale * features.centre * to_features
        parts.append(graph.pointwise(graph.crop(planes, radius, PLANES), matrix, offsets[0]))
    if features.window is not None:
        kernel = np.tile(features.window, (size, 1, 1, 1))
        scaled = graph.pointwise(planes, scale * to_features)
        parts.append(graph.conv(scaled, kernel, offsets[-1], group=size))
    return graph.op("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _kernel(graph: GraphWriter, points: str, svm: MultipleKernelSVC) -> str:
    """Σ d_h k_h between each pixel and each support vector."""
    vectors = svm.support_vectors_
    active = [(w, scale**2) for w, scale in zip(svm.weights_, svm.scales, strict=True) if w]
    if svm.kernel == "polynomial":  # Σ w ((s + t) / (s + ½))² is one quadratic in t
        a, b, c = sum(w * np.array([1, 2 * s, s * s]) / (s + 0.5) ** 2 for w, s in active)  # type: ignore[misc]
        slope = graph.pointwise(points, a * vectors, np.full(len(vectors), b))
        return graph.op("Add", graph.op("Mul", slope, graph.pointwise(points, vectors)), c)
    length = graph.op("ReduceSum", graph.op("Mul", points, points), [1])
    extended = graph.op("Concat", points, length, axis=1)
    to_distance = np.column_stack([-2 * vectors, np.ones(len(vectors))])
    lengths = (vectors**2).sum(1)
    exponents = [
        graph.pointwise(extended, to_distance / (-2 * s), lengths / (-2 * s) + np.log(w))
        for w, s in active
    ]
    return reduce(partial(graph.op, "Add"), (graph.op("Exp", x) for x in exponents))
