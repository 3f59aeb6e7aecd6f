"""A network as plain data. Nothing in it depends on the band or class count."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, get_args

from pydantic import Field, model_validator

from elnas.features.front import Kind
from elnas.records import Frozen, Record
from elnas.runtime.card import Mode, Seen
from elnas.scene.schema import MAX_RADIUS

OpName = Literal["none", "skip", "ir3", "ir5", "spectral", "spatial", "se"]
OPS: tuple[OpName, ...] = get_args(OpName)
REACH = dict.fromkeys(OPS, 0) | {"ir3": 1, "ir5": 2, "spatial": 1}  # pixels, in dense mode
NODES = 5  # intermediate ones; nodes 0 and 1 are a cell's inputs
EDGES = tuple((source, target) for target in range(2, 2 + NODES) for source in range(target))


class Edge(Frozen):
    source: int = Field(ge=0)
    target: int
    op: OpName


Cell = tuple[Edge, ...]  # two edges into each node, or none at all: a plain 1×1 layer


class Front(Frozen):
    kind: Kind = "mixed"
    components: int = Field(47, ge=1, le=512)  # at most; "bands" keeps them all
    normalise: bool = True  # divide brightness out, and keep it as one more feature


class Genotype(Record):
    noun: ClassVar[str] = "genotype"
    format: Literal["elnas-genotype"] = "elnas-genotype"
    version: Literal[1] = 1

    mode: Mode = "dense"
    radius: int = Field(ge=0, le=MAX_RADIUS)
    front: Front = Front()
    width: int = Field(64, ge=1, le=1024)  # between the cells
    node_width: int = Field(16, ge=1, le=256)  # inside them
    pool: int = Field(0, ge=0)  # the radius of the head's window, in dense mode
    decay: float = Field(0.5, ge=0, le=10)  # of the head's weights with distance
    noise: float = Field(0.0, ge=0, le=10)  # added to the features in training
    mixup: float = Field(0.0, ge=0, le=10)  # the Beta distribution's parameter
    balance: float = Field(0.5, ge=0, le=1)  # a class is drawn as its size to the power 1 - this
    distil: bool = False  # learn from an ensemble, on all pixels of the training windows
    cells: tuple[Cell, Cell] = ((), ())
    seen: Seen | None = None  # the pixels that the search saw

    @model_validator(mode="after")
    def _well_formed(self) -> "Genotype":
        for cell in filter(None, self.cells):
            pairs = {(edge.source, edge.target) for edge in cell if edge.op != "none"}
            targets = sorted(target for _, target in pairs & set(EDGES))
            if len(cell) != 2 * NODES or targets != [2 + i // 2 for i in range(2 * NODES)]:
                raise ValueError(f"nodes 2 to {1 + NODES} each need two edges from earlier nodes")
        if self.mode == "dense" and self.reach + self.pool > self.radius:
            raise ValueError(f"reach {self.reach} plus pool {self.pool} exceeds the radius")
        if self.mode == "patch" and self.distil:
            raise ValueError("only dense mode can distil")
        return self

    @property
    def reach(self) -> int:
        return longest_path([[(e.source, e.target, REACH[e.op]) for e in c] for c in self.cells])

    def changed(self, **fields: object) -> "Genotype":
        return Genotype.model_validate({**dict(self), **fields})

    @classmethod
    def read(cls, path: Path) -> "Genotype":
        return cls.parse(path.read_bytes(), path)


def longest_path(cells: Sequence[Iterable[tuple[int, int, int]]]) -> int:
    """How far stacked cells look, from their edges as (source, target, reach).

    A cell's inputs are the outputs of the two layers before it, and its output joins all nodes.
    """
    before = last = 0
    for edges in cells:
        depth = [before, last] + [0] * NODES
        for source, target, reach in sorted(edges, key=lambda edge: edge[1]):
            depth[target] = max(depth[target], depth[source] + reach)
        before, last = last, max(depth)
    return last
