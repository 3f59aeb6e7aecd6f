"""Spectral front ends and the novelty score that both model families share."""
