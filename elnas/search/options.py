"""Settings of the search, and the two presets' schedules."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field, field_validator, model_validator

from elnas.errors import ElnasError, Option
from elnas.network.operations import OPERATIONS, OPS
from elnas.records import Frozen


class SearchOptions(Frozen):
    model_config = ConfigDict(title="The search")

    front: Literal["auto", "bands", "pca", "mnf", "mixed"] = Field(
        "auto", description="The spectral front end; auto is mixed for a network."
    )
    keep_brightness: bool = Field(
        False, description="Do not divide brightness out. The map then depends on the light."
    )
    width: int | None = Field(None, ge=1, le=1024, description="Channels between the cells.")
    node_width: int | None = Field(None, ge=1, le=256, description="Channels inside a cell.")
    keep_cells: bool = Field(
        True, description="Search the cells and keep them, or else take plain layers."
    )
    tolerance: float = Field(
        0.2,
        ge=0,
        le=100,
        description="Points of agreement with the teachers that a smaller network may give up.",
    )
    max_params: int | None = Field(None, ge=1, description="The most parameters allowed.")
    min_rate: float | None = Field(None, gt=0, description="The fewest pixels a second allowed.")
    profile: Path | None = Field(
        None, description="The JSON of elnas profile on the target, which --min-rate goes by."
    )
    ops: tuple[str, ...] | None = Field(
        None, description=f"Candidate operations besides skip and none: {','.join(OPS[2:])}."
    )
    skip_rule: Literal["forward", "logit", "off"] = Field(
        "forward",
        description="Dynamic regularisation scales a skip's weight, its logit, or nothing.",
    )
    greedy: bool = Field(True, description="Decide edges one by one, not all at the end.")
    generalisation_loss: bool = Field(True, description="Penalise the train-validation gap.")
    beta_decay: bool = Field(True, description="Penalise large architecture parameters.")
    batch_growth: bool = Field(True, description="Enlarge the batch after each decision.")
    bilevel: bool = Field(
        True, description="Fit the architecture on pixels that weights do not see."
    )

    @field_validator("ops", mode="before")
    @classmethod
    def _known(cls, names: str | Iterable[str] | None) -> tuple[str, ...] | None:
        if names is None:
            return None
        given = set(names.replace(" ", "").split(",") if isinstance(names, str) else names)
        known = [name for name in OPERATIONS if name != "skip"]
        if not given <= set(known):
            raise ValueError(f"expected some of {','.join(known)}")
        return tuple(sorted(given))

    @model_validator(mode="after")
    def _rate_is_measured(self) -> "SearchOptions":
        if self.min_rate and not self.profile:
            raise ElnasError(
                Option("min_rate"),
                " needs ",
                Option("profile"),
                ": run elnas profile --json on the target.",
            )
        return self

    def candidates(self, default: Iterable[str]) -> tuple[str, ...]:
        """Return the operations that an edge may take: skip, and `ops` or else the default."""
        names = {"skip", *(default if self.ops is None else self.ops)}
        return tuple(name for name in OPERATIONS if name in names)


class Schedule(NamedTuple):
    """The course of a cell search, in epochs."""

    batch: int
    growth: int  # of the batch, with each decision
    warm_up: int
    between_decisions: int
    epoch_steps: int | None = None  # by default, one pass over the windows
    alpha_rate: float | None = None  # of plain descent; by default the paper's Adam steps


PAPER_SCHEDULE = Schedule(batch=64, growth=16, warm_up=50, between_decisions=5)
COMPRESSION_SCHEDULE = Schedule(
    batch=16, growth=1, warm_up=20, between_decisions=2, epoch_steps=3, alpha_rate=5.0
)
SHAPE_SCHEDULE = Schedule(
    batch=5, growth=0, warm_up=16, between_decisions=4, epoch_steps=3, alpha_rate=1.0
)
