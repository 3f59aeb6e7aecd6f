"""Splits, the leakage audit, metrics and comparison."""
