"""xarray's `DataArray`, read by the same conventions as a netCDF file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from elnas.scene.base import reading_errors
from elnas.scene.formats.arrays import ArrayScene, OpenHints
from elnas.scene.formats.envi.reader import NAMES_KEY, exact_names
from elnas.scene.formats.hdf.conventions import open_variables
from elnas.scene.formats.hdf.coordinates import axis_role
from elnas.scene.formats.hdf.variables import Variable, VariableFile
from elnas.scene.formats.in_memory import ARRAY_NAME
from elnas.scene.labels.legend import UNKNOWN_KEY

VALUES = "values"


class _LazyValues:
    """The values of an xarray in a file or in Dask, of which only the windows read are loaded."""

    def __init__(self, array: Any) -> None:
        self._variable = array.variable
        self.shape = array.shape
        self.dtype = array.dtype
        self.chunks = None
        if array.chunks:
            self.chunks = tuple(max(lengths) for lengths in array.chunks)
        elif stored := array.encoding.get("preferred_chunks"):
            self.chunks = tuple(min(stored.get(dim, 1), size) for dim, size in array.sizes.items())

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(self._variable[index])


def open_labelled_array(array: Any, values: np.ndarray | None = None) -> ArrayScene | None:
    """Return the raster in a `DataArray`, or None if its axis names are not recognised.

    Rows and columns keep their order, so that a map or plain labels line up with the array.
    `values` are the array's, if they are loaded. Otherwise they are read by window.
    """
    variables = {str(name): _coordinate(array, name) for name in array.coords}
    variables[VALUES] = raster = _variable(
        VALUES, array, _LazyValues(array) if values is None else values
    )
    file = VariableFile(Path(ARRAY_NAME), variables, {"": {}})
    roles = {axis_role(file, raster, axis) for axis in range(array.ndim)}
    if not ({"x", "y"} <= roles or ("band" in roles and array.ndim == 3)):
        return None
    scene = open_variables(file, OpenHints("any", VALUES))
    assert isinstance(scene, ArrayScene)  # a named variable is never stacked with others
    if transform := scene.grid.transform:
        is_south_up, is_east_first = scene.mirrored
        if is_south_up:
            transform *= Affine(1, 0, 0, 0, -1, scene.grid.rows)
        if is_east_first:
            transform *= Affine(-1, 0, scene.grid.cols, 0, 1, 0)
    scene.mirrored = (False, False)
    scene.meta = replace(scene.meta, grid=replace(scene.grid, transform=transform))
    if NAMES_KEY in raster.attributes:  # a map from elnas
        tags = {key: raster.text(key) for key in (NAMES_KEY, UNKNOWN_KEY) if raster.text(key)}
        with reading_errors(file.path):
            names = exact_names(tags[NAMES_KEY])
        scene.meta = replace(scene.meta, names=names, tags=tags)
    return scene


def grid_mapping_name(array: Any) -> str | None:
    """Return the name of the coordinate with the CRS. Decoding moves it into the encoding."""
    return array.attrs.get("grid_mapping") or array.encoding.get("grid_mapping")


def _coordinate(array: Any, name: Any) -> Variable:
    """Return a coordinate, without the attributes of a grid mapping that cannot be trusted."""
    variable = _variable(str(name), array.coords[name], np.asarray(array.coords[name]))
    unused = {"grid_mapping_name"}  # GDAL needs a file to read a CRS from CF's parameters
    if sum(dim in array.coords for dim in array.dims) > 1:
        unused.add("geotransform")  # slicing updates x and y, but not this
    attributes = {key: value for key, value in variable.attributes.items() if key not in unused}
    return replace(variable, attributes=attributes)


def _variable(name: str, item: Any, values: Any) -> Variable:
    attributes = {str(key).lower(): value for key, value in item.attrs.items()}
    if mapping := grid_mapping_name(item):
        attributes["grid_mapping"] = mapping
    is_numeric = item.ndim > 0 and values.dtype.kind in "biuf"
    return Variable(name, values, attributes, tuple(map(str, item.dims)), is_numeric)
