"""ENVI and ESRI raw files with their headers."""
