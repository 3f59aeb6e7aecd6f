"""Hyperspectral classification for embedded GPUs."""

import os

__version__ = "0.1.0"

# ONNX Runtime reads this as it is imported; else it stores a device id and reports usage.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
