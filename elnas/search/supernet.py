"""The supernet: every edge a mixture of operations, until it is decided or pruned."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from elnas.network.genotype import EDGES, OPS, REACH, Edge, Genotype, OpName, longest_path
from elnas.network.network import Cell, Network
from elnas.network.operations import OPERATIONS, Operation
from elnas.search import equations

Slot = tuple[int, int]  # a searched cell, and the index of one of its edges


class MixedOp(nn.Module):
    """Equation 2. `weights` has one entry for each of `OPS`, and is set before each pass."""

    weights: Tensor

    def __init__(self, names: Sequence[OpName], width: int, patch: bool) -> None:
        super().__init__()
        self.ops = nn.ModuleDict({n: OPERATIONS[n](width, patch) for n in names if n != "none"})

    def forward(self, x: Tensor) -> Tensor:
        ops = {name: op for name, op in self.ops.items() if isinstance(op, Operation)}
        entries = {name: entry for name, op in ops.items() if (entry := op.entry()) is not None}
        entered = dict.fromkeys(ops, x)
        if entries:
            joined = F.linear(x, torch.cat(list(entries.values())))
            entered.update(
                zip(entries, joined.split([len(e) for e in entries.values()], -1), strict=True)
            )
        weights = dict(zip(map(str, OPS), self.weights.unbind(), strict=True))
        first, *rest = ((weights[name], op.finish(x, entered[name])) for name, op in ops.items())
        total = torch.mul(*first)
        for weight, output in rest:
            total = total.addcmul(weight, output)
        return total


class Supernet(Network):
    """In patch mode both cells share one architecture, as in the paper.

    In dense mode each has its own, and no path through them may look further than `reach`.
    """

    def __init__(
        self, base: Genotype, features: int, classes: int, names: Sequence[OpName], reach: int
    ) -> None:
        super().__init__(base, features, classes)
        self.reach, patch = reach, base.mode == "patch"
        self.alpha = nn.Parameter(torch.zeros(1 if patch else 2, len(EDGES), len(OPS)))
        self.decided: dict[Slot, OpName] = {}
        self.open = {(c, e): list(names) for c in range(len(self.alpha)) for e in range(len(EDGES))}
        self.cells = nn.ModuleList(
            Cell(
                base.width,
                base.node_width,
                ((*edge, MixedOp(names, base.node_width, patch)) for edge in EDGES),
            )
            for _ in range(2)
        )
        self._mask_what_no_longer_fits()

    def open_alpha(self, slots: Sequence[Slot]) -> Tensor:
        """These edges' parameters, with -inf for the operations that they may not take."""
        allowed = torch.tensor([[op in self.open[slot] for op in OPS] for slot in slots])
        rows = self.alpha[[cell for cell, _ in slots], [edge for _, edge in slots]]
        return rows.masked_fill(~allowed.to(rows.device), -torch.inf)

    def delta(self, cell: int) -> float:
        skips = sum(c == cell and op == "skip" for (c, _), op in self.decided.items())
        return equations.skip_factor(skips)

    def mix(self, regularise: bool) -> None:
        """Give the open edges their weights for the next pass."""
        for cell in range(len(self.alpha)):
            if slots := self.open_slots(cell):
                weights = self.open_alpha(slots).softmax(-1)
                weights = equations.regularise_skip(weights, self.delta(cell) if regularise else 1)
                for slot, row in zip(slots, weights.unbind(), strict=True):
                    for edges, key in self._places(slot):
                        edges[key].weights = row

    def open_slots(self, cell: int) -> list[Slot]:
        return [slot for slot in self.open if slot[0] == cell]

    @torch.no_grad()
    def best_edge(self, cell: int) -> tuple[Slot, OpName]:
        """The open edge with the highest score, and its strongest operation other than none."""
        slots = self.open_slots(cell)
        alpha = self.open_alpha(slots)
        best = int(equations.edge_scores(alpha).argmax())
        alpha[best, equations.NONE] = -torch.inf
        return slots[best], OPS[int(alpha[best].argmax())]

    def decide(self, slot: Slot, name: OpName) -> None:
        """Fix an edge. A node that now has two inputs loses its other edges, and their weights."""
        del self.open[slot]
        self.decided[slot] = name
        for edges, key in self._places(slot):
            edges[key] = edges[key].ops[name]
        siblings = [(slot[0], e) for e, edge in enumerate(EDGES) if edge[1] == EDGES[slot[1]][1]]
        if sum(other in self.decided for other in siblings) == 2:
            for other in siblings:
                for edges, key in self._places(other) if self.open.pop(other, None) else ():
                    del edges[key]
        self._mask_what_no_longer_fits()

    def result(self) -> Genotype:
        cells = [
            tuple(
                Edge(source=EDGES[e][0], target=EDGES[e][1], op=op)
                for (c, e), op in sorted(self.decided.items())
                if c == cell % len(self.alpha)
            )
            for cell in range(2)
        ]
        return self.genotype.changed(cells=cells)

    def _places(self, slot: Slot) -> list[tuple[Any, str]]:
        (source, target), cells = EDGES[slot[1]], list(self.cells)[slot[0] :: len(self.alpha)]
        return [(cell.edges, f"{target}-{source}") for cell in cells]

    def _mask_what_no_longer_fits(self) -> None:
        """Open edges count as links without reach, so a pointwise operation always fits."""
        if self.genotype.mode == "patch":
            return
        reaches = dict.fromkeys(self.open, 0) | {s: REACH[op] for s, op in self.decided.items()}

        def fits(slot: Slot, name: OpName) -> bool:
            trial = (reaches | {slot: REACH[name]}).items()
            cells = [[(*EDGES[e], r) for (c, e), r in trial if c == cell] for cell in range(2)]
            return longest_path(cells) <= self.reach

        for slot, names in self.open.items():
            for name in [name for name in names if REACH[name] and not fits(slot, name)]:
                names.remove(name)
                for edges, key in self._places(slot):
                    del edges[key].ops[name]
