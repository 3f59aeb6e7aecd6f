"""Settings of the search and of training, and the two presets' schedules."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field, field_validator, model_validator

from elnas.network.genotype import OPS, OpName
from elnas.records import Frozen
from elnas.runtime.options import Device


class TrainOptions(Frozen):
    model_config = ConfigDict(title="Training")

    preset: Literal["default", "paper"] = Field(
        "default", description="paper: EL-NAS as published, on patches, with its long schedules."
    )
    effort: float = Field(1.0, gt=0, le=100, description="Multiplies the length of all schedules.")
    device: Device = Field("auto", description="Where to train: CUDA if there is one, or the CPU.")
    seed: int = Field(0, ge=0, lt=2**32, description="Repeats a result.")


class SearchOptions(Frozen):
    model_config = ConfigDict(title="The search")

    front: Literal["auto", "bands", "pca", "mnf", "mixed"] = Field(
        "auto", description="The spectral front end; auto chooses on validation pixels."
    )
    keep_brightness: bool = Field(
        False, description="Do not divide brightness out. The map then depends on the light."
    )
    width: int | None = Field(None, ge=1, le=1024, description="Channels between the cells.")
    node_width: int = Field(16, ge=1, le=256, description="Channels inside a cell.")
    keep_cells: bool = Field(
        False, description="Keep the searched cells even where plain layers do as well."
    )
    max_params: int | None = Field(None, ge=1, description="The most parameters allowed.")
    min_rate: float | None = Field(None, gt=0, description="The fewest pixels a second allowed.")
    profile: Path | None = Field(
        None, description="The JSON of elnas profile on the target, which --min-rate goes by."
    )
    ops: str = Field(",".join(OPS[2:]), description="Candidate operations besides skip and none.")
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

    @field_validator("ops")
    @classmethod
    def _known(cls, text: str) -> str:
        if not set(text.replace(" ", "").split(",")) <= set(OPS[2:]):
            raise ValueError(f"expected some of {','.join(OPS[2:])}")
        return text

    @model_validator(mode="after")
    def _rate_is_measured(self) -> "SearchOptions":
        if self.min_rate and not self.profile:
            raise ValueError("--min-rate needs --profile: run elnas profile --json on the target.")
        return self

    @property
    def candidates(self) -> tuple[OpName, ...]:
        return tuple(
            op for op in OPS if op in OPS[:2] or op in self.ops.replace(" ", "").split(",")
        )


class Recipe(NamedTuple):
    """How weights are fitted."""

    optimiser: Literal["adamw", "sgd"]
    rate: float
    weight_decay: float
    batch: int
    steps: Callable[[int], float]  # for this many training pixels
    smoothing: float = 0.0
    dropout: float = 0.0
    clip: float | None = None
    gain: float = 0.0  # brightness is scaled by up to exp(±gain)
    pooled_pixels: int = 1  # drawn from the head's window in each step

    def length(self, pixels: int, effort: float) -> int:
        return max(round(effort * self.steps(pixels)), 3)


class Schedule(NamedTuple):
    """The cell search, in epochs of at most `epoch_steps` steps."""

    batch: int
    growth: int
    warm_up: int
    between_decisions: int
    epoch_steps: int
    alpha_rate: float


RECIPES = {
    "default": Recipe(
        optimiser="adamw",
        rate=1e-2,
        weight_decay=0.2,
        batch=48,
        steps=lambda pixels: min(max(35 * pixels**0.5, 400), 3000),
        smoothing=0.02,
        gain=0.5,
        pooled_pixels=16,
    ),
    "paper": Recipe(
        optimiser="sgd",
        rate=5e-3,
        weight_decay=3e-4,
        batch=128,
        steps=lambda pixels: 1000 * -(-pixels // 128),
        dropout=0.3,
        clip=1.0,
    ),
}
SCHEDULES = {
    "default": Schedule(
        batch=24, growth=4, warm_up=8, between_decisions=2, epoch_steps=3, alpha_rate=1e-2
    ),
    "paper": Schedule(
        batch=64, growth=16, warm_up=50, between_decisions=5, epoch_steps=10**6, alpha_rate=3e-4
    ),
}
