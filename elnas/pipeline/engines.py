"""LabelledPixels the back end for a model file."""

from pathlib import Path

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.onnx_runtime import OrtBackend, default_threads
from elnas.runtime.card import ModelCard
from elnas.runtime.options import EngineOptions

MODEL_SUFFIXES = (".onnx", ".trt", ".pt")


def open_backend(path: Path, options: EngineOptions | None = None) -> Backend:
    """Load a `.trt`, `.onnx` or `.pt` model, and say what will run it."""
    options, suffix = options or EngineOptions(), model_suffix(path)
    if options.fp16 and suffix != ".pt":
        raise ElnasError(f"{path} has its precision built in; --fp16 is for .pt models on CUDA.")
    backend: Backend
    if suffix == ".onnx":
        backend = OrtBackend.open(
            path, options.threads or default_threads(), options.device == "cuda"
        )
    elif suffix == ".trt":
        from elnas.runtime.backends.trt.engines import open_engine

        if options.device == "cpu":
            raise ElnasError(f"{path} runs only on a GPU. For the CPU, give the ONNX file.")
        backend = open_engine(path)
    else:
        from elnas.export.torch_backend import open_torch

        backend = open_torch(path, options)
    log.info(f"{path.name} runs in {backend.name} on {backend.device}, {backend.card.precision}.")
    return backend


def read_card(path: Path) -> ModelCard:
    suffix = model_suffix(path)
    if suffix == ".trt":
        from elnas.runtime.backends.trt.engines import read_engine_card

        return read_engine_card(path)
    if suffix == ".pt":
        from elnas.network.checkpoint import load_model

        return load_model(path)[1]
    return OrtBackend.open(path).card


def model_suffix(path: Path) -> str:
    if not path.is_file():
        raise ElnasError(f"The model {path} does not exist.")
    if path.suffix.lower() not in MODEL_SUFFIXES:
        raise ElnasError(f"{path} is no model: expected a .trt, .onnx or .pt file.")
    return path.suffix.lower()
