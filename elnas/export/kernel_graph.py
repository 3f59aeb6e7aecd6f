"""A kernel machine as a list of layers. It has no body: distances cancel in low precision."""

import numpy as np
import onnx

from elnas.export.builder import ModelBuilder
from elnas.export.front_layers import FrontLayers, add_front, shared_projection
from elnas.export.onnx_graph import write_onnx
from elnas.export.writer import Work
from elnas.kernels.machine import KernelMachine, pair_signs
from elnas.kernels.svm import MultipleKernelSVC
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.fused_model import FusedModel
from elnas.runtime.model.layers import Depthwise, Gaussians, Product, Reduce


def kernel_layers(machine: KernelMachine) -> FusedModel:
    """Return the layers that compute `KernelMachine.scores`."""
    builder = ModelBuilder()
    svm = machine.svm
    front = add_front(builder, machine.features.front, machine.novelty)
    with builder.scope("kernel"):
        kernel = _add_kernel(builder, _add_points(builder, front, machine), svm)
        decisions = builder.mix({kernel: svm.pair_coefficients_.T}, svm.pair_intercepts_)
    signs = pair_signs(len(svm.classes_)).T
    sizes = builder.mix({decisions: np.eye(signs.shape[1])}, activation="Abs")
    scores = builder.mix({decisions: signs / 2, sizes: -np.abs(signs) / 2})
    return builder.finish(scores, machine.inverse_temperature, front.novelty)


def kernel_graph(machine: KernelMachine, card: ModelCard) -> onnx.ModelProto:
    """Return the graph of a kernel machine, with this card in it."""
    return write_onnx(kernel_layers(machine), card)


def kernel_work(machine: KernelMachine) -> Work:
    projection = shared_projection(machine.features.front, machine.novelty).matrix
    vectors = machine.svm.support_vectors_
    coefficients = machine.svm.pair_coefficients_
    weights = vectors.size + np.count_nonzero(coefficients)
    live = 2 * len(projection) + 6 * projection.shape[1] + 3 * sum(coefficients.shape)
    return Work(machine.features.front.matrix.size + weights, projection.size + weights, 4 * live)


def _add_points(builder: ModelBuilder, front: FrontLayers, machine: KernelMachine) -> list[int]:
    """Add the pixel's features and its window's, centred and scaled as the SVM takes them."""
    features = machine.features
    size = len(front.to_features)
    scale = machine.svm.components_[0, 0]  # the metric is in the front end already
    offsets = -scale * machine.svm.mean_.reshape(-1, size)
    parts = []
    if features.centre:
        matrix = scale * features.centre * front.to_features
        parts.append(builder.mix({front.planes: matrix}, offsets[0]))
    if features.window is not None:
        kernel = np.tile(features.window, (size, 1, 1))
        scaled = builder.mix({front.planes: scale * front.to_features})
        parts.append(builder.add(Depthwise, scaled, kernel=kernel, bias=offsets[-1]))
    return parts


def _add_kernel(builder: ModelBuilder, parts: list[int], svm: MultipleKernelSVC) -> int:
    """Add Σ d_h k_h between each support vector and the pixel, whose point is in these parts."""
    vectors = svm.support_vectors_
    count = len(vectors)
    active = [(w, scale**2) for w, scale in zip(svm.weights_, svm.scales, strict=True) if w]

    def products(factor: float) -> dict[int, np.ndarray]:
        return dict(zip(parts, np.hsplit(factor * vectors, len(parts)), strict=True))

    if svm.kernel == "polynomial":  # Σ w ((s + t) / (s + ½))² is one quadratic in t
        a, b, c = sum(w * np.array([1, 2 * s, s * s]) / (s + 0.5) ** 2 for w, s in active)  # type: ignore[misc]
        slope = builder.mix(products(a), np.full(count, b))
        quadratic = builder.add(Product, slope, builder.mix(products(1)))
        return builder.mix({quadratic: np.eye(count)}, np.full(count, c))
    lengths = [builder.add(Reduce, part, kind="squared_length") for part in parts]
    terms = products(-2) | dict.fromkeys(lengths, np.ones((count, 1)))
    distances = builder.mix(terms, (vectors**2).sum(1))
    return builder.add(Gaussians, distances, terms=[(1 / (2 * s), w) for w, s in active])
