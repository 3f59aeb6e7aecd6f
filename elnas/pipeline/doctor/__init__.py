"""Diagnostics: what this machine has, and steps that run in a subprocess."""
