"""Thin Typer commands over the pipeline."""
