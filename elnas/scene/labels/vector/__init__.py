"""Labels as polygons, lines and points."""
