"""Hyperspectral classification for embedded GPUs."""

__version__ = "0.1.0"
