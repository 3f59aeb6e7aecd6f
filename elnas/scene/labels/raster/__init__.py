"""Labels as id rasters and colour masks."""
