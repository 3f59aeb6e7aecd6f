"""Writes a model's list of layers as an ONNX graph, on tensors `[N, C, H, W]`."""

from functools import partial, reduce
from typing import NamedTuple

import onnx

from elnas.export.head_graph import write_edge_window, write_votes
from elnas.export.writer import GraphWriter
from elnas.runtime.model import layers
from elnas.runtime.model.card import INPUT, ModelCard
from elnas.runtime.model.fused_model import FusedModel

PLANES = (2, 3)  # the axes of rows and columns


class Tensor(NamedTuple):
    """A layer's output in the graph."""

    name: str
    channels: int
    cut: int | None  # pixels that it has lost on each side; None for one value a patch


def write_onnx(model: FusedModel, card: ModelCard) -> onnx.ModelProto:
    """Return the FP32 graph of a model, with the card and the list of layers in its metadata."""
    graph = GraphWriter()
    tensors: list[Tensor] = []
    for layer, channels in zip(model.layers, model.channels, strict=True):
        sources = [tensors[source] for source in layer.sources]
        cut = _shared_cut(sources) if sources else 0
        if isinstance(layer, layers.Votes | layers.EdgeWindow):  # the cells' padding ends here
            cut = max(model.reaches[source] for source in layer.sources)
        graph.scope = layer.scope
        name = _write_layer(graph, layer, [_cropped(graph, t, cut) for t in sources])
        tensors.append(Tensor(name, channels, _cut_after(layer, cut)))
    graph.scope = "head"
    scores = _cropped(graph, tensors[model.scores], card.radius).name
    graph.scope = "novelty"
    novelty = graph.op("Squeeze", _cropped(graph, tensors[model.novelty], card.radius).name, [1])
    graph.scope = "head"
    return graph.finish(scores, novelty, model, card)


def _shared_cut(tensors: list[Tensor]) -> int | None:
    return max((tensor.cut for tensor in tensors if tensor.cut is not None), default=None)


def _cropped(graph: GraphWriter, tensor: Tensor, cut: int | None) -> Tensor:
    if tensor.cut is None or cut is None or not (margin := cut - tensor.cut):
        return tensor
    name = graph.op("Slice", tensor.name, [margin, margin], [-margin, -margin], PLANES)
    return Tensor(name, tensor.channels, cut)


def _cut_after(layer: layers.AnyLayer, cut: int | None) -> int | None:
    if cut is None or isinstance(layer, layers.PatchMean):
        return None
    is_padded = isinstance(layer, layers.Depthwise) and layer.in_cell
    return cut if is_padded else cut + layer.reach


def _write_layer(graph: GraphWriter, layer: layers.AnyLayer, sources: list[Tensor]) -> str:
    names = [source.name for source in sources]
    match layer:
        case layers.Project():
            projected = graph.op("MatMul", graph.op("Sub", INPUT, layer.mean), layer.matrix)
            return graph.op("Transpose", projected, perm=[0, 3, 1, 2])
        case layers.Brightness():
            gauged = graph.trim(names[0], 1, -1, 0)
            return graph.op("Max", graph.op("Add", gauged, 1.0), layer.darkest)
        case layers.Divide():
            return graph.op("Mul", names[0], graph.op("Reciprocal", names[1]))
        case layers.Log():
            return graph.op("Log", graph.op("Clip", names[0], layer.low, layer.high))
        case layers.Mix():
            return _write_mix(graph, layer, sources)
        case layers.Product():
            return graph.op("Mul", *names)
        case layers.Reduce(kind="minimum"):
            return graph.op("ReduceMin", names[0], axes=[1])
        case layers.Reduce():
            return graph.op("ReduceSum", graph.op("Mul", names[0], names[0]), [1])
        case layers.Gaussians():
            return _write_gaussians(graph, layer, names[0])
        case layers.Votes():
            return write_votes(graph, names[0])
        case layers.PatchMean():
            return graph.op("GlobalAveragePool", names[0])
        case layers.Depthwise():
            return _write_depthwise(graph, layer, names[0])
        case layers.EdgeWindow():
            return write_edge_window(graph, layer, names[0], names[1], sources[1].channels)


def _write_mix(graph: GraphWriter, layer: layers.Mix, sources: list[Tensor]) -> str:
    """Write each term as its source, a run of its channels or a convolution, and their sum."""
    outputs = len(layer.bias)
    copies: list[str] = []
    products: list[str] = []
    for source, term in zip(sources, layer.terms, strict=True):
        if term.matrix is not None:
            bias = None if products else layer.bias
            products.append(graph.pointwise(source.name, term.matrix, bias))
        elif source.channels == outputs:
            copies.append(source.name)
        else:
            after = source.channels - term.first - outputs
            copies.append(graph.trim(source.name, 1, term.first, after))
    result = reduce(partial(graph.op, "Add"), copies + products)
    if not products and layer.bias.any():
        result = graph.op("Add", result, layer.bias[:, None, None])
    return graph.op(layer.activation, result) if layer.activation else result


def _write_depthwise(graph: GraphWriter, layer: layers.Depthwise, source: str) -> str:
    kernels = layer.kernel[:, None]
    conv = partial(graph.conv, group=len(kernels), dilations=[layer.dilation] * 2)
    if not layer.in_cell:
        return conv(source, kernels, layer.bias)
    return graph.op("Relu", conv(source, kernels, layer.bias, pads=[layer.reach] * 4))


def _write_gaussians(graph: GraphWriter, layer: layers.Gaussians, distances: str) -> str:
    terms = [
        graph.op("Mul", graph.op("Exp", graph.op("Mul", distances, -rate)), weight)
        for rate, weight in layer.terms
    ]
    return reduce(partial(graph.op, "Add"), terms)
