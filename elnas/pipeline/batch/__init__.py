"""Many scenes at once: which to map, what is up to date, and what joins their maps."""
