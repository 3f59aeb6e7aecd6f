"""Notices the faults of a live sensor: a slip in its bytes, a dead camera and a failed lamp."""
