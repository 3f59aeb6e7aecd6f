"""An exported model: its card, its fused layers and its ONNX file."""
