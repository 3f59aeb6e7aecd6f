"""`elnas.load`."""

from functools import partial
from pathlib import Path
from typing import Any

from elnas.api.keywords import Keywords, PathLike, as_path
from elnas.api.messages import public
from elnas.api.model import Model, onnx_runner
from elnas.api.runner import Runner
from elnas.api.saving import ModelArtifacts
from elnas.pipeline.engines import model_suffix, open_backend, read_card
from elnas.runtime.options import EngineOptions


@public
def load(path: PathLike, **options: Any) -> Model:
    """Load a model. An `.onnx` file or a `.trt` engine needs no torch.

    Args:
        path: A `.pt`, `.onnx` or `.trt` file.
        **options: `threads`, the CPU workers; `device="cuda"` or `"cpu"`, where by default a GPU
            takes streams and large scenes; `fp16=True` to run a `.pt` model on the GPU in FP16;
            `backend="cuda"`, `"native"` or `"onnxruntime"` to choose what runs it.

    Raises:
        ElnasError: If the file is missing, damaged or not from elnas, or the device is not usable.
    """
    path = as_path(path, "path")
    running = Keywords("load", options, [EngineOptions]).build(EngineOptions)
    forms = _read_forms(path)
    is_engine = model_suffix(path) == ".trt"
    runs_in_torch = forms.network and running.device == "cuda" and running.backend == "auto"
    if is_engine or runs_in_torch or running.fp16:
        model = Model(forms, Runner(partial(open_backend, path.absolute(), running)))
    else:
        model = model_in_memory(forms, running)
    if is_engine or running.asks_for_gpu or running.fp16:
        with model.backend():  # so that a device that does not work is refused now
            pass
    return model


def model_in_memory(forms: ModelArtifacts, running: EngineOptions | None = None) -> Model:
    """Return a model that runs its ONNX form from memory."""
    return Model(forms, onnx_runner(forms, "Running it", running))


def _read_forms(path: Path) -> ModelArtifacts:
    suffix = model_suffix(path)
    if suffix == ".pt":
        from elnas.export.parity import export_network
        from elnas.network.checkpoint import load_model

        network, card = load_model(path)
        return ModelArtifacts(str(path), card, export_network(network, card).content, network)
    graph = path if suffix == ".onnx" else path.with_suffix(".onnx")
    return ModelArtifacts(
        str(path), read_card(path), graph.read_bytes() if graph.is_file() else None
    )
