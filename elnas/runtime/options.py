"""Options for running a model."""

from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, field_validator

from elnas.records import Frozen
from elnas.runtime.model.card import NOVELTY_THRESHOLD

Device = Literal["auto", "cpu", "cuda"]
Fault = Literal["slip", "frozen", "blank", "silent", "lamp"]
FAULTS: tuple[Fault, ...] = get_args(Fault)


class EngineOptions(Frozen):
    """Where a model runs."""

    model_config = ConfigDict(title="Running the model")

    device: Device = Field(
        "auto", description="Where to run. With cuda, a missing GPU is an error."
    )
    backend: Literal["auto", "cuda", "native", "onnxruntime"] = Field(
        "auto",
        description="What runs an .onnx model; by default the CUDA engine if a GPU is faster, "
        "else the native engine.",
    )
    threads: int | None = Field(
        None, ge=1, le=256, description="CPU workers; by default one per core, at most 8."
    )
    fp16: bool = Field(False, description="Run a .pt model in FP16, on CUDA.")

    @property
    def asks_for_gpu(self) -> bool:
        return "cuda" in (self.device, self.backend)


class MapOptions(Frozen):
    """How a model's outputs become a map."""

    model_config = ConfigDict(title="Mapping")

    tile: int | None = Field(
        None, ge=1, description="A tile's side in pixels; by default sized from the model card."
    )
    unknown: bool = Field(False, description="Write novel pixels as 'unknown'.")
    max_novelty: float = Field(
        NOVELTY_THRESHOLD,
        gt=0,
        description="A pixel is novel above this; a higher value marks fewer.",
    )
    min_confidence: float = Field(
        0.0, ge=0, le=1, description="Write pixels below this confidence as 'unknown'."
    )
    fill_bands: bool = Field(False, description="Interpolate used bands that the scene lacks.")


class LineRate(Frozen):
    """A push-broom sensor's line rate, which batches and objects both use."""

    line_rate: float | None = Field(None, gt=0, description="The sensor's lines per second.")


class Sensor(LineRate):
    """A push-broom sensor's line rate, and how its lines are batched."""

    model_config = ConfigDict(title="Live lines")

    batch: int | None = Field(
        None, ge=1, le=4096, description="Lines classified together; 32 without --max-latency."
    )
    max_latency: float | None = Field(
        None,
        gt=0,
        description="Pick the batch size that sends each line's classes within these seconds.",
    )


class WatchOptions(Frozen):
    """A stream's status records and fault checks."""

    model_config = ConfigDict(title="Live lines")

    status_seconds: float = Field(
        1.0, ge=0.01, description="The time between status records; alone, they go to stderr."
    )
    ignore_faults: str = Field(
        "", description=f"Faults not to check for: all, or some of {','.join(FAULTS)}."
    )

    @field_validator("ignore_faults", mode="before")
    @classmethod
    def _names_faults(cls, value: Any) -> str:
        parts = value if isinstance(value, list | tuple | set) else str(value).split(",")
        names = [name for part in parts if (name := str(part).strip().lower())]
        if unknown := [name for name in names if name not in ("all", *FAULTS)]:
            raise ValueError(
                f"'{unknown[0]}' is not a known fault. Give all, or some of {','.join(FAULTS)}"
            )
        return ",".join(FAULTS if "all" in names else names)

    @property
    def ignored(self) -> frozenset[str]:
        """The faults not to check for."""
        return frozenset(self.ignore_faults.split(","))
