"""The ONNX graph of a network, and what it costs."""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import onnx

from elnas.export.front_graph import PLANES, shared_projection, write_front
from elnas.export.fusion import fuse, in_order
from elnas.export.head_graph import window_multiply_adds, write_window
from elnas.export.writer import BODY, GraphWriter, Work
from elnas.features.front import FrontEnd
from elnas.features.novelty import COMPONENTS
from elnas.features.window import GUIDE_COMPONENTS
from elnas.network.blocks import to_array
from elnas.network.checkpoint import Model
from elnas.network.layers import Depthwise, Gate, Layer, Mean, Mix, is_identity
from elnas.runtime.card import ModelCard

NEVER = -1e4  # the logit of a class that only fills the vector width


class FusedNetwork(NamedTuple):
    """A model as plain layers, which read the front end's features and the log brightness."""

    front: FrontEnd
    features: Layer
    log_brightness: Layer
    stem: Mix
    logits: Mix  # for each pixel in dense mode, and for the patch in patch mode
    guide: Mix | None


def fuse_network(model: Model) -> FusedNetwork:
    """Lower and fuse a model. The stem joins the front end's projection if that is less work."""
    network = model.network
    genotype = model.genotype
    matrix = model.front.matrix
    if genotype.front.log_brightness:
        matrix = matrix[:, :-1]
    features = Layer(matrix.shape[1])
    log_brightness = Layer(1)
    inputs = [features, log_brightness] if genotype.front.log_brightness else [features]
    stem, logits = network.lower(inputs)
    fuse(logits)

    guide = None
    if genotype.has_guide:
        terms = {features: np.eye(GUIDE_COMPONENTS, features.channels)}
        if genotype.front.log_brightness:
            terms[log_brightness] = to_array(network.guide_brightness)[:, None]
        guide = Mix(GUIDE_COMPONENTS, terms, np.zeros(GUIDE_COMPONENTS))

    readers = [stem, guide] if guide else [stem]
    joined = np.vstack([reader.terms[features] for reader in readers])
    bands = len(matrix)
    if bands * (len(joined) + COMPONENTS) < features.channels * (bands + stem.channels):
        matrix = (matrix @ joined.T).astype(np.float32)
        features.channels = len(joined)
        picks = np.split(np.eye(len(joined)), [stem.channels])
        for reader, pick in zip(readers, picks, strict=False):
            reader.terms[features] = pick
    front = replace(model.front, matrix=matrix)
    return FusedNetwork(front, features, log_brightness, stem, logits, guide)


def network_graph(model: Model, card: ModelCard) -> onnx.ModelProto:
    """Return the FP32 graph of a model, with this card in it."""
    graph = GraphWriter()
    genotype = model.genotype
    fused = fuse_network(model)
    tensors, novelty = _write_inputs(graph, model, fused, card.radius)
    is_pooled = genotype.mode == "dense" and genotype.pool > 0
    if is_pooled:
        _halve(fused.logits, fill_vectors=fused.guide is None)
    for layer in in_order(fused.logits):
        if layer not in tensors:
            with graph.scope("stem" if layer is fused.stem else BODY):
                tensors[layer] = _write_layer(graph, layer, tensors)
    scores = tensors[fused.logits]
    if genotype.mode == "dense":
        scores = graph.crop(scores, genotype.reach, PLANES)
    if not is_pooled:
        return graph.finish(scores, model.inverse_temperature, novelty, card)
    guide = None
    if fused.guide:
        guide = graph.crop(_write_layer(graph, fused.guide, tensors), genotype.reach, PLANES)
    scores = write_window(graph, scores, guide, genotype.window, len(fused.logits.bias))
    return graph.finish(scores, 2 * model.inverse_temperature, novelty, card)


