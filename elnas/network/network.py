"""The network of a genotype: stem, two cells and a pooling head, on `[N, H, W, features]`."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from elnas.features.window import window_weights
from elnas.network.genotype import NODES, Genotype
from elnas.network.operations import OPERATIONS, Pointwise, depthwise

FAINTEST_VOTE = 1e-12


class Cell(nn.Module):
    """Nodes sum their edges. A 1×1 layer joins them with the previous layer's output."""

    def __init__(self, width: int, node_width: int, edges: Iterable[tuple[int, int, nn.Module]]):
        super().__init__()
        self.edges = nn.ModuleDict({f"{target}-{source}": op for source, target, op in edges})
        searched = bool(self.edges)
        self.inputs = nn.ModuleList(Pointwise(width, node_width) for _ in range(2 * searched))
        self.join = Pointwise(width + searched * NODES * node_width, width)

    def wiring(self) -> list[tuple[int, int, nn.Module]]:
        """(source, target, operation), in an order in which they can be computed."""
        return [(int(key[2]), int(key[0]), self.edges[key]) for key in sorted(self.edges)]

    def forward(self, before: Tensor, last: Tensor) -> Tensor:
        if not self.edges:
            return self.join(last).relu()
        nodes = {0: self.inputs[0](before), 1: self.inputs[1](last)}
        for source, target, op in self.wiring():
            output = op(nodes[source])
            nodes[target] = nodes[target] + output if target in nodes else output
        return self.join(torch.cat([last, *list(nodes.values())[2:]], -1)).relu()


class Network(nn.Module):
    """Gives logits `[N, H - 2r, W - 2r, classes]`.

    In patch mode the head is the paper's global average. In dense mode every pixel votes with the
    root of its class probabilities, and the head averages the votes of a centred window. That
    lies between averaging logits, which one foreign pixel can sway, and averaging probabilities.
    """

    window: Tensor

    def __init__(self, genotype: Genotype, features: int, classes: int) -> None:
        super().__init__()
        self.genotype, self.reach, patch = genotype, genotype.reach, genotype.mode == "patch"
        width, narrow = genotype.width, genotype.node_width
        self.stem = Pointwise(features, width)
        self.cells = nn.ModuleList(
            Cell(
                width, narrow, ((e.source, e.target, OPERATIONS[e.op](narrow, patch)) for e in cell)
            )
            for cell in genotype.cells
        )
        self.classifier = nn.Linear(width, classes)
        weights = torch.from_numpy(window_weights(genotype.pool, genotype.decay))
        self.register_buffer("window", weights, persistent=False)

    @property
    def unused_margin(self) -> int:
        """The rim of a window that cannot reach the result."""
        dense = self.genotype.mode == "dense"
        return dense * (self.genotype.radius - self.reach - self.genotype.pool)

    def trunk(self, x: Tensor) -> Tensor:
        before = last = self.stem(x).relu()
        for cell in self.cells:
            before, last = last, cell(before, last)
        return last

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.trunk(crop(features, self.unused_margin))
        if self.genotype.mode == "patch":
            return self.classifier(hidden.mean((1, 2), keepdim=True)).float()
        logits = self.classifier(crop(hidden, self.reach)).float()
        if not self.genotype.pool:
            return logits
        with torch.autocast(logits.device.type, enabled=False):
            return from_votes(depthwise(to_votes(logits), self.window[None], pad=False))


def crop(x: Tensor, margin: int) -> Tensor:
    return x[:, margin:-margin, margin:-margin] if margin else x


def to_votes(logits: Tensor) -> Tensor:
    return (logits.log_softmax(-1) / 2).exp()


def from_votes(votes: Tensor) -> Tensor:
    return 2 * votes.clamp(min=FAINTEST_VOTE).log()
