"""Objects: connected pixels of a map, or the pixels inside the user's polygons."""
