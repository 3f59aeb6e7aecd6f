"""Running a model over scenes and streams, without torch."""
