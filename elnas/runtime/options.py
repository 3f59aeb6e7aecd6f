"""How a model is run."""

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

    device: Device = Field("auto", description="Where to run. A GPU that is asked for must work.")
    backend: Literal["auto", "cuda", "native", "onnxruntime"] = Field(
        "auto",
        description="What runs an .onnx model; by default the CUDA engine where a GPU pays, and "
        "else the native engine.",
    )
    threads: int | None = Field(
        None, ge=1, le=256, description="CPU workers; by default one a core, at most 8."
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
        NOVELTY_THRESHOLD, gt=0, description="A pixel is novel above this; more marks fewer."
    )
    min_confidence: float = Field(
        0.0, ge=0, le=1, description="Write pixels below this confidence as 'unknown'."
    )
    fill_bands: bool = Field(False, description="Interpolate used bands that the scene lacks.")


class Sensor(Frozen):
    """The pace of a push-broom sensor, and how its lines are batched."""

    model_config = ConfigDict(title="Live lines")

    line_rate: float | None = Field(None, gt=0, description="The sensor's lines a second.")
    batch: int | None = Field(
        None, ge=1, le=4096, description="Lines classified together; 32 without --max-latency."
    )
    max_latency: float | None = Field(
        None,
        gt=0,
        description="Pick the batch so that a line's classes leave within these seconds.",
    )


class WatchOptions(Frozen):
    """How a stream is watched."""

    model_config = ConfigDict(title="Live lines")

    status_seconds: float = Field(
        1.0, ge=0.01, description="The time between status records; alone, they go to stderr."
    )
    ignore_faults: str = Field(
        "", description=f"Faults not to look for: all, or some of {','.join(FAULTS)}."
    )

    @field_validator("ignore_faults", mode="before")
    @classmethod
    def _names_faults(cls, value: Any) -> str:
        parts = value if isinstance(value, list | tuple | set) else str(value).split(",")
        names = [name for part in parts if (name := str(part).strip().lower())]
        if strange := [name for name in names if name not in ("all", *FAULTS)]:
            raise ValueError(f"'{strange[0]}' is no fault. Give all, or some of {','.join(FAULTS)}")
        return ",".join(FAULTS if "all" in names else names)

    @property
    def ignored(self) -> frozenset[str]:
        """The faults not to look for."""
        return frozenset(self.ignore_faults.split(","))
