"""Reads a `.trt`, `.onnx` or `.pt` model file, and opens the back end that runs it."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions

if TYPE_CHECKING:
    from elnas.network.checkpoint import Model

MODEL_SUFFIXES = (".trt", ".onnx", ".pt")


class ModelArtifacts(NamedTuple):
    """A model's card, ONNX bytes and checkpoint, in memory."""

    name: str  # in messages
    card: ModelCard
    onnx: bytes | None = None  # None for a .pt file, and for an engine without its ONNX file
    network: "Model | None" = None  # what a .pt file holds

    def graph(self, purpose: str) -> bytes:
        """Return the ONNX bytes, or raise an error that `purpose` needs them."""
        if self.onnx is None:
            beside = Path(self.name).with_suffix(".onnx")
            raise ElnasError(f"{purpose} needs {beside} beside {self.name}. Copy it there.")
        return self.onnx


def read_model(path: Path) -> ModelArtifacts:
    """Read a model file; for an engine, its card and any ONNX file beside it. No GPU is needed."""
    suffix = model_suffix(path)
    if suffix == ".pt":
        from elnas.network.checkpoint import load_model

        network, card = load_model(path)
        return ModelArtifacts(str(path), card, network=network)
    if suffix == ".onnx":
        content = path.read_bytes()
        return ModelArtifacts(str(path), OnnxFile(content, path).card, content)
    from elnas.runtime.backends.trt.engine_files import read_engine_card

    beside = path.with_suffix(".onnx")
    onnx = beside.read_bytes() if beside.is_file() else None
    return ModelArtifacts(str(path), read_engine_card(path), onnx)


def read_card(path: Path) -> ModelCard:
    """Return the card of a model file."""
    return read_model(path).card


def open_backend(
    path: Path | str, options: EngineOptions | None = None, values: float = math.inf
) -> Backend:
    """Load a model, and log what will run it.

    Args:
        path: A `.trt`, `.onnx` or `.pt` file.
        options: The back end, the device and the number of threads.
        values: About how many stored values are to be mapped. A small job stays on the CPU.
    """
    path = Path(path)
    options = options or EngineOptions()
    suffix = model_suffix(path)
    if options.fp16 and suffix != ".pt":
        advice = " is for .pt models on CUDA."
        raise ElnasError(f"{path} has its precision built in; ", Option("fp16", True), advice)
    if options.backend != "auto" and suffix != ".onnx":
        raise ElnasError(Option("backend"), f" needs an .onnx file; got {path}.")
    backend: Backend
    if suffix == ".onnx":
        backend = open_onnx(path.read_bytes(), path, options, values)
    elif suffix == ".pt":
        from elnas.export.torch_backend import open_torch

        backend = open_torch(path, options)
    elif options.device == "cpu":
        raise ElnasError(f"{path} runs only on a GPU. For the CPU, give the ONNX file.")
    else:
        from elnas.runtime.backends.trt.engine_files import open_engine

        backend = open_engine(path)
    log.info(f"{path.name} runs in {backend.description}, {backend.precision}.")
    return backend


def with_probabilities(model: Path) -> Path:
    """Return the file to run for probabilities: for an engine, the ONNX file beside it."""
    if model_suffix(model) != ".trt":
        return model
    onnx = model.with_suffix(".onnx")
    if not (onnx.is_file() and read_card(onnx).provenance == read_card(model).provenance):
        raise ElnasError(
            f"An engine gives no probabilities itself. Copy the {onnx.name} that {model} was built "
            "from beside it."
        )
    return onnx


def model_suffix(path: Path) -> str:
    """Return a model file's suffix in lower case, or refuse a path that is not a model."""
    if not path.is_file():
        raise ElnasError(f"The model {path} does not exist.")
    if path.suffix.lower() not in MODEL_SUFFIXES:
        raise ElnasError(f"{path} is not a model: expected a .trt, .onnx or .pt file.")
    return path.suffix.lower()
