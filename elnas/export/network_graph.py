"""The ONNX graph of a network."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx

from elnas.export.front_graph import PLANES, shared_projection, write_front
from elnas.export.fusion import lower
from elnas.export.writer import BODY, GraphWriter, Work
from elnas.features.front import FrontEnd
from elnas.features.novelty import COMPONENTS
from elnas.network.checkpoint import Model
from elnas.network.layers import Depthwise, Gate, Layer, Mean, Mix, fuse, in_order, is_identity
from elnas.network.network import FAINTEST_VOTE, Network
from elnas.runtime.card import ModelCard

NEVER = -1e4  # the logit of a class that only fills the vector width


def network_graph(model: Model, card: ModelCard) -> onnx.ModelProto:
    graph, network = GraphWriter(), model.network
    front, stem, logits = _layers(model.front, network)
    planes, to_features, novelty = write_front(graph, front, model.novelty, card.radius)
    ((source, matrix),) = stem.terms.items()
    stem.terms = {source: matrix @ to_features}
    is_pooled = network.genotype.mode == "dense" and network.genotype.pool > 0
    if is_pooled:
        spare = -logits.channels % 4  # ONNX Runtime's fast depthwise kernel needs a multiple of 4
        logits.terms = {key: np.pad(m / 2, ((0, spare), (0, 0))) for key, m in logits.terms.items()}
        logits.bias = np.pad(logits.bias / 2, (0, spare), constant_values=NEVER)
    tensors = {source: graph.crop(planes, network.unused_margin, PLANES)}
    for layer in in_order(logits)[1:]:
        with graph.scope("stem" if layer is stem else BODY):
            tensors[layer] = _write(graph, layer, tensors)
    scores = tensors[logits]
    if network.genotype.mode == "dense":
        scores = graph.crop(scores, network.reach, PLANES)
    if is_pooled:
        scores = _pool_votes(graph, scores, network.window.numpy(), len(logits.bias))
    return graph.finish(scores, model.inverse_temperature * (1 + is_pooled), novelty, card)


def network_work(model: Model) -> Work:
    """Parameters are the trained ones and the front end's. Multiply-adds are the fused graph's."""
    network, genotype = model.network, model.genotype
    front, _, logits = _layers(model.front, network)
    projection, layers = shared_projection(front, model.novelty).matrix, in_order(logits)
    point, centres = model.novelty.front.matrix.shape[1], len(model.novelty.centres)
    each_pixel = projection.size + point * (projection.shape[1] + centres)
    each_pixel += sum(layer.multiply_adds for layer in layers)
    window = (2 * genotype.radius + 1) ** 2 if genotype.mode == "patch" else 1
    pooling = network.window.numel() * logits.channels * (genotype.pool > 0)
    standardised = genotype.front.kind == "bands"
    return Work(
        sum(weight.numel() for weight in network.parameters())
        + (len(projection) if standardised else model.front.matrix.size),
        int(window * each_pixel + pooling),
        4 * (2 * len(projection) + 2 * projection.shape[1] + sum(x.channels for x in layers)),
    )


def _layers(front: FrontEnd, network: Network) -> tuple[FrontEnd, Mix, Mix]:
    """Front end, stem and logits. The stem joins the projection if that is less work."""
    bands, features = front.matrix.shape
    stem, logits = lower(network, source := Layer(features))
    fuse(logits)
    if bands * (stem.channels + COMPONENTS) < 0.9 * features * (bands + stem.channels):
        front = replace(front, matrix=(front.matrix @ stem.terms[source].T).astype(np.float32))
        stem.terms = {Layer(stem.channels): np.eye(stem.channels)}
    return front, stem, logits


def _write(graph: GraphWriter, layer: Layer, tensors: dict[Layer, str]) -> str:
    inputs = [tensors[source] for source in layer.sources]
    if isinstance(layer, Gate):
        return graph.op("Mul", *inputs)
    if isinstance(layer, Mean):
        return graph.op("GlobalAveragePool", *inputs)
    if isinstance(layer, Depthwise):
        pads = [layer.kernel.shape[-1] // 2] * 4
        weight = layer.kernel[:, None]
        return graph.op(
            "Relu", graph.op("Conv", *inputs, weight, layer.bias, pads=pads, group=len(weight))
        )
    assert isinstance(layer, Mix)
    terms = dict(zip(inputs, layer.terms.values(), strict=True))
    plain = [tensor for tensor, matrix in terms.items() if is_identity(matrix)]
    mapped = {tensor: matrix for tensor, matrix in terms.items() if tensor not in plain}
    parts = [
        graph.pointwise(t, m, None if i else layer.bias) for i, (t, m) in enumerate(mapped.items())
    ]
    result = reduce(partial(graph.op, "Add"), plain + parts)
    if not mapped and layer.bias.any():
        result = graph.op("Add", result, layer.bias[:, None, None])
    return graph.op(layer.activation, result) if layer.activation else result


def _pool_votes(graph: GraphWriter, halves: str, window: np.ndarray, classes: int) -> str:
    """The logarithm of the window's mean of √softmax, from half the logits."""
    roots = graph.op("Exp", graph.op("Sub", halves, graph.op("ReduceMax", halves, axes=[1])))
    length = graph.op("Sqrt", graph.op("ReduceSum", graph.op("Mul", roots, roots), [1]))
    votes = graph.op("Mul", roots, graph.op("Reciprocal", length))
    kernel, floor = np.tile(window, (classes, 1, 1, 1)), np.full(classes, FAINTEST_VOTE)
    return graph.op("Log", graph.op("Conv", votes, kernel, floor, group=classes))
