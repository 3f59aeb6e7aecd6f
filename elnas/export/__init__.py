"""From a trained model to a checked ONNX graph."""
