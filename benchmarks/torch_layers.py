"""A model's fused layers in torch, so that `torch.compile` gets the same work as the engines."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from elnas.runtime.model import layers
from elnas.runtime.model.onnx_file import OnnxFile

ACTIVATIONS = {None: lambda x: x, "Relu": torch.relu, "Sigmoid": torch.sigmoid, "Abs": torch.abs}


class FusedLayers(nn.Module):
    """Takes `[N, H+2r, W+2r, bands]` to classes, confidence, novelty and probabilities."""

    def __init__(self, file: OnnxFile, device: str) -> None:
        super().__init__()
        self._model = model = file.fused_model
        self._radius = file.card.radius
        self._classes = len(file.card.classes)

        def tensor(array: np.ndarray | None) -> Tensor | None:
            return None if array is None else torch.tensor(array, device=device)

        self._weights = [
            {name: tensor(value) for name, value in layer if isinstance(value, np.ndarray)}
            for layer in model.layers
        ]
        self._matrices = [
            [tensor(term.matrix) for term in layer.terms] if isinstance(layer, layers.Mix) else []
            for layer in model.layers
        ]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        results: list[Tensor] = []
        for index, layer in enumerate(self._model.layers):
            sources = [results[source] for source in layer.sources] or [pixels]
            rows = min(source.shape[1] for source in sources)
            results.append(self._apply_layer(index, [_centre(x, rows) for x in sources]))
        rows = pixels.shape[1] - 2 * self._radius
        scores = _centre(results[self._model.scores], rows)[..., : self._classes]
        probabilities = (scores * self._model.inverse_temperature).softmax(-1)
        confidence, classes = probabilities.max(-1)
        novelty = _centre(results[self._model.novelty], rows)[..., 0]
        return classes.int(), confidence, novelty, probabilities

    def _apply_layer(self, index: int, sources: list[Tensor]) -> Tensor:
        layer = self._model.layers[index]
        own: dict = self._weights[index]
        x = sources[0]
        if isinstance(layer, layers.Project):
            return (x - own["mean"]) @ own["matrix"]
        if isinstance(layer, layers.Mix):
            y = own["bias"]
            for term, matrix, x in zip(layer.terms, self._matrices[index], sources, strict=True):
                picked = slice(term.first, term.first + len(layer.bias))
                y = y + (x[..., picked] if matrix is None else F.linear(x, matrix))
            return ACTIVATIONS[layer.activation](y)
        if isinstance(layer, layers.Depthwise):
            kernel = own["kernel"][:, None]
            planes = x.movedim(3, 1)
            y = F.conv2d(planes, kernel, own["bias"], dilation=layer.dilation, groups=len(kernel))
            y = y.movedim(1, 3)
            return y.relu() if layer.in_cell else y
        if isinstance(layer, layers.EdgeWindow):
            across = _edge_sum(layer, x, sources[1], 2)
            return _edge_sum(layer, across, sources[1].narrow(2, layer.radius, across.shape[2]), 1)
        return _pointwise(layer, *sources)


def _pointwise(layer: layers.AnyLayer, x: Tensor, *others: Tensor) -> Tensor:
    if isinstance(layer, layers.Brightness):
        return (1 + x[..., -1:]).clamp(min=layer.darkest)
    if isinstance(layer, layers.Log):
        return x.clamp(layer.low, layer.high).log()
    if isinstance(layer, layers.Gaussians):
        return torch.stack([weight * (-rate * x).exp() for rate, weight in layer.terms]).sum(0)
    if layer.kind == "votes":
        return (2 * x).softmax(-1).sqrt()
    if layer.kind == "minimum":
        return x.amin(-1, keepdim=True)
    if layer.kind == "squared_length":
        return x.square().sum(-1, keepdim=True)
    return x / others[0] if layer.kind == "divide" else x * others[0]


def _edge_sum(window: layers.EdgeWindow, x: Tensor, guide: Tensor, axis: int) -> Tensor:
    length = x.shape[axis] - 2 * window.radius
    centre = guide.narrow(axis, window.radius, length)
    total = torch.zeros_like(x.narrow(axis, 0, length))
    for tap in range(2 * window.radius + 1):
        contrast = (guide.narrow(axis, tap, length) - centre).square().sum(-1, keepdim=True)
        weight = (-window.decay * abs(tap - window.radius) - window.edge_stop * contrast).exp()
        total = total + weight * x.narrow(axis, tap, length)
    return total


def _centre(x: Tensor, rows: int) -> Tensor:
    """Crop a result to so many rows, and its columns by as much."""
    rim = (x.shape[1] - rows) // 2
    return x[:, rim : x.shape[1] - rim, rim : x.shape[2] - rim]
