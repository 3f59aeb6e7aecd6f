"""How a model is run."""

from typing import Literal

from pydantic import ConfigDict, Field

from elnas.records import Frozen

Device = Literal["auto", "cpu", "cuda"]


class EngineOptions(Frozen):
    """Where a model runs."""

    model_config = ConfigDict(title="Running the model")

    device: Device = Field("auto", description="Where to run. A GPU that is asked for must work.")
    backend: Literal["auto", "native", "onnxruntime"] = Field(
        "auto", description="What runs an .onnx model; on a CPU the native engine, where it can."
    )
    threads: int | None = Field(
        None, ge=1, le=256, description="CPU workers; by default one a core, at most 8."
    )
    fp16: bool = Field(False, description="Run a .pt model in FP16, on CUDA.")


class MapOptions(Frozen):
    """How a model's outputs become a map."""

    model_config = ConfigDict(title="Mapping")

    tile: int | None = Field(
        None, ge=1, description="A tile's side in pixels; by default sized from the model card."
    )
    unknown: bool = Field(False, description="Write novel pixels as 'unknown'.")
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
