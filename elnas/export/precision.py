"""Lowers the `body/` of an FP32 graph to FP16 or INT8. Front end, stem and head stay FP32."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from elnas.errors import ElnasError
from elnas.export.writer import BODY
from elnas.runtime.backends.onnx_runtime import start_session
from elnas.runtime.model.card import CARD_KEY, INPUT, PROBABILITIES_KEY, ModelCard, Precision
from elnas.runtime.model.fused_model import LAYERS_KEYS

CLIPPED = 1e-4  # the share of activations that INT8 may saturate


def has_body(model: onnx.ModelProto) -> bool:
    return any(_in_body(node.name) for node in model.graph.node)


def to_fp16(model: onnx.ModelProto, card: ModelCard) -> onnx.ModelProto:
    nodes, converted = [], set()
    for node in deepcopy(model).graph.node:
        for i, name in enumerate(node.input):
            if _in_body(name) != _in_body(node.name):
                kind = TensorProto.FLOAT if _in_body(name) else TensorProto.FLOAT16
                node.input[i] = cast = f"{name}/cast"
                if cast not in converted:
                    converted.add(cast)
                    nodes.append(helper.make_node("Cast", [name], [cast], cast, to=kind))
        nodes.append(node)
    constants = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    for name in filter(_in_body, constants):
        if np.abs(constants[name]).max() > np.finfo(np.float16).max:
            raise ElnasError(f"A weight in {name} is too large for FP16. Export in FP32.")
        constants[name] = constants[name].astype(np.float16)
    return _rebuilt(model, nodes, constants, card, "fp16")


def to_int8(
    model: onnx.ModelProto, card: ModelCard, pixels: Sequence[np.ndarray]
) -> onnx.ModelProto:
    """Symmetric Q/DQ before each convolution: weights by channel, activations by tensor."""
    constants = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    original = list(deepcopy(model).graph.node)
    convolutions = [node for node in original if node.op_type == "Conv" and _in_body(node.name)]
    ranges, nodes = _ranges(model, [node.input[0] for node in convolutions], pixels), []

    def quantised(name: str, largest: np.ndarray, **axis: Any) -> str:
        scale, zero, low, back = (f"{name}/{part}" for part in ("scale", "zero", "q", "dq"))
        if scale not in constants:
            constants[scale] = np.asarray(np.maximum(largest, 1e-6) / 127, np.float32)
            constants[zero] = np.zeros(np.shape(largest), np.int8)
            nodes.append(
                helper.make_node("QuantizeLinear", [name, scale, zero], [low], low, **axis)
            )
            nodes.append(
                helper.make_node("DequantizeLinear", [low, scale, zero], [back], back, **axis)
            )
        return back

    for node in original:
        if node in convolutions:
            source, weight = node.input[:2]
            node.input[0] = quantised(source, ranges[source])
            node.input[1] = quantised(weight, np.abs(constants[weight]).max((1, 2, 3)), axis=0)
            _state_kernel_shape(node, constants[weight])
        nodes.append(node)
    return _rebuilt(model, nodes, constants, card, "int8")


def _state_kernel_shape(convolution: onnx.NodeProto, kernels: np.ndarray) -> None:
    """Add `kernel_shape`, which TensorRT 10.3 needs for INT8 and which elnas 0.1 left out."""
    if all(attribute.name != "kernel_shape" for attribute in convolution.attribute):
        convolution.attribute.append(helper.make_attribute("kernel_shape", kernels.shape[2:]))


def _ranges(
    model: onnx.ModelProto, names: Sequence[str], pixels: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    probe, names = deepcopy(model), list(dict.fromkeys(names))
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = start_session(probe.SerializeToString(), "The export")
    batches = (part[i : i + 16] for part in pixels for i in range(0, len(part), 16))
    peaks = [
        [np.quantile(np.abs(tensor), 1 - CLIPPED) for tensor in session.run(names, {INPUT: batch})]
        for batch in batches
    ]
    return dict(zip(names, np.max(peaks, axis=0), strict=True))


def _in_body(name: str) -> bool:
    return name.startswith(f"{BODY}/")


def _rebuilt(
    model: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    constants: dict[str, np.ndarray],
    card: ModelCard,
    precision: Precision,
) -> onnx.ModelProto:
    result = deepcopy(model)
    del result.graph.node[:], result.graph.initializer[:]
    result.graph.node.extend(nodes)
    result.graph.initializer.extend(
        numpy_helper.from_array(v, name) for name, v in constants.items()
    )
    card = card.model_copy(update={"precision": precision})
    kept = {
        e.key: e.value for e in model.metadata_props if e.key in (PROBABILITIES_KEY, *LAYERS_KEYS)
    }
    helper.set_model_props(result, {CARD_KEY: card.model_dump_json(), **kept})
    onnx.checker.check_model(result, full_check=True)
    return result
