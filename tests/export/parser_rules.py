"""What the ONNX parser of TensorRT 10.3 demands of a graph. TensorRT-RTX accepts more.

The rules follow NVIDIA's onnx-tensorrt in releases around 10.3, and are in places stricter. An
operator that is not listed here is a fault: read its importer there, and add its conditions.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NEWEST_OPSET = 17  # that these rules were read for
FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
BOUND_TYPES = {TensorProto.FLOAT, TensorProto.INT32}  # of inputs and outputs
MAX_AXES = 8


class Graph:
    """A graph's constants, and the type and shape of each tensor. A free size is None."""

    def __init__(self, model):
        graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
        self.nodes = graph.node
        self.constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
        self.types = {item.name: item.data_type for item in graph.initializer}
        self.shapes = {item.name: list(item.dims) for item in graph.initializer}
        for item in (*graph.value_info, *graph.input, *graph.output):
            tensor = item.type.tensor_type
            self.types[item.name] = tensor.elem_type
            self.shapes[item.name] = [size.dim_value or None for size in tensor.shape.dim]


def attributes(node):
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def on_floats(graph, node):
    """Unary, activation and element-wise layers. A strongly typed network casts nothing."""
    types = {graph.types[name] for name in node.input}
    if len(types) != 1 or not types <= FLOATS:
        yield "its inputs must be floats of one type"


def with_constant_settings(graph, node):
    """The inputs after the first are axes or bounds, which are read while parsing."""
    if graph.types[node.input[0]] not in FLOATS:
        yield "its data must be floats"
    if not all(name in graph.constants for name in node.input[1:]):
        yield "its axes or bounds must be initializers"


def squeezing(graph, node):
    yield from with_constant_settings(graph, node)
    if len(node.input) < 2:
        yield "it must name its axes, since the shape is dynamic"
    elif graph.types[node.input[1]] != TensorProto.INT64:
        yield "its axes must be int64"


def slicing(graph, node):
    yield from with_constant_settings(graph, node)
    starts, ends, axes = (graph.constants.get(name, []) for name in node.input[1:4])
    if not len(starts) == len(ends) == len(set(axes)):
        yield "it needs one start and one end for each axis, and no axis twice"


def convolution(graph, node):
    yield from on_floats(graph, node)
    settings = attributes(node)
    planes, kernels = (graph.shapes[name] for name in node.input[:2])
    if len(planes) != 4 or len(kernels) != 4:
        yield "it must be two-dimensional"
    elif settings.get("kernel_shape") != kernels[2:]:
        yield "kernel_shape must be there, since dequantised kernels get their size from it alone"
    elif planes[1] != kernels[1] * settings.get("group", 1):
        yield "its channels must be fixed, and fit the kernels and groups"
    dilations = settings.get("dilations", [1, 1])
    if len(dilations) != 2 or min(dilations) < 1:
        yield "it needs one positive dilation for each axis"
    if max(dilations) > 1 and settings.get("auto_pad", b"NOTSET") != b"NOTSET":
        yield "a dilated one must state its padding"
    for bias in node.input[2:]:
        if bias not in graph.constants or graph.shapes[bias] != kernels[:1]:
            yield "its bias must be an initializer with one value for each kernel"


def quantisation(graph, node):
    source, *settings = node.input
    if len(settings) != 2 or not all(name in graph.constants for name in settings):
        yield "its scale and zero point must be initializers"
        return
    scale, zero = (graph.constants[name] for name in settings)
    if scale.dtype != np.float32 or not (scale > 0).all():
        yield "its scales must be positive and FP32"
    if zero.dtype != np.int8 or zero.any() or zero.size != scale.size:
        yield "it needs an int8 zero point of 0 for each scale"
    by_kernel = attributes(node).get("axis") == 0 and graph.shapes[source][0] == scale.size
    if scale.size != 1 and not by_kernel:
        yield "it may have several scales only along the kernels of a weight"


def casting(graph, node):
    if attributes(node)["to"] not in FLOATS | {TensorProto.INT32}:
        yield "it may give only floats and int32"


def anything(graph, node):
    return ()


RULES = {
    **dict.fromkeys(["Abs", "Exp", "Log", "Reciprocal", "Sqrt", "Relu", "Sigmoid"], on_floats),
    **dict.fromkeys(["Add", "Max", "Mul", "Sub", "MatMul"], on_floats),
    **dict.fromkeys(["ArgMax", "GlobalAveragePool", "Transpose"], on_floats),
    **dict.fromkeys(["Clip", "ReduceMax", "ReduceMin", "ReduceSum"], with_constant_settings),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], squeezing),
    **dict.fromkeys(["QuantizeLinear", "DequantizeLinear"], quantisation),
    "Cast": casting,
    "Conv": convolution,
    "Identity": anything,
    "Slice": slicing,
}


def faults(model):
    """Return each reason for which TensorRT 10.3 might refuse this model."""
    graph = Graph(model)
    found = []
    if any(item.domain or item.version > NEWEST_OPSET for item in model.opset_import):
        found.append("the opset is not one that these rules were read for")
    for item in (*model.graph.input, *model.graph.output):
        if graph.types[item.name] not in BOUND_TYPES:
            found.append(f"{item.name} must be FP32 or int32")
    for name, shape in graph.shapes.items():
        if len(shape) > MAX_AXES or graph.types[name] == TensorProto.UINT8:
            found.append(f"{name} is uint8, or has too many axes")
    for node in graph.nodes:
        if node.op_type in RULES:
            found += [f"{node.name}: {fault}" for fault in RULES[node.op_type](graph, node)]
        else:
            found.append(f"{node.name}: no rule has been read for {node.op_type}")
    return found
