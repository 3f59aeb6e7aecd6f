"""Writes ONNX graphs that keep the runtime's contract.

A node's name starts with its scope. Only `body/` may be lowered to FP16 or INT8.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from elnas import __version__
from elnas.runtime.card import CARD_KEY, INPUT, OUTPUTS, ModelCard

OPSET = 17
BODY = "body"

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
        self._scope = "head"

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        outer, self._scope = self._scope, name
        yield
        self._scope = outer

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = f"{self._scope}/{kind}_{len(self.nodes)}"
        inputs = [self._tensor(operand) for operand in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def crop(self, tensor: str, margin: int, axes: tuple[int, int]) -> str:
        """Cut a margin from both ends of two axes."""
        if not margin:
            return tensor
        return self.op("Slice", tensor, [margin, margin], [-margin, -margin], axes)

    def pointwise(self, planes: str, matrix: np.ndarray, bias: np.ndarray | None = None) -> str:
        """A 1×1 convolution by `[outputs, inputs]`."""
        return self.op("Conv", planes, matrix[:, :, None, None], *[] if bias is None else [bias])

    def confidence(self, logits: str, inverse_temperature: float) -> str:
        """The largest softmax value over the channels, with the temperature folded in."""
        shifted = self.op("Sub", logits, self.op("ReduceMax", logits, axes=[1]))
        powers = self.op("Exp", self.op("Mul", shifted, inverse_temperature))
        return self.op("Reciprocal", self.op("ReduceSum", powers, [1], keepdims=0))

    def finish(
        self, classes: str, confidence: str, novelty: str, card: ModelCard
    ) -> onnx.ModelProto:
        """The model with these `[N, H, W]` outputs. `classes` may have any numeric type."""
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
        helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
        onnx.checker.check_model(model)
        return model

    def _tensor(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, np.int64 if isinstance(operand, Sequence) else np.float32)
        name = f"{self._scope}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name
