"""Lists the variables of HDF5 files, which include netCDF-4 and MAT v7.3, and of classic netCDF."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from elnas.closing import closing_on_error
from elnas.scene.base import Scene
from elnas.scene.formats.array_files import MATLAB_TYPES
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.hdf.conventions import open_variables
from elnas.scene.formats.hdf.variables import Variable, VariableFile, as_text

CHUNK_CACHE = 32 << 20
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def open_hdf(path: Path, hints: OpenHints) -> Scene:
    """Open the cube or the label map of an HDF5 file."""
    with path.open("rb") as raw:
        is_matlab = raw.read(6) == b"MATLAB"
    file = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE, rdcc_nslots=10007)
    variables = {}
    groups = {}

    def collect(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            groups[name] = _attributes(item)
        elif isinstance(item, h5py.Dataset) and not name.startswith("#"):
            variables[name] = _variable(name, item)

    with closing_on_error(file):
        collect("", file)
        file.visititems(collect)
        return open_variables(VariableFile(path, variables, groups, [file], is_matlab), hints)


def open_classic_netcdf(path: Path, hints: OpenHints) -> Scene:
    """Open the cube or the label map of a netCDF-3 file.

    GDAL would take the last two axes for rows and columns, wherever the bands are.
    """
    from scipy.io import netcdf_file

    with path.open("rb") as raw, warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # that the arrays outlive the open file
        with netcdf_file(raw, mmap=True) as file:
            groups = {"": _lower_keys(file._attributes)}
            variables = {}
            for name, item in file.variables.items():
                attributes = _lower_keys(item._attributes)
                array = item.data
                if as_text(attributes.get("_unsigned", "")) == "true":
                    array = _as_unsigned(array, attributes)
                is_numeric = array.ndim > 0 and array.dtype.kind in "iuf"
                variables[name] = Variable(name, array, attributes, item.dimensions, is_numeric)
    return open_variables(VariableFile(path, variables, groups), hints)


def _as_unsigned(array: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    """Return a view of the values as unsigned, and change the fill value to match."""
    if "_fillvalue" in attributes and array.dtype.kind == "i":
        attributes["_fillvalue"] = int(attributes["_fillvalue"]) % 256**array.itemsize
    return array.view(array.dtype.str.replace("i", "u"))


def _variable(name: str, data: h5py.Dataset) -> Variable:
    attributes = _attributes(data)
    is_numeric = (
        bool(data.shape)
        and data.dtype.kind in "biuf"
        and as_text(attributes.get("matlab_class", "double")) in MATLAB_TYPES
        and "matlab_empty" not in attributes
        and not as_text(attributes.get("name", "")).startswith(BARE_DIMENSION)
    )
    return Variable(name, data, attributes, _dimensions(data), is_numeric)


def _dimensions(data: h5py.Dataset) -> tuple[str, ...]:
    """Return the name of each axis: that of its dimension scale, or else its label."""
    if data.ndim == 1 and data.is_scale:
        return (data.name.rpartition("/")[2],)
    if "DIMENSION_LIST" not in data.attrs and "DIMENSION_LABELS" not in data.attrs:
        return ("",) * data.ndim
    return tuple(axis[0].name.rpartition("/")[2] if len(axis) else axis.label for axis in data.dims)


def _attributes(item: h5py.HLObject) -> dict[str, Any]:
    found = {}
    for key in item.attrs.keys() - {"DIMENSION_LIST", "REFERENCE_LIST"}:
        with suppress(OSError, TypeError):  # a type that NumPy lacks
            found[key] = item.attrs[key]
    if "Scale_Factor" in found:  # NEON's divides, and CF's `scale_factor` multiplies
        found.setdefault("scale_factor", 1 / (float(np.ravel(found["Scale_Factor"])[0]) or 1))
        del found["Scale_Factor"]
    return _lower_keys(found)


def _lower_keys(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in attributes.items()}
