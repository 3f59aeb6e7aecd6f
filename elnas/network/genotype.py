"""A network as plain data. Nothing in it depends on the band or class count."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from elnas.errors import ElnasError
from elnas.features.front import Kind
from elnas.features.window import Window
from elnas.network.operations import OPERATIONS
from elnas.records import Frozen, Record
from elnas.runtime.model.card import Mode, Seen
from elnas.scene.schema import MAX_CHOSEN_BANDS, MAX_RADIUS

NODES = 5  # intermediate ones; nodes 0 and 1 are a cell's inputs
EDGES = tuple((source, target) for target in range(2, 2 + NODES) for source in range(target))


class UnknownOperationError(ElnasError):
    """An edge names an operation that is not registered. Its file need not be damaged."""


class Edge(Frozen):
    """An operation from one node of a cell to a later one."""

    source: int = Field(ge=0)
    target: int
    op: str

    @field_validator("op")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in OPERATIONS:
            raise UnknownOperationError(
                f"the operation {name!r} is not one of {', '.join(OPERATIONS)}. If it is your own, "
                "pass it to elnas.network.extensions.register_operation first, or use the model's "
                "ONNX file, which needs no code."
            )
        return name


Cell = tuple[Edge, ...]  # two edges into each node, or none at all: a plain 1×1 layer


class Front(Frozen):
    """The features that the network gets of each spectrum."""

    kind: Kind = "mixed"
    components: int = Field(47, ge=1, le=512)  # at most; "bands" keeps them all
    discriminants: int = Field(0, ge=0, le=512)  # LDA's directions beside them, at most
    normalise: bool = True  # divide brightness out, and keep it as one more feature
    log_brightness: bool = False  # that feature is the logarithm, clipped to its training range


class Genotype(Record):
    """A network's form and how it is trained."""

    noun: ClassVar[str] = "genotype"
    format: Literal["elnas-genotype"] = "elnas-genotype"
    version: Literal[3] = 3

    mode: Mode = "dense"
    radius: int = Field(ge=0, le=MAX_RADIUS)  # of the training windows; see `read_radius`
    max_bands: int | None = Field(None, ge=1, le=MAX_CHOSEN_BANDS)  # training chooses which
    band_ranges: int | None = Field(None, ge=1, le=MAX_CHOSEN_BANDS)  # the most runs they lie in
    band_step: int = Field(1, ge=1, le=MAX_CHOSEN_BANDS)  # divides each run's offset and height
    front: Front = Front()
    width: int = Field(64, ge=1, le=1024)  # between the cells
    node_width: int = Field(16, ge=1, le=256)  # inside them
    pool: int = Field(0, ge=0)  # the radius of the head's window, in dense mode
    decay: float = Field(0.5, ge=0, le=10)  # of the window's weights with distance
    edge_stop: float | None = Field(None, ge=0, le=100)  # and with spectral contrast
    noise: float = Field(0.0, ge=0, le=10)  # added to the features in training
    mixup: float = Field(0.0, ge=0, le=10)  # the Beta distribution's parameter, without teachers
    balance: float = Field(0.5, ge=0, le=1)  # a class is drawn as its size to the power 1 - this
    distil: bool = False  # learn from teachers, on labelled and unlabelled pixels
    cells: tuple[Cell, Cell] = ((), ())
    seen: Seen | None = Seen(radius=0)  # by the search; None where that is not known

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_versions(cls, fields: Any) -> Any:
        """The fields that a version adds default to what the earlier ones did."""
        if isinstance(fields, dict) and fields.get("version") == 1:
            return {**fields, "version": 3, "seen": None}
        if isinstance(fields, dict) and fields.get("version") == 2:
            return {**fields, "version": 3}
        return fields

    @model_validator(mode="after")
    def _well_formed(self) -> "Genotype":
        for cell in filter(None, self.cells):
            pairs = {(edge.source, edge.target) for edge in cell}
            targets = sorted(target for _, target in pairs & set(EDGES))
            if len(cell) != 2 * NODES or targets != [2 + i // 2 for i in range(2 * NODES)]:
                raise ValueError(f"nodes 2 to {1 + NODES} each need two edges from earlier nodes")
        limit = self.radius if self.pool else MAX_RADIUS  # cells alone can learn on tiles
        if self.mode == "dense" and self.read_radius > limit:
            raise ValueError(f"reach {self.reach} plus pool {self.pool} exceeds the radius {limit}")
        if self.band_ranges and not self.max_bands:
            raise ValueError("band_ranges needs max_bands")
        if self.mode == "patch" and self.distil:
            raise ValueError("only dense mode can distil")
        if self.front.log_brightness and not self.front.normalise:
            raise ValueError("log_brightness needs normalise")
        if self.has_guide and self.front.normalise and not self.front.log_brightness:
            raise ValueError("edge_stop needs the front end's log_brightness")
        return self

    @property
    def reach(self) -> int:
        """How far the cells look, in pixels."""
        return longest_path(
            [[(e.source, e.target, OPERATIONS[e.op].reach) for e in cell] for cell in self.cells]
        )

    @property
    def read_radius(self) -> int:
        """How far the network really reads: its cells and its window, or its whole patch."""
        return self.radius if self.mode == "patch" else self.reach + self.pool

    @property
    def outer_radius(self) -> int:
        """How far the training windows or the network reach, whichever is further."""
        return max(self.radius, self.read_radius)

    @property
    def window(self) -> Window:
        return Window(self.pool, self.decay, self.edge_stop)

    @property
    def has_guide(self) -> bool:
        """Whether the window stops at edges, so that the features begin with its guide."""
        return self.mode == "dense" and self.pool > 0 and self.edge_stop is not None

    def changed(self, **fields: object) -> "Genotype":
        """Return a checked copy with these fields replaced."""
        return Genotype.model_validate({**dict(self), **fields})

    def with_window(self, window: Window, **fields: object) -> "Genotype":
        return self.changed(
            pool=window.radius, decay=window.decay, edge_stop=window.edge_stop, **fields
        )

    @classmethod
    def parse(cls, text: str | bytes, source: object) -> "Genotype":
        try:
            return super().parse(text, source)
        except UnknownOperationError as error:
            raise ElnasError(f"{source}: ", error) from None

    @classmethod
    def read(cls, path: Path) -> "Genotype":
        return cls.parse(path.read_bytes(), path)


def longest_path(cells: Sequence[Iterable[tuple[int, int, int]]]) -> int:
    """Return how far stacked cells look, from their edges as (source, target, reach).

    A cell's inputs are the outputs of the two layers before it, and its output joins all nodes.
    """
    before = last = 0
    for edges in cells:
        depth = [before, last] + [0] * NODES
        for source, target, reach in sorted(edges, key=lambda edge: edge[1]):
            depth[target] = max(depth[target], depth[source] + reach)
        before, last = last, max(depth)
    return last
