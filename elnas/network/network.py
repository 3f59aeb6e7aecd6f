"""The network of a genotype: a stem, two cells and a head, on `[N, H, W, features]`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from elnas.features.window import GUIDE_COMPONENTS
from elnas.network.blocks import Linear, Pointwise, crop
from elnas.network.genotype import NODES, Genotype
from elnas.network.head import from_votes, pool_votes, to_votes
from elnas.network.lowered import Layer, Mean, Mix, total
from elnas.network.operations import OPERATIONS, Operation


class EdgeModule(nn.ModuleDict):
    """An operation together with its weights."""

    def __init__(self, operation: Operation, width: int, patch_mode: bool) -> None:
        super().__init__(operation.build(width, patch_mode))
        self.operation = operation
        self.patch_mode = patch_mode

    def forward(self, x: Tensor) -> Tensor:
        return self.operation.forward(self, x)

    def lower(self, x: Layer) -> Layer:
        return self.operation.lower(self, x)


class Cell(nn.Module):
    """Nodes sum their edges. A 1×1 layer joins them with the previous layer's output.

    Without edges, a cell is that layer alone.
    """

    def __init__(self, width: int, node_width: int, edges: Iterable[tuple[int, int, nn.Module]]):
        super().__init__()
        self.edges = nn.ModuleDict({edge_key(source, target): op for source, target, op in edges})
        self.inputs: Any = nn.ModuleList()
        joined_width = width
        if self.edges:
            self.inputs.extend(Pointwise(width, node_width) for _ in range(2))
            joined_width += NODES * node_width
        self.join = Pointwise(joined_width, width)

    def forward(self, before: Tensor, last: Tensor) -> Tensor:
        if not self.edges:
            return self.join.rectified(last)
        nodes = [self.inputs[0](before), self.inputs[1](last)]
        for edges in self._edges_by_node():
            first, *others = (op(nodes[source]) for source, op in edges)
            nodes.append(sum(others, first))
        return self.join.rectified(torch.cat([last, *nodes[2:]], -1))

    def lower(self, before: Layer, last: Layer) -> Layer:
        if not self.edges:
            return self.join.lower([last], "Relu")
        nodes = [self.inputs[0].lower([before]), self.inputs[1].lower([last])]
        for edges in self._edges_by_node():
            nodes.append(total([op.lower(nodes[source]) for source, op in edges]))
        return self.join.lower([last, *nodes[2:]], "Relu")

    def _edges_by_node(self) -> Iterator[list[tuple[int, Any]]]:
        """Yield the (source, operation) pairs of each node in turn."""
        for _, keys in groupby(sorted(self.edges), key=lambda key: key.partition("-")[0]):
            yield [(int(key.partition("-")[2]), self.edges[key]) for key in keys]


class Network(nn.Module):
    """Gives logits `[N, H - 2r, W - 2r, classes]`, where r is the genotype's `read_radius`.

    In patch mode the head is the paper's global average, and in dense mode that of `network.head`.
    The features are the front end's: first the window's guide if there is one, and last
    `1 - 1 / brightness` if brightness is divided out.
    """

    brightness_range: Tensor  # of the logarithm, in training
    guide_brightness: Tensor  # what the logarithm adds to each component of the guide

    def __init__(self, genotype: Genotype, features: int, classes: int) -> None:
        super().__init__()
        self.genotype = genotype
        self.reach = genotype.reach
        self.stem = Pointwise(features, genotype.width)
        self.cells: Any = nn.ModuleList()
        for cell in genotype.cells:
            edges = [(edge.source, edge.target, self.edge_module(edge.op)) for edge in cell]
            self.cells.append(Cell(genotype.width, genotype.node_width, edges))
        self.classifier = Linear(genotype.width, classes)
        if genotype.front.log_brightness:
            self.register_buffer("brightness_range", torch.tensor([-1.0, 1.0]))
        if genotype.front.log_brightness and genotype.has_guide:
            self.register_buffer("guide_brightness", torch.zeros(GUIDE_COMPONENTS))

    def edge_module(self, name: str) -> EdgeModule:
        return EdgeModule(OPERATIONS[name], self.genotype.node_width, self.genotype.mode == "patch")

    def forward(self, features: Tensor, dropout: Tensor | float = 1.0) -> Tensor:
        """In patch mode, `dropout` multiplies the averaged channels."""
        if self.genotype.mode == "patch":
            hidden = self._hidden(features).mean((1, 2), keepdim=True)
            return self.classifier(hidden * dropout).float()
        return self.pool(self.pixel_logits(features), features)

    def pixel_logits(self, features: Tensor, rim: int | None = None) -> Tensor:
        """Return each pixel's logits before the window, without the rim that the cells need.

        A narrower `rim` also keeps pixels whose surroundings are partly zero padding.
        """
        hidden = crop(self._hidden(features), self.reach if rim is None else rim)
        return self.classifier(hidden).float()

    def pool(self, pixel_logits: Tensor, features: Tensor) -> Tensor:
        """Return the logits after the window, given those of `pixel_logits(features)`."""
        if not self.genotype.pool:
            return pixel_logits
        with torch.autocast(features.device.type, enabled=False):
            guide = self.guide(crop(features, self.reach))
            return from_votes(pool_votes(to_votes(pixel_logits), guide, self.genotype.window))

    def guide(self, features: Tensor) -> Tensor:
        """Return the components in which the window compares pixels."""
        guide = features[..., :GUIDE_COMPONENTS]
        if self.genotype.front.log_brightness and self.genotype.has_guide:
            guide = guide + self._log_brightness(features) * self.guide_brightness
        return guide

    def lower(self, inputs: list[Layer]) -> tuple[Mix, Mix]:
        """Return the stem and the classifier as plain layers, whose sources hold the rest."""
        stem = self.stem.lower(inputs, "Relu")
        before: Layer = stem
        last: Layer = stem
        for cell in self.cells:
            before, last = last, cell.lower(before, last)
        if self.genotype.mode == "patch":
            last = Mean(last.channels, last)
        return stem, self.classifier.lower(last)

    def _hidden(self, features: Tensor) -> Tensor:
        if self.genotype.front.log_brightness:
            features = torch.cat([features[..., :-1], self._log_brightness(features)], -1)
        before = last = self.stem.rectified(features)
        for cell in self.cells:
            before, last = last, cell(before, last)
        return last

    def _log_brightness(self, features: Tensor) -> Tensor:
        logarithm = -(1 - features[..., -1:]).clamp(min=1e-9).log()
        return logarithm.clamp(self.brightness_range[0], self.brightness_range[1])


def edge_key(source: int, target: int) -> str:
    """Return the name of an edge's weights, which sorts by node."""
    return f"{target}-{source}"
