"""Detects a stream's faults: slipped bytes, a frozen or dead camera, and a failed lamp.

A line is withheld only on conclusive evidence, and the framing never changes on a guess. Each line
is checked afresh, so a fault ends when its cause does.
"""
