"""Accuracy metrics, their intervals, and comparisons between maps."""
