"""Label maps from rasters and drawings, and the legends of class maps."""
