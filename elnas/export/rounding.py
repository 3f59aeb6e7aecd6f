"""Runs a graph with every tensor held in its declared type.

ONNX Runtime's CPU provider widens FP16 and fuses Q/DQ as it sees fit, which can hide what a GPU
will lose. ONNX's reference evaluator rounds after every operator.
"""

from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from elnas.runtime.backends.base import Prediction
from elnas.runtime.model.card import INPUT

BATCH = 64


class Conv(OpRun):
    """Sums in FP32 and rounds once, as tensor cores do. The reference's own is very slow."""

    def _run(
        self, x: np.ndarray, w: np.ndarray, b: np.ndarray | None = None, **attributes: Any
    ) -> Any:
        tensors = [None if a is None else torch.tensor(a, dtype=torch.float32) for a in (x, w, b)]
        padding = (attributes["pads"] or [0])[0]
        dilation = (attributes["dilations"] or [1])[0]
        result = torch.conv2d(*tensors, 1, padding, dilation, attributes["group"])  # type: ignore[call-overload]
        return (result.numpy().astype(x.dtype),)


class DequantizeLinear(OpRun):
    """The reference has none for opset 17. Zero points are 0, and scales run along axis 0."""

    def _run(self, x: np.ndarray, scale: np.ndarray, zero: np.ndarray, **attributes: Any) -> Any:
        return (x * scale.reshape(-1, *[1] * (x.ndim - 1)),)


def run_rounded(model: onnx.ModelProto, pixels: np.ndarray) -> Prediction:
    evaluator: Any = ReferenceEvaluator(model, new_ops=[Conv, DequantizeLinear])
    with np.errstate(all="ignore"):  # an overflow shows in the scores
        parts = [
            Prediction(*evaluator.run(None, {INPUT: pixels[start : start + BATCH]}))
            for start in range(0, len(pixels), BATCH)
        ]
    return Prediction.join(parts, (-1, *parts[0].classes.shape[1:]))
