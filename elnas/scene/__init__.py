"""Rasters by window, calibration, labels and patches."""
