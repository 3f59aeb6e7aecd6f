"""The model card: all that the runtime needs to know about a model."""

from typing import ClassVar, Literal

from pydantic import Field

from elnas import __version__
from elnas.records import Frozen, Record
from elnas.scene.schema import MAX_CLASSES, MAX_RADIUS, Bands, ClassInfo

CARD_KEY = "elnas.card"  # in the ONNX metadata
INPUT = "pixels"
OUTPUTS = ("classes", "confidence", "novelty")
NOVELTY_THRESHOLD = 1.0  # the graph scales its distance so that a larger one is novel

Mode = Literal["dense", "patch"]
Precision = Literal["fp32", "fp16", "int8"]
Shape = tuple[int, int, int, int]


class Provenance(Frozen):
    """Where a model comes from."""

    elnas: str = __version__
    seed: int = 0
    scenes: tuple[str, ...] = ()  # file names
    split_hash: str | None = None  # of the split whose training pixels alone fitted the weights
    training_pixels: int = 0
    adapted_from: str | None = None  # the file that `train --from` started with
    score_before_refit: dict[str, float] | None = None  # set where all labels trained the model


class EngineInfo(Frozen):
    """What ties a TensorRT plan to its ONNX file and to one device."""

    onnx_sha256: str
    plan_sha256: str
    tensorrt: str
    gpu: str
    min_shape: Shape
    opt_shape: Shape
    max_shape: Shape
    checked: bool = False  # against ONNX Runtime, on that GPU


class ModelCard(Record):
    """Stored inside `model.pt`, inside the ONNX metadata, and beside an engine."""

    noun: ClassVar[str] = "model card"
    format: Literal["elnas-model"] = "elnas-model"
    version: Literal[1] = 1

    family: Literal["nas", "mkl"]
    mode: Mode
    radius: int = Field(ge=0, le=MAX_RADIUS)
    precision: Precision = "fp32"
    bands: Bands
    classes: tuple[ClassInfo, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    background: int | None = None  # a class id
    parameters: int = Field(ge=0)
    multiply_adds: int = Field(ge=0)  # for one output pixel, without halo or banded zeros
    bytes_per_pixel: int = Field(gt=0)  # working memory for one input pixel
    provenance: Provenance = Provenance()
    engine: EngineInfo | None = None
