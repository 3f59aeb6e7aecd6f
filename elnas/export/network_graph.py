"""A network as a list of fused layers and as an ONNX graph, and what it costs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from elnas.export.builder import ModelBuilder
from elnas.export.front_layers import add_front, shared_projection
from elnas.export.fusion import fuse, in_order
from elnas.export.head_graph import window_multiply_adds
from elnas.export.onnx_graph import write_onnx
from elnas.export.writer import Work
from elnas.features.front import FrontEnd
from elnas.features.novelty import COMPONENTS
from elnas.features.window import GUIDE_COMPONENTS, Window, round_weights
from elnas.network.blocks import to_array
from elnas.network.checkpoint import Model
from elnas.network.head import FAINTEST_VOTE
from elnas.network.lowered import Depthwise, Gate, Layer, Mean, Mix
from elnas.runtime.model import layers
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.fused_model import FusedModel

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


def network_layers(model: Model) -> FusedModel:
    """Return the list of layers that a model is exported as."""
    builder = ModelBuilder()
    genotype = model.genotype
    fused = fuse_network(model)
    positions, novelty = _add_inputs(builder, model, fused)
    is_pooled = genotype.mode == "dense" and genotype.pool > 0
    if is_pooled:
        _halve(fused.logits, fill_vectors=fused.guide is None)
    for layer in in_order(fused.logits):
        if layer not in positions:
            with builder.scope("stem" if layer is fused.stem else "body"):
                positions[layer] = _add_layer(builder, layer, positions)
    logits = positions[fused.logits]
    if not is_pooled:
        return builder.finish(logits, model.inverse_temperature, novelty)
    guide = _add_layer(builder, fused.guide, positions) if fused.guide else None
    scores = _add_window(builder, logits, guide, genotype.window, len(fused.logits.bias))
    return builder.finish(scores, 2 * model.inverse_temperature, novelty)


def network_graph(model: Model, card: ModelCard) -> onnx.ModelProto:
    """Return the FP32 graph of a model, with this card in it."""
    return write_onnx(network_layers(model), card)


def network_work(model: Model) -> Work:
    """Count the trained and the front end's parameters, and the fused graph's multiply-adds."""
    genotype = model.genotype
    fused = fuse_network(model)
    bands, planes = shared_projection(fused.front, model.novelty).matrix.shape
    body = in_order(fused.logits)

    front_parameters = model.front.matrix.size
    if genotype.front.kind == "bands":  # one factor for each band, beside the guide's columns
        front_parameters = bands * (1 + GUIDE_COMPONENTS * genotype.has_guide)
    trained_parameters = sum(weight.numel() for weight in model.network.parameters())

    novelty = model.novelty.front.matrix.shape[1] * (planes + len(model.novelty.centres))
    multiply_adds = bands * planes + novelty + sum(layer.multiply_adds for layer in body)
    channels = 2 * bands + 2 * planes + sum(layer.channels for layer in body)
    if genotype.mode == "patch":
        multiply_adds *= (2 * genotype.radius + 1) ** 2
    else:
        multiply_adds += window_multiply_adds(genotype.window, fused.logits.channels)
    if fused.guide:
        channels += 4 * (fused.logits.channels + GUIDE_COMPONENTS)
    return Work(trained_parameters + front_parameters, multiply_adds, 4 * channels)


def _add_inputs(
    builder: ModelBuilder, model: Model, fused: FusedNetwork
) -> tuple[dict[Layer, int], int]:
    """Add the front end, and return the positions of the two input layers and of the novelty."""
    front = add_front(builder, fused.front, model.novelty)
    for reader in filter(None, [fused.stem, fused.guide]):
        reader.terms[fused.features] = reader.terms[fused.features] @ front.to_features
    positions = {fused.features: front.planes}
    if front.brightness is not None and model.genotype.front.log_brightness:
        low, high = np.exp(model.network.brightness_range.tolist())
        with builder.scope("front"):
            logarithm = builder.add(layers.Log, front.brightness, low=low, high=high)
        positions[fused.log_brightness] = logarithm
    else:  # data without a brightness has 1, whose logarithm adds nothing
        for reader in filter(None, [fused.stem, fused.guide]):
            reader.terms.pop(fused.log_brightness, None)
    return positions, front.novelty


def _halve(logits: Mix, fill_vectors: bool) -> None:
    """Halve the logits, as votes need. ONNX Runtime's fast depthwise kernel takes 4 at a time."""
    spare = -logits.channels % 4 if fill_vectors else 0
    logits.terms = {
        source: np.pad(matrix / 2, ((0, spare), (0, 0))) for source, matrix in logits.terms.items()
    }
    logits.bias = np.pad(logits.bias / 2, (0, spare), constant_values=NEVER)


def _add_layer(builder: ModelBuilder, layer: Layer, positions: dict[Layer, int]) -> int:
    sources = [positions[source] for source in layer.sources]
    if isinstance(layer, Gate):
        return builder.add(layers.Product, *sources)
    if isinstance(layer, Mean):
        return builder.add(layers.PatchMean, *sources)
    if isinstance(layer, Depthwise):
        return builder.add(
            layers.Depthwise,
            *sources,
            kernel=layer.kernel,
            bias=layer.bias,
            in_cell=True,
            dilation=layer.dilation,
        )
    assert isinstance(layer, Mix)
    matrices = dict(zip(sources, layer.terms.values(), strict=True))
    return builder.mix(matrices, layer.bias, layer.activation)


def _add_window(
    builder: ModelBuilder, half_logits: int, guide: int | None, window: Window, channels: int
) -> int:
    """Add the votes and their window, and return the pooled logits, halved like the input."""
    votes = builder.add(layers.Votes, half_logits)
    if guide is None:
        kernel = np.tile(round_weights(window.radius, window.decay), (channels, 1, 1))
        pooled = builder.add(layers.Depthwise, votes, kernel=kernel, bias=np.zeros(channels))
    else:
        pooled = builder.add(layers.EdgeWindow, votes, guide, **window._asdict())
    return builder.add(layers.Log, pooled, low=FAINTEST_VOTE)
