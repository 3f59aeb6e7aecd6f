"""xarray's `DataArray`, read by the same conventions as a netCDF file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from elnas.scene.base import Scene
from elnas.scene.formats.arrays import ArrayScene, OpenHints
from elnas.scene.formats.hdf.conventions import open_variables
from elnas.scene.formats.hdf.coordinates import axis_role
from elnas.scene.formats.hdf.variables import Variable, VariableFile
from elnas.scene.formats.in_memory import ARRAY_NAME

VALUES = "values"


def open_labelled_array(array: Any) -> Scene | None:
    """Return the raster in a `DataArray`, or None if its axis names are not recognised.

    Rows and columns keep their order, so that a map or plain labels line up with the array.
    """
    variables = {str(name): _variable(str(name), item) for name, item in array.coords.items()}
    variables[VALUES] = values = _variable(VALUES, array)
    file = VariableFile(Path(ARRAY_NAME), variables, {"": {}})
    roles = {axis_role(file, values, axis) for axis in range(array.ndim)}
    if not ({"x", "y"} <= roles or ("band" in roles and array.ndim == 3)):
        return None
    scene = open_variables(file, OpenHints("any", VALUES))
    if not isinstance(scene, ArrayScene):
        return scene
    if transform := scene.grid.transform:
        is_south_up, is_east_first = scene.mirrored
        if is_south_up:
            transform *= Affine(1, 0, 0, 0, -1, scene.grid.rows)
        if is_east_first:
            transform *= Affine(-1, 0, scene.grid.cols, 0, 1, 0)
        scene.meta = replace(scene.meta, grid=replace(scene.grid, transform=transform))
    scene.mirrored = (False, False)
    return scene


def _variable(name: str, item: Any) -> Variable:
    values = np.asarray(item)
    attributes = {str(key).lower(): value for key, value in item.attrs.items()}
    is_numeric = values.ndim > 0 and values.dtype.kind in "biuf"
    return Variable(name, values, attributes, tuple(map(str, item.dims)), is_numeric)