def network_work(model: Model) -> Work:
    """Count the trained and the front end's parameters, and the fused graph's multiply-adds."""
    genotype = model.genotype
    fused = fuse_network(model)
    bands, planes = shared_projection(fused.front, model.novelty).matrix.shape
    layers = in_order(fused.logits)

    front_parameters = model.front.matrix.size
    if genotype.front.kind == "bands":  # one factor for each band, beside the guide's columns
        front_parameters = bands * (1 + GUIDE_COMPONENTS * genotype.has_guide)
    trained_parameters = sum(weight.numel() for weight in model.network.parameters())

    novelty = model.novelty.front.matrix.shape[1] * (planes + len(model.novelty.centres))
    multiply_adds = bands * planes + novelty + sum(layer.multiply_adds for layer in layers)
    channels = 2 * bands + 2 * planes + sum(layer.channels for layer in layers)
    if genotype.mode == "patch":
        multiply_adds *= (2 * genotype.radius + 1) ** 2
    else:
        multiply_adds += window_multiply_adds(genotype.window, fused.logits.channels)
    if fused.guide:
        channels += 4 * (fused.logits.channels + GUIDE_COMPONENTS)
    return Work(trained_parameters + front_parameters, multiply_adds, 4 * channels)


def _write_inputs(
    graph: GraphWriter, model: Model, fused: FusedNetwork, radius: int
) -> tuple[dict[Layer, str], str]:
    """Write the front end, and return the tensors of the two input layers and of the novelty."""
    written = write_front(graph, fused.front, model.novelty, radius)
    for reader in filter(None, [fused.stem, fused.guide]):
        reader.terms[fused.features] = reader.terms[fused.features] @ written.to_features
    unused_rim = radius - model.genotype.read_radius  # version 1 cards may declare more
    tensors = {fused.features: graph.crop(written.planes, unused_rim, PLANES)}
    if written.brightness and model.genotype.front.log_brightness:
        low, high = model.network.brightness_range.tolist()
        with graph.scope("front"):
            brightness = graph.crop(written.brightness, unused_rim, PLANES)
            tensors[fused.log_brightness] = graph.op("Clip", graph.op("Log", brightness), low, high)
    else:  # data without a brightness has 1, whose logarithm adds nothing
        for reader in filter(None, [fused.stem, fused.guide]):
            reader.terms.pop(fused.log_brightness, None)
    return tensors, written.novelty


def _halve(logits: Mix, fill_vectors: bool) -> None:
    """Halve the logits, as votes need. ONNX Runtime's fast depthwise kernel takes 4 at a time."""
    spare = -logits.channels % 4 if fill_vectors else 0
    logits.terms = {
        source: np.pad(matrix / 2, ((0, spare), (0, 0))) for source, matrix in logits.terms.items()
    }
    logits.bias = np.pad(logits.bias / 2, (0, spare), constant_values=NEVER)


def _write_layer(graph: GraphWriter, layer: Layer, tensors: dict[Layer, str]) -> str:
    inputs = [tensors[source] for source in layer.sources]
    if isinstance(layer, Gate):
        return graph.op("Mul", *inputs)
    if isinstance(layer, Mean):
        return graph.op("GlobalAveragePool", *inputs)
    if isinstance(layer, Depthwise):
        pads = [layer.kernel.shape[-1] // 2] * 4
        kernels = layer.kernel[:, None]
        filtered = graph.conv(inputs[0], kernels, layer.bias, pads=pads, group=len(kernels))
        return graph.op("Relu", filtered)
    assert isinstance(layer, Mix)
    return _write_mix(graph, layer, inputs)


def _write_mix(graph: GraphWriter, layer: Mix, inputs: list[str]) -> str:
    """Write each term as its source, a run of its channels or a convolution, and their sum."""
    copies: list[str] = []
    products: list[str] = []
    for tensor, matrix in zip(inputs, layer.terms.values(), strict=True):
        first = int(np.abs(matrix[0]).argmax())
        if is_identity(matrix):
            copies.append(tensor)
        elif first + len(matrix) <= matrix.shape[1] and np.array_equal(
            matrix, np.eye(*matrix.shape, first)
        ):
            copies.append(graph.trim(tensor, 1, first, matrix.shape[1] - first - len(matrix)))
        else:
            products.append(graph.pointwise(tensor, matrix, None if products else layer.bias))
    result = reduce(partial(graph.op, "Add"), copies + products)
    if not products and layer.bias.any():
        result = graph.op("Add", result, layer.bias[:, None, None])
    return graph.op(layer.activation, result) if layer.activation else result
