"""Writes ONNX graphs with the inputs, outputs and metadata that the runtime expects.

A node's name starts with its scope. Only `body/` may be lowered to FP16 or INT8.
"""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from elnas import __version__
from elnas.runtime.model.card import (
    CARD_KEY,
    INPUT,
    OUTPUTS,
    PROBABILITIES,
    PROBABILITIES_KEY,
    ModelCard,
)
from elnas.runtime.model.fused_model import FusedModel

OPSET = 17
BODY = "body"
TO_THE_END = 2**31 - 1  # as the end of a Slice

Operand = str | np.ndarray | float | Sequence[int]


class Work(NamedTuple):
    """What a graph costs, as in the model card."""

    parameters: int
    multiply_adds: int
    bytes_per_pixel: int


class GraphWriter:
    """Collects nodes. Operands are tensor names, float constants or lists of integers."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.scope = "head"  # begins the names of the next nodes

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = f"{self.scope}/{kind}_{len(self.nodes)}"
        inputs = [self._tensor(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def trim(self, tensor: str, axis: int, before: int, after: int) -> str:
        """Cut so many elements from the start and from the end of one axis."""
        return self.op("Slice", tensor, [before], [-after or TO_THE_END], [axis])

    def conv(
        self, planes: str, kernels: np.ndarray, bias: np.ndarray | None = None, **attributes: Any
    ) -> str:
        """Add a convolution by `[outputs, inputs, rows, cols]`.

        TensorRT 10.3 takes the size of dequantised kernels from `kernel_shape` alone.
        """
        operands = [kernels] if bias is None else [kernels, bias]
        return self.op("Conv", planes, *operands, kernel_shape=kernels.shape[2:], **attributes)

    def pointwise(self, planes: str, matrix: np.ndarray, bias: np.ndarray | None = None) -> str:
        """Add a 1×1 convolution by `[outputs, inputs]`."""
        return self.conv(planes, matrix[:, :, None, None], bias)

    def finish(
        self, scores: str, novelty: str, layers: FusedModel, card: ModelCard
    ) -> onnx.ModelProto:
        """Return the model, given its scores `[N, C, H, W]` and novelty `[N, H, W]`."""
        classes = self.op("ArgMax", scores, axis=1, keepdims=0)
        shifted = self.op("Sub", scores, self.op("ReduceMax", scores, axes=[1]))
        powers = self.op("Exp", self.op("Mul", shifted, layers.inverse_temperature))
        confidence = self.op("Reciprocal", self.op("ReduceSum", powers, [1], keepdims=0))
        sources = (self.op("Cast", classes, to=TensorProto.INT32), confidence, novelty)
        self.nodes += [
            helper.make_node("Identity", [source], [name], f"head/{name}")
            for source, name in zip(sources, OUTPUTS, strict=True)
        ]
        window = 2 * card.radius + 1
        patch = card.mode == "patch"
        inner: list[int | str] = [window, window] if patch else ["rows_in", "cols_in"]
        outer: list[int | str] = [1, 1] if patch else ["rows", "cols"]
        types = (TensorProto.INT32, TensorProto.FLOAT, TensorProto.FLOAT)
        shape = ["batch", *inner, len(card.bands.used)]
        graph = helper.make_graph(
            self.nodes,
            "elnas",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, shape)],
            [
                helper.make_tensor_value_info(name, kind, ["batch", *outer])
                for name, kind in zip(OUTPUTS, types, strict=True)
            ],
            self.constants,
        )
        model = helper.make_model(
            graph,
            ir_version=8,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="elnas",
            producer_version=__version__,
        )
        tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.constants}
        metadata = {
            CARD_KEY: card.model_dump_json(),
            PROBABILITIES_KEY: _probabilities_extension(powers, confidence, len(card.classes)),
            **layers.as_metadata(tensors),
        }
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model)
        return model

    def _tensor(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, np.int64 if isinstance(operand, Sequence) else np.float32)
        name = f"{self.scope}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name


def _probabilities_extension(powers: str, confidence: str, class_count: int) -> str:
    """Return, in base64, the bytes that add the output `probabilities` when appended to the file.

    Protobuf merges concatenated messages, so a reader needs no ONNX library for this, and a graph
    that is not asked for probabilities does not compute them.
    """
    graph = GraphWriter()
    graph.scope = "probabilities"
    known = graph.op("Slice", powers, [0], [class_count], [1])
    shares = graph.op("Mul", known, graph.op("Unsqueeze", confidence, [1]))
    graph.nodes.append(helper.make_node("Identity", [shares], [PROBABILITIES]))
    shape: list[int | str] = ["batch", class_count, "rows", "cols"]
    output = helper.make_tensor_value_info(PROBABILITIES, TensorProto.FLOAT, shape)
    part = onnx.GraphProto(node=graph.nodes, initializer=graph.constants, output=[output])
    return base64.b64encode(onnx.ModelProto(graph=part).SerializeToString()).decode()
