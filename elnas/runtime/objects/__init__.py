"""Objects: the pixels of a map joined into pieces, or gathered in the user's own polygons."""
