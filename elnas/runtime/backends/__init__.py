"""What runs a model: ONNX Runtime and TensorRT, behind one interface."""
