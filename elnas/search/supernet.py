"""The supernet: every edge is a mixture of operations, until it is decided or pruned."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from elnas.network.genotype import EDGES, Edge, Genotype, longest_path
from elnas.network.network import Cell, Network, edge_key
from elnas.network.operations import OPERATIONS, OPS
from elnas.search import equations

TILE_RIM = 2  # pixels at the rim of a tile, which only give context to the others


class Slot(NamedTuple):
    """An edge of a searched cell."""

    cell: int
    edge: int  # the index into EDGES


class MixedOp(nn.Module):
    """Equation 2. `weights` has an entry for each of `OPS`, or is None once the edge is decided.

    Edges that share operations also share `outputs`, which holds them for one pass.
    """

    def __init__(self, ops: Mapping[str, nn.Module], outputs: dict[object, Tensor]) -> None:
        super().__init__()
        self.ops = nn.ModuleDict(ops)
        self.weights: Tensor | None = None
        self._outputs = outputs

    def forward(self, x: Tensor) -> Tensor:
        ops = tuple(self.ops.values())
        for op in ops:
            if op not in self._outputs:
                self._outputs[op] = op(x)
        if self.weights is None:
            return self._outputs[ops[0]]
        if ops not in self._outputs:
            self._outputs[ops] = torch.stack([self._outputs[op] for op in ops])
        weights = self.weights[[OPS.index(name) for name in self.ops]]
        return torch.tensordot(weights, self._outputs[ops], 1)


class Supernet(Network):
    """In patch mode both cells share one architecture, as in the paper.

    In dense mode each cell has its own, no path may look beyond the genotype's radius, and the
    edges that leave one node share their operations' weights, which makes a pass far quicker.
    """

    def __init__(self, base: Genotype, features: int, classes: int, names: Sequence[str]) -> None:
        super().__init__(base, features, classes)
        is_patch = base.mode == "patch"
        self.reach = min(base.radius, TILE_RIM)
        self.alpha = nn.Parameter(torch.zeros(1 if is_patch else 2, len(EDGES), len(OPS)))
        self.decided: dict[Slot, str] = {}
        self.open = {
            Slot(cell, edge): list(names)
            for cell in range(len(self.alpha))
            for edge in range(len(EDGES))
        }
        self._outputs: dict[object, Tensor] = {}
        self.cells = nn.ModuleList(self._mixed_cell(names, not is_patch) for _ in range(2))
        self._mask_what_no_longer_fits()

    def open_slots(self, cell: int) -> list[Slot]:
        return [slot for slot in self.open if slot.cell == cell]

    def open_alpha(self, slots: Sequence[Slot]) -> Tensor:
        """Return these edges' parameters, with -inf for the operations that they may not take."""
        allowed = torch.tensor([[op in self.open[slot] for op in OPS] for slot in slots])
        rows = self.alpha[[slot.cell for slot in slots], [slot.edge for slot in slots]]
        return rows.masked_fill(~allowed.to(rows.device), -torch.inf)

    def delta(self, cell: int) -> float:
        """Return the factor on a cell's skips, from the number that it has chosen so far."""
        skips = sum(slot.cell == cell and op == "skip" for slot, op in self.decided.items())
        return equations.skip_factor(skips)

    def mix(self, regularise: bool) -> None:
        """Give the open edges their weights. It must come before each pass."""
        self._outputs.clear()
        for cell in range(len(self.alpha)):
            if slots := self.open_slots(cell):
                weights = self.open_alpha(slots).softmax(-1)
                weights = equations.regularise_skip(weights, self.delta(cell) if regularise else 1)
                for slot, row in zip(slots, weights.unbind(), strict=True):
                    for edges, key in self._places(slot):
                        edges[key].weights = row

    @torch.no_grad()
    def best_edge(self, cell: int) -> tuple[Slot, list[str]]:
        """Return the open edge with the highest score, and its operations from the strongest down.

        A kept edge is never `none`. In dense mode, that operation does not win an edge its turn.
        """
        slots = self.open_slots(cell)
        alpha = self.open_alpha(slots)
        is_patch = self.genotype.mode == "patch"
        scores = equations.edge_scores(alpha) if is_patch else equations.kept_edge_scores(alpha)
        best = int(scores.argmax())
        ranked = [OPS[index] for index in alpha[best].argsort(descending=True, stable=True)]
        return slots[best], [op for op in ranked if op != "none" and op in self.open[slots[best]]]

    def decide(self, slot: Slot, name: str) -> None:
        """Fix an edge. A node that now has two inputs loses its other edges, and their weights."""
        del self.open[slot]
        self.decided[slot] = name
        for edges, key in self._places(slot):
            edges[key] = MixedOp({name: edges[key].ops[name]}, self._outputs)
        siblings = _slots_into(slot.cell, EDGES[slot.edge][1])
        if sum(other in self.decided for other in siblings) == 2:
            for other in [other for other in siblings if other in self.open]:
                del self.open[other]
                for edges, key in self._places(other):
                    del edges[key]
        self._mask_what_no_longer_fits()

    def reach_with(self, more: Mapping[Slot, str]) -> int:
        """Return how far the decided edges and `more` look. Open edges link without reach."""
        chosen = dict.fromkeys(self.open, "skip") | self.decided | dict(more)
        cells: list[list[tuple[int, int, int]]] = [[], []]
        for slot, name in chosen.items():
            cells[slot.cell].append((*EDGES[slot.edge], OPERATIONS[name].reach))
        return longest_path(cells)

    def cells_with(self, more: Mapping[Slot, str]) -> list[tuple[Edge, ...]]:
        """Return both cells with the decided edges and `more`, and skips for what a node lacks."""
        chosen = self.decided | dict(more)
        cells = []
        for cell in range(2):
            edges = []
            for node in sorted({target for _, target in EDGES}):
                slots = _slots_into(cell % len(self.alpha), node)
                for slot in sorted(sorted(slots, key=lambda slot: slot not in chosen)[:2]):
                    op = chosen.get(slot, "skip")
                    edges.append(Edge(source=EDGES[slot.edge][0], target=node, op=op))
            cells.append(tuple(edges))
        return cells

    @torch.no_grad()
    def start_from(self, plain: Network) -> None:
        """Take trained plain layers as the main path, to which the nodes add nothing at first.

        The path keeps its batch statistics, which those of a few tiles would swamp with noise.
        """
        self.stem.load_state_dict(plain.stem.state_dict())
        self.classifier.load_state_dict(plain.classifier.state_dict())
        self.stem.requires_grad_(False).eval()
        for cell, trained in zip(self.cells, plain.cells, strict=True):
            linear, norm = cell.join
            linear.weight.zero_()
            linear.weight[:, : self.genotype.width] = trained.join[0].weight
            norm.load_state_dict(trained.join[1].state_dict())
            norm.eval()

    def _mixed_cell(self, names: Sequence[str], share_by_source: bool) -> Cell:
        banks: dict[object, dict[str, nn.Module]] = {}
        edges = []
        for source, target in EDGES:
            owner = source if share_by_source else (source, target)
            if owner not in banks:
                banks[owner] = {name: self.edge_module(name) for name in names if name != "none"}
            edges.append((source, target, MixedOp(banks[owner], self._outputs)))
        return Cell(self.genotype.width, self.genotype.node_width, edges)

    def _places(self, slot: Slot) -> list[tuple[Any, str]]:
        """Return where an edge's modules are: in one cell, or in patch mode in both."""
        cells = list(self.cells)[slot.cell :: len(self.alpha)]
        return [(cell.edges, edge_key(*EDGES[slot.edge])) for cell in cells]

    def _mask_what_no_longer_fits(self) -> None:
        if self.genotype.mode == "patch":
            return
        for slot, names in self.open.items():
            for name in [name for name in names if name != "none" and OPERATIONS[name].reach]:
                if self.reach_with({slot: name}) > self.genotype.radius:
                    names.remove(name)
                    for edges, key in self._places(slot):
                        del edges[key].ops[name]


def _slots_into(cell: int, node: int) -> list[Slot]:
    return [Slot(cell, index) for index, (_, target) in enumerate(EDGES) if target == node]
