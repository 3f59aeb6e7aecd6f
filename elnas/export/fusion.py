"""From torch modules to layers, with each batch norm folded into its convolution."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from elnas.network import operations
from elnas.network.layers import Depthwise, Gate, Layer, Mean, Mix, total
from elnas.network.network import Network


def lower(network: Network, features: Layer) -> tuple[Mix, Mix]:
    """The stem, and the classifier's logits: for each pixel in dense mode, for the patch else."""
    stem = _pointwise([features], network.stem, "Relu")
    before: Layer = stem
    last: Layer = stem
    for cell in network.cells:
        before, last = last, _cell(cell, before, last)
    if network.genotype.mode == "patch":
        last = Mean(last.channels, last)
    return stem, _linear(last, network.classifier)


def _cell(cell: Any, before: Layer, last: Layer) -> Layer:
    nodes: list[Layer] = [
        _pointwise([x], m) for x, m in zip((before, last), cell.inputs, strict=False)
    ]
    edges = defaultdict(list)
    for source, target, op in cell.wiring():
        edges[target].append((source, op))
    for inputs in edges.values():
        nodes.append(total([_operation(op, nodes[source]) for source, op in inputs]))
    return _pointwise([last, *nodes[2:]], cell.join, "Relu")


def _operation(op: operations.Operation, x: Layer) -> Layer:
    if isinstance(op, operations.InvertedResidual):
        wide = _depthwise(
            _normed([x], op.expand, op.expand_norm, "Relu"), op.kernel, op.kernel_norm
        )
        return total([x, _pointwise([wide], op.project)])
    if isinstance(op, operations.Spectral):
        return _normed([x], op.entry(), op.norm, "Relu")
    if isinstance(op, operations.Spatial):
        return _depthwise(x, op.kernel, op.norm)
    if isinstance(op, operations.SqueezeExcite):
        hidden = _linear(Mean(x.channels, x) if op.whole_patch else x, op.squeeze, "Relu")
        return Gate(x.channels, x, _linear(hidden, op.excite, "Sigmoid"))
    return x


def _array(tensor: Any) -> np.ndarray:
    return np.asarray(tensor.detach().cpu().double())


def _scale_and_shift(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    scale = _array(norm.weight) / np.sqrt(_array(norm.running_var) + norm.eps)
    return scale, _array(norm.bias) - scale * _array(norm.running_mean)


def _linear(x: Layer, linear: Any, activation: Literal["Relu", "Sigmoid"] | None = None) -> Mix:
    return Mix(linear.out_features, {x: _array(linear.weight)}, _array(linear.bias), activation)


def _pointwise(
    sources: Sequence[Layer], module: Any, activation: Literal["Relu"] | None = None
) -> Mix:
    return _normed(sources, module[0].weight, module[1], activation)


def _normed(
    sources: Sequence[Layer], weight: Any, norm: Any, activation: Literal["Relu"] | None
) -> Mix:
    scale, shift = _scale_and_shift(norm)
    ends = np.cumsum([source.channels for source in sources])
    blocks = np.split(scale[:, None] * _array(weight), ends[:-1], axis=1)
    return Mix(len(scale), dict(zip(sources, blocks, strict=True)), shift, activation)


def _depthwise(x: Layer, kernel: Any, norm: Any) -> Depthwise:
    scale, shift = _scale_and_shift(norm)
    return Depthwise(x.channels, x, scale[:, None, None] * _array(kernel), shift)
