"""The model card: everything that the runtime needs to know about a model."""

from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from elnas import __version__
from elnas.records import Frozen, Record
from elnas.registry import FamilyName
from elnas.scene.schema import MAX_CLASSES, MAX_RADIUS, Bands, ClassInfo

CARD_KEY = "elnas.card"  # in the ONNX metadata
PROBABILITIES_KEY = "elnas.probabilities"  # also there: bytes that add an output to the graph
INPUT = "pixels"
OUTPUTS = ("classes", "confidence", "novelty")
PROBABILITIES = "probabilities"  # the added output, float32 [N, classes, H, W]
NOVELTY_THRESHOLD = 1.0  # the graph scales its distance so that a larger one is novel

Mode = Literal["dense", "patch"]
Precision = Literal["fp32", "fp16", "int8"]
Shape = tuple[int, int, int, int]
Footprint = tuple[float, float, float, float]  # west, south, east and north, in degrees


class SeenScene(Frozen):
    """One scene under one split, whose training and validation windows a fit has read."""

    name: str
    shape: tuple[int, int]
    places: tuple[tuple[int, int], ...]  # a few pixels, from training if the scene has any
    fingerprint: str  # a hash of those pixels, which recognises the scene under another name
    split_hash: str
    used: bool = True  # False where the scene only has test pixels
    earlier: bool = False  # seen by the genotype or the model that this fit started from
    doubt: str | None = None  # why the split's test pixels may not be new to the fit
    footprint: Footprint | None = None  # of the windows that were read
    spectra: str = ""  # hashes of a sample of the spectra that were read, in base64


class Seen(Frozen):
    """The data that a genotype or a model has seen, from which leakage is assessed."""

    radius: int = Field(ge=0, le=MAX_RADIUS)  # of the training windows
    scenes: tuple[SeenScene, ...] = ()
    omitted: int = 0  # scenes that the record had no room for
    gap: str | None = None  # describes data that the fit used but that is not recorded


class Provenance(Frozen):
    """Where a model comes from."""

    elnas: str = __version__
    seed: int = 0
    scenes: tuple[str, ...] = ()  # file names
    split_hash: str | None = None  # of the split whose training pixels alone fitted the weights
    training_pixels: int = 0
    adapted_from: str | None = None  # the file that `train --from` started with
    score_before_refit: dict[str, float] | None = None  # set where all labels trained the model
    seen: Seen | None = None  # None where the model does not say, as in version 1


class EngineInfo(Frozen):
    """Ties a TensorRT plan to its ONNX file and to one device."""

    onnx_sha256: str
    plan_sha256: str
    tensorrt: str
    gpu: str
    min_shape: Shape
    opt_shape: Shape
    max_shape: Shape
    checked: bool = False  # against the CPU, on that GPU


class ModelCard(Record):
    """Stored inside `model.pt`, inside the ONNX metadata, and beside an engine."""

    noun: ClassVar[str] = "model card"
    format: Literal["elnas-model"] = "elnas-model"
    version: Literal[3] = 3

    family: FamilyName
    mode: Mode
    radius: int = Field(ge=0, le=MAX_RADIUS)  # how far the model reads
    precision: Precision = "fp32"
    bands: Bands
    classes: tuple[ClassInfo, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    background: int | None = None  # a class id
    parameters: int = Field(ge=0)
    multiply_adds: int = Field(ge=0)  # for one output pixel, without halo or banded zeros
    bytes_per_pixel: int = Field(gt=0)  # working memory for one input pixel
    provenance: Provenance = Provenance()
    engine: EngineInfo | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_versions(cls, fields: Any) -> Any:
        """Versions 2 and 3 only add fields, whose defaults mean "unknown"."""
        if isinstance(fields, dict) and fields.get("version") in (1, 2):
            return {**fields, "version": 3}
        return fields
