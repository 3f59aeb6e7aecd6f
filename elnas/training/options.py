"""Settings of training, and the two presets' recipes."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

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
