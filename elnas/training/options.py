"""Settings of training, and the optimiser configs of teachers and students."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from elnas.records import Frozen
from elnas.runtime.options import Device

MIN_STEPS = 3
FULL_SCHEDULE_PIXELS = 150  # fewer labels shorten the schedules of the teachers and the student


class TrainOptions(Frozen):
    model_config = ConfigDict(title="Training")

    preset: Literal["default", "paper"] = Field(
        "default", description="paper: EL-NAS as published, on patches, with its long schedules."
    )
    effort: float = Field(1.0, gt=0, le=100, description="Multiplies the length of all schedules.")
    device: Device = Field("auto", description="Where to train; auto times a GPU against the CPU.")
    seed: int = Field(0, ge=0, lt=2**32, description="Repeats a result.")


class OptimiserConfig(NamedTuple):
    """How weights are fitted."""

    optimiser: Literal["adamw", "sgd"]
    rate: float
    weight_decay: float
    batch: int  # labelled windows or crops in a step
    steps: Callable[[int], float]  # for this many training pixels
    smoothing: float = 0.0  # of the labels
    dropout: float = 0.0
    turns: bool = True  # flip and rotate the windows
    clip: float | None = None  # the gradient's largest norm
    gain: float = 0.0  # brightness is scaled by up to exp(±gain)
    gain_power: int = 1  # odd; above 1, most changes are small, as between parts of one scene
    far_light: bool = False  # and now and then by much more
    pooled_pixels: int = 1  # drawn from a window, to stand in for it

    def length(self, pixels: int, effort: float) -> int:
        """Return the number of steps for so many training pixels."""
        return max(round(effort * self.steps(pixels)), MIN_STEPS)


def even_batch(items: int, largest: int) -> int:
    """Return the size of equal batches, at most `largest`, that make one pass over the items."""
    return math.ceil(items / math.ceil(items / largest))


def schedule_share(pixels: int) -> float:
    """Return the share of a full schedule that so many labels need."""
    return min(max((pixels / FULL_SCHEDULE_PIXELS) ** 0.5, 0.2), 1.0)


LABELS_ALONE = OptimiserConfig(
    optimiser="adamw",
    rate=1e-2,
    weight_decay=0.2,
    batch=48,
    steps=lambda pixels: min(max(35 * pixels**0.5, 400), 3000),
    smoothing=0.02,
    gain=0.5,
    pooled_pixels=16,
)
TEACHER = LABELS_ALONE._replace(
    steps=lambda pixels: schedule_share(pixels) * min(max(25 * pixels**0.5, 400), 700),
    pooled_pixels=8,
)
STUDENT = LABELS_ALONE._replace(
    weight_decay=0.05,
    batch=28,
    steps=lambda pixels: schedule_share(pixels) * 1500,
    gain=0.4,
    far_light=True,
    pooled_pixels=8,
)
SHAPE_TEACHER = TEACHER._replace(
    weight_decay=0.05, gain_power=3, batch=48, steps=lambda pixels: schedule_share(pixels) * 400
)
SHAPE_STUDENT = STUDENT._replace(
    rate=2e-2, gain_power=3, batch=16, steps=lambda pixels: schedule_share(pixels) * 900
)
PAPER = OptimiserConfig(
    optimiser="sgd",
    rate=5e-3,
    weight_decay=3e-4,
    batch=128,
    steps=lambda pixels: 1000 * -(-pixels // 128),
    dropout=0.3,
    turns=False,
    clip=1.0,
)
