"""The settings of `infer`."""

from pathlib import Path

from pydantic import ConfigDict, Field

from elnas.pipeline.mapping import MaskOptions
from elnas.pipeline.output.map_files import OutputOptions
from elnas.pipeline.output.object_files import ObjectFiles
from elnas.pipeline.workers import WorkerOptions
from elnas.records import Frozen
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import EngineOptions, MapOptions
from elnas.scene.options import ReadOptions


class InferOptions(Frozen):
    """The settings of `infer`."""

    model_config = ConfigDict(title="Outputs")

    mosaic: Path | None = Field(
        None, description="Also join the maps of georeferenced scenes into this one."
    )
    outputs: OutputOptions = Field(default_factory=OutputOptions)
    mapping: MapOptions = Field(default_factory=MapOptions)
    masking: MaskOptions = Field(default_factory=MaskOptions)
    object_files: ObjectFiles = Field(default_factory=ObjectFiles)
    joining: ObjectOptions = Field(default_factory=ObjectOptions)
    running: EngineOptions = Field(default_factory=EngineOptions)
    read: ReadOptions = Field(default_factory=ReadOptions)
    workers: WorkerOptions = Field(default_factory=WorkerOptions)
