"""Picks the back end for a model file. Each back end is one entry of `MODEL_FORMATS`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions


class ModelFormat(NamedTuple):
    """How to run one kind of model file, and how to read its card alone."""

    open: Callable[[Path, EngineOptions, float], Backend]
    read_card: Callable[[Path], ModelCard]


def _open_onnx(path: Path, options: EngineOptions, values: float) -> Backend:
    return open_onnx(path.read_bytes(), path, options, values)


def _read_onnx_card(path: Path) -> ModelCard:
    return OnnxFile(path.read_bytes(), path).card


def _open_tensorrt(path: Path, options: EngineOptions, values: float) -> Backend:
    from elnas.runtime.backends.trt.engine_files import open_engine

    if options.device == "cpu":
        raise ElnasError(f"{path} runs only on a GPU. For the CPU, give the ONNX file.")
    return open_engine(path)


def _read_engine_card(path: Path) -> ModelCard:
    from elnas.runtime.backends.trt.engine_files import read_engine_card

    return read_engine_card(path)


def _open_torch(path: Path, options: EngineOptions, values: float) -> Backend:
    from elnas.export.torch_backend import open_torch

    return open_torch(path, options)


def _read_torch_card(path: Path) -> ModelCard:
    from elnas.network.checkpoint import load_model

    return load_model(path)[1]


MODEL_FORMATS = {
    ".trt": ModelFormat(_open_tensorrt, _read_engine_card),
    ".onnx": ModelFormat(_open_onnx, _read_onnx_card),
    ".pt": ModelFormat(_open_torch, _read_torch_card),
}
MODEL_SUFFIXES = tuple(MODEL_FORMATS)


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
        raise ElnasError(f"{path} has its precision built in; --fp16 is for .pt models on CUDA.")
    if options.backend != "auto" and suffix != ".onnx":
        raise ElnasError(f"--backend chooses what runs an .onnx file, and {path} is none.")
    backend = MODEL_FORMATS[suffix].open(path, options, values)
    log.info(f"{path.name} runs in {backend.name} on {backend.device}, {backend.precision}.")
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


def read_card(path: Path) -> ModelCard:
    """Return the card of a model file. No GPU is needed."""
    return MODEL_FORMATS[model_suffix(path)].read_card(path)


def model_suffix(path: Path) -> str:
    """Return a model file's suffix in lower case, or refuse a path that is no model."""
    if not path.is_file():
        raise ElnasError(f"The model {path} does not exist.")
    if path.suffix.lower() not in MODEL_FORMATS:
        *others, last = MODEL_FORMATS
        raise ElnasError(f"{path} is no model: expected a {', '.join(others)} or {last} file.")
    return path.suffix.lower()
