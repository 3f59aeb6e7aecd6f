"""The back ends that run a model (native, CUDA, TensorRT, ONNX Runtime), behind one interface."""
