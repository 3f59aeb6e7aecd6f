"""Finds a stream's faults.

A line is withheld only on conclusive evidence, and its framing never changes on a guess. Each line
is judged anew, so no fault outlasts its cause.
"""
