"""Exports ONNX files, and checks each against the model that it comes from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import torch
from scipy.special import softmax

from elnas.errors import ElnasError
from elnas.export.kernel_graph import kernel_graph
from elnas.export.network_graph import network_graph
from elnas.export.precision import has_body, to_fp16, to_int8
from elnas.export.rounding import run_rounded
from elnas.export.torch_backend import TorchBackend
from elnas.kernels.machine import KernelMachine
from elnas.network.checkpoint import Model
from elnas.progress import log
from elnas.runtime.backends.agreement import Agreement, as_inputs, check_agreement
from elnas.runtime.backends.base import Prediction
from elnas.runtime.backends.native.backend import NativeBackend, obstacle
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.model.card import ModelCard, Precision
from elnas.runtime.model.checksum import seal
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.sampling.samples import Windows

MARGIN = 4  # reflected around a kept window, so that more than its centre is checked


class CheckedGraph(NamedTuple):
    content: bytes
    agreement: Agreement


def export_network(
    model: Model, card: ModelCard, precision: Precision = "fp32", tiles: Sequence[np.ndarray] = ()
) -> CheckedGraph:
    """Export a network. It is checked on every pixel of its stored windows, and on `tiles`."""
    margin = max(min(card.radius, MARGIN), card.radius - model.windows.radius)
    rim = ((0, 0), (margin, margin), (margin, margin), (0, 0))
    pixels = [np.pad(model.windows.values, rim, "reflect"), *tiles]
    reference = TorchBackend(model, card, torch.device("cpu")).predict
    return _checked(network_graph(model, card), card, precision, reference, pixels)


def change_precision(
    content: bytes, source: object, precision: Precision, tiles: Sequence[np.ndarray]
) -> CheckedGraph:
    backend = OrtBackend(content, source)
    if backend.card.precision != "fp32":
        raise ElnasError(
            f"{source} is {backend.card.precision} already. Start from the FP32 model."
        )
    return _checked(onnx.load_from_string(content), backend.card, precision, backend.predict, tiles)


def export_kernel_machine(
    machine: KernelMachine, card: ModelCard, windows: Windows
) -> CheckedGraph:
    shares = softmax(machine.inverse_temperature * machine.scores(windows), axis=1)
    expected = Prediction(shares.argmax(1), shares.max(1), machine.novelty(windows.centres))
    pixels = [windows.within(card.radius)]
    return _checked(kernel_graph(machine, card), card, "fp32", lambda _: expected, pixels)


def _checked(
    graph: onnx.ModelProto,
    card: ModelCard,
    precision: Precision,
    reference: Callable[[np.ndarray], Prediction],
    tiles: Sequence[np.ndarray],
) -> CheckedGraph:
    pixels = as_inputs(card, tiles)
    if precision == "int8" and not has_body(graph):
        raise ElnasError("A kernel machine has no INT8 form: its squared distances would cancel.")
    if precision == "fp16" and not has_body(graph):
        log.warning("A kernel machine stays FP32: its squared distances would cancel in FP16.")
    elif precision != "fp32":
        graph = to_fp16(graph, card) if precision == "fp16" else to_int8(graph, card, pixels)
    content = seal(graph.SerializeToString())
    backend = OrtBackend(content, "The export")
    exact = backend.card.precision == "fp32"
    found = [backend.predict(part) if exact else run_rounded(graph, part) for part in pixels]
    expected = Prediction.join([reference(part) for part in pixels])
    agreement = check_agreement(expected, Prediction.join(found), backend.card, "The export")
    file = OnnxFile(content, "The export")
    if obstacle(file) is None:
        with NativeBackend(file) as native:
            found = [native.predict(part) for part in pixels]
        check_agreement(
            expected, Prediction.join(found), file.card, "The export, in the native engine,"
        )
    return CheckedGraph(content, agreement)
