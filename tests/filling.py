"""Opens and fills in the files of `elnas sample`, as a GIS does."""

import struct

import numpy as np
import pyogrio.raw
from rasterio import Affine

UNPLACED = Affine.scale(1, -1)  # where QGIS shows a raster that is not georeferenced


def fields_of(path):
    meta, _, _, fields = pyogrio.raw.read(path)
    return {name: values.tolist() for name, values in zip(meta["fields"], fields, strict=True)}


def pixels_of(path, transform=UNPLACED):
    """The row and the column of each point of a GeoPackage, or of each square's first pixel."""
    shapes = pyogrio.raw.read(path)[2]
    x, y = np.array([struct.unpack("<2d", shape[-16:]) for shape in shapes]).T
    cols, rows = ~transform * (x, y)
    return np.floor(rows + 0.01).astype(int), np.floor(cols + 0.01).astype(int)


def fill(path, values, output=None, dtype=object):
    """Save the layer with these values in its class field."""
    meta, _, shapes, fields = pyogrio.raw.read(path)
    if dtype is object:
        values = [None if value is None else str(value) for value in values]
    fields[list(meta["fields"]).index("class")] = np.array(values, dtype)
    geometry = {"geometry_type": meta["geometry_type"], "crs": meta["crs"]}
    pyogrio.raw.write(
        output or path, shapes, fields, meta["fields"], layer=_layer(path), **geometry
    )


def _layer(path):
    return pyogrio.list_layers(path)[0][0]
