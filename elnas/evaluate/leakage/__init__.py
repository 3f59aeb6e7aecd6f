"""Checks for leakage between training and test pixels."""
