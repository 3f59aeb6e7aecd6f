"""The supernet: every edge is a mixture of operations, until it is decided or pruned."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from elnas.network.genotype import EDGES, NODES, Edge, Genotype, longest_path
from elnas.network.network import Cell, Network, edge_key
from elnas.network.operations import OPERATIONS, OPS
from elnas.search import equations


class Slot(NamedTuple):
    """An edge of a searched cell."""

    cell: int
    edge: int  # the index into EDGES


class MixedOp(nn.Module):
    """Equation 2. `weights` has an entry for each operation, or is None once the edge is decided.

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
        return torch.tensordot(self.weights, self._outputs[ops], 1)


class OpenEdges(NamedTuple):
    """The undecided edges as tensors on the device, so that a step copies nothing from the host."""

    rows: Tensor  # of alpha, with its cells flattened
    blocked: Tensor  # bool [edges, ops]
    columns: list[Tensor]  # for each edge, its operations' positions in `Supernet.ops`


class Supernet(Network):
    """In patch mode both cells share one architecture, as in the paper.

    In dense mode each cell has its own, no path may look beyond `max_reach`, and the edges that
    leave one node share their operations' weights, which makes a pass far quicker.

    A `chain` searches one cell, in which each node takes an operation on the node before it and a
    skip from the first input. Reaches then add up, and a pass takes a quarter of the time.
    """

    def __init__(
        self,
        base: Genotype,
        features: int,
        classes: int,
        names: Sequence[str],
        max_reach: int = 0,
        chain: bool = False,
    ) -> None:
        super().__init__(base, features, classes)
        self._is_patch = base.mode == "patch"
        self._max_reach = max_reach
        searched = 1 if self._is_patch or chain else 2
        self.ops = (*OPS, *(name for name in names if name not in OPS))  # the columns of alpha
        self.alpha = nn.Parameter(torch.zeros(searched, len(EDGES), len(self.ops)))
        self.decided: dict[Slot, str] = {}
        self.open: dict[Slot, list[str]] = {}
        for cell in range(searched):
            for edge, (source, target) in enumerate(EDGES):
                if not chain or source == target - 1:
                    self.open[Slot(cell, edge)] = list(names)
                elif source == 0:
                    self.decided[Slot(cell, edge)] = "skip"
        self._wired = len(self.decided)
        self.decisions = 2 * NODES - self._wired  # that each searched cell takes
        self._outputs: dict[object, Tensor] = {}
        for cell in range(1 if chain else 2):
            self.cells[cell] = self._mixed_cell(names)
        self._mask_what_no_longer_fits()

    @torch.no_grad()
    def favour(self, names: Sequence[str], logit: float) -> None:
        """Give each open edge in turn a head start for one operation."""
        for slot, name in zip(self.open, names, strict=False):
            self.alpha[slot.cell, slot.edge, self.ops.index(name)] = logit

    @property
    def decisions_made(self) -> int:
        """The decisions so far, in each searched cell."""
        return (len(self.decided) - self._wired) // len(self.alpha)

    def open_alpha(self) -> Tensor:
        """Return the open edges' parameters, with -inf for operations that they may not take."""
        edges = self._open_edges
        return self.alpha.flatten(0, 1)[edges.rows].masked_fill(edges.blocked, -torch.inf)

    def delta(self, cell: int) -> float:
        """Return the factor on a cell's skips, from the number that it has chosen so far."""
        skips = sum(slot.cell == cell and op == "skip" for slot, op in self.decided.items())
        return equations.skip_factor(skips - self._wired)

    def mix(self, regularise: bool) -> None:
        """Give the open edges their weights. It must come before each pass."""
        self._outputs.clear()
        shares = self.open_alpha().softmax(-1)
        by_cell = [
            equations.regularise_skip(shares, self.delta(cell) if regularise else 1)
            for cell in range(len(self.alpha))
        ]
        for row, (slot, columns) in enumerate(
            zip(self.open, self._open_edges.columns, strict=True)
        ):
            for edges, key in self._places(slot):
                edges[key].weights = by_cell[slot.cell][row, columns]

    def release(self) -> None:
        """Drop the last pass's autograd graph, which must not live on into a CUDA capture."""
        self._outputs.clear()
        for slot in self.open:
            for edges, key in self._places(slot):
                edges[key].weights = None

    @torch.no_grad()
    def best_edge(self, cell: int) -> tuple[Slot, list[str]]:
        """Return the open edge with the highest score, and its operations from the strongest down.

        A kept edge is never `none`. In dense mode, that operation does not win an edge its turn.
        """
        slots = [slot for slot in self.open if slot.cell == cell]
        alpha = self.open_alpha().cpu()[[slot.cell == cell for slot in self.open]]
        score = equations.edge_scores if self._is_patch else equations.kept_edge_scores
        scores = score(alpha)
        best = int(scores.argmax())
        ranked = [self.ops[index] for index in alpha[best].argsort(descending=True, stable=True)]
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
        vars(self).pop("_open_edges", None)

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
        for cell in range(len(self.alpha)):
            edges = []
            for node in range(2, 2 + NODES):
                slots = _slots_into(cell, node)
                slots.sort(key=lambda slot: (slot not in chosen, slot not in self.open))
                for slot in sorted(slots[:2]):
                    op = chosen.get(slot, "skip")
                    edges.append(Edge(source=EDGES[slot.edge][0], target=node, op=op))
            cells.append(tuple(edges))
        return 2 * cells if self._is_patch else [*cells, ()][:2]

    @torch.no_grad()
    def start_from(self, plain: Network) -> None:
        """Take trained plain layers as the main path, to which the nodes add nothing at first.

        The path keeps its batch statistics, which those of a small batch would swamp with noise.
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

    @cached_property
    def _open_edges(self) -> OpenEdges:
        device = self.alpha.device
        rows = [slot.cell * len(EDGES) + slot.edge for slot in self.open]
        blocked = [[op not in names for op in self.ops] for names in self.open.values()]
        columns = [
            [self.ops.index(op) for op in names if op != "none"] for names in self.open.values()
        ]
        return OpenEdges(
            torch.tensor(rows, device=device),
            torch.tensor(blocked, device=device),
            [torch.tensor(own, device=device) for own in columns],
        )

    def _mixed_cell(self, names: Sequence[str]) -> Cell:
        banks: dict[object, dict[str, nn.Module]] = {}
        edges: list[tuple[int, int, nn.Module]] = []
        for index, (source, target) in enumerate(EDGES):
            if Slot(0, index) in self.decided:
                edges.append((source, target, self.edge_module("skip")))
            elif Slot(0, index) in self.open:
                owner = (source, target) if self._is_patch else source
                if owner not in banks:
                    banks[owner] = {
                        name: self.edge_module(name) for name in names if name != "none"
                    }
                edges.append((source, target, MixedOp(banks[owner], self._outputs)))
        return Cell(self.genotype.width, self.genotype.node_width, edges)

    def _places(self, slot: Slot) -> list[tuple[Any, str]]:
        """Return where an edge's modules are: in one cell, or in patch mode in both."""
        cells = self.cells if self._is_patch else [self.cells[slot.cell]]
        return [(cell.edges, edge_key(*EDGES[slot.edge])) for cell in cells]

    def _mask_what_no_longer_fits(self) -> None:
        if self._is_patch:
            return
        for slot, names in self.open.items():
            for name in [name for name in names if name != "none" and OPERATIONS[name].reach]:
                if self.reach_with({slot: name}) > self._max_reach:
                    names.remove(name)
                    for edges, key in self._places(slot):
                        del edges[key].ops[name]


def _slots_into(cell: int, node: int) -> list[Slot]:
    return [Slot(cell, index) for index, (_, target) in enumerate(EDGES) if target == node]
