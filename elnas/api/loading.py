"""`elnas.load`."""

from functools import partial
from pathlib import Path
from typing import Any

from elnas.api.arguments import Keywords, PathLike, as_path
from elnas.api.messages import public
from elnas.api.model import Model
from elnas.api.runner import Runner
from elnas.api.saving import Forms
from elnas.pipeline.engines import model_suffix, open_backend, read_card
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.options import EngineOptions


@public
def load(path: PathLike, **options: Any) -> Model:
    """Load a model. An `.onnx` file or a `.trt` engine needs no torch.

    Args:
        path: A `.pt`, `.onnx` or `.trt` file.
        **options: `threads`, the CPU workers; `device="cuda"` to run a `.pt` or `.onnx` model on
            the GPU; `fp16=True` to run a `.pt` model there in FP16; `backend="native"` or
            `"onnxruntime"` to choose what runs it on the CPU.

    Raises:
        ElnasError: If the file is missing, damaged or not from elnas, or the device is not usable.
    """
    path = as_path(path, "path")
    running = Keywords("load", options, [EngineOptions]).build(EngineOptions)
    forms = _read_forms(path)
    if model_suffix(path) == ".trt" or running.device == "cuda" or running.fp16:
        runner = Runner(partial(open_backend, path.absolute(), running))
        with runner.backend():  # so that a device that does not work is refused now
            return Model(forms, runner)
    return model_on_cpu(forms, running)


def model_on_cpu(forms: Forms, running: EngineOptions | None = None) -> Model:
    """Return a model that runs its ONNX form from memory, by default on all cores."""
    onnx = forms.graph("Running on the CPU")
    return Model(forms, Runner(partial(open_onnx, onnx, forms.name, running)))


def _read_forms(path: Path) -> Forms:
    suffix = model_suffix(path)
    if suffix == ".pt":
        from elnas.export.parity import export_network
        from elnas.network.checkpoint import load_model

        network, card = load_model(path)
        return Forms(str(path), card, export_network(network, card).content, network)
    graph = path if suffix == ".onnx" else path.with_suffix(".onnx")
    return Forms(str(path), read_card(path), graph.read_bytes() if graph.is_file() else None)
