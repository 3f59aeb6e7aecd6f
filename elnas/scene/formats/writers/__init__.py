"""Writers for maps and float layers."""
