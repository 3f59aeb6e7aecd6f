"""`.npy`, `.npz` and MAT v5 files."""

import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Metadata, check_whole, spectral_fields
from elnas.scene.formats.arrays import (
    ArrayScene,
    Axes,
    OpenHints,
    fold_matrix,
    infer_axes,
    pick_variable,
    sizes,
)
from elnas.scene.formats.memory_map import MappedArray

WAVELENGTH_NAMES = {"wavelength", "wavelengths", "wavelength_nm", "wl", "lambda"}
MATLAB_TYPES = {"double": "f8", "single": "f4", "logical": "u1"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def array_scene(
    path: Path,
    array: Any,
    hints: OpenHints,
    *,
    flipped: bool = False,
    owned: Sequence[Any] = (),
    axes: Axes | None = None,
    **fields: Any,
) -> ArrayScene:
    """Return a scene over anything that has a shape and a dtype, and takes slices.

    `axes` are inferred unless given, and `flipped` says that they are stored in reverse. The scene
    closes `owned`. `fields` go into its `Metadata`.
    """
    shape = array.shape[::-1] if flipped else array.shape
    is_map = hints.kind == "map"
    wavelengths = fields.get("wavelengths")
    if not axes and wavelengths is not None and (is_map or len(wavelengths) not in shape):
        wavelengths = fields["wavelengths"] = fields["fwhm"] = None
    if hints.options.matrix_grid and len(shape) == 2 and not is_map:
        check_whole(path, math.prod(shape) * array.dtype.itemsize, "a matrix of spectra")
        array = fold_matrix(
            path, array[:, :].T if flipped else array[:, :], *hints.options.matrix_grid
        )
        axes = (0, 1, 2)
    elif not axes:
        axes = infer_axes(path, shape, hints, None if wavelengths is None else len(wavelengths))
        if flipped:
            down, across, deep = (None if axis is None else len(shape) - 1 - axis for axis in axes)
            axes = down, across, deep
    rows, cols, bands = sizes(array.shape, axes)
    meta = Metadata(Grid(rows, cols), bands, array.dtype, (path,), **fields)
    return ArrayScene(array, axes, meta, owned)


def open_npy(path: Path, hints: OpenHints) -> ArrayScene:
    """Open a `.npy` file, to be read by window."""
    with path.open("rb") as file:
        shape, fortran, dtype = _npy_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise ElnasError(f"{path} holds pickled Python objects, which are never loaded.")
    array = MappedArray(path, shape[::-1] if fortran else shape, dtype, offset)
    return array_scene(path, array, hints, flipped=fortran, owned=[array])


def open_npz(path: Path, hints: OpenHints) -> ArrayScene:
    """Load the wanted array of an `.npz` file."""
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
            if dtype.kind in "biuf":
                headers[member.removesuffix(".npy")] = shape, dtype
    with np.load(path) as arrays:
        return _load_whole(path, headers, arrays.__getitem__, hints, "an .npz array")


def open_mat5(path: Path, hints: OpenHints) -> ArrayScene:
    """Load the wanted variable of a MAT file older than v7.3."""
    from scipy.io import loadmat, whosmat

    from elnas.scene.formats.mat5 import read_real_array

    variables = whosmat(path)
    headers = {
        name: (tuple(map(int, shape)), np.dtype(MATLAB_TYPES[kind]))
        for name, shape, kind in variables
        if kind in MATLAB_TYPES
    }

    shapes = {name: shape for name, (shape, _) in headers.items()}
    wanted = pick_variable(path, shapes, hints)
    shape, dtype = headers[wanted]

    def load(name: str) -> np.ndarray:
        if name == wanted and len(shape) > 2 and hints.kind == "cube":
            index = [other for other, *_ in variables].index(name)
            if (cube := read_real_array(path, index, shape)) is not None:
                return cube
        values = loadmat(path, variable_names=[name])[name]
        return values if values.dtype.kind == "c" else values.astype(headers[name][1], copy=False)

    scene = _load_whole(path, headers, load, hints, "a MAT v5 array")
    scene.meta = replace(scene.meta, dtype=dtype)  # MATLAB stores whole doubles as small integers
    if any((name, kind) == ("elnas", "char") for name, _, kind in variables):
        tags = json.loads(loadmat(path, variable_names=["elnas"])["elnas"][0])
        scene.meta = replace(scene.meta, tags=tags)
    return scene


def _load_whole(
    path: Path,
    headers: Mapping[str, tuple[tuple[int, ...], np.dtype]],
    load: Callable[[str], np.ndarray],
    hints: OpenHints,
    what: str,
) -> ArrayScene:
    """Pick a variable by its header, and load it with its wavelengths if it is within the limit."""

    def checked(name: str) -> np.ndarray:
        shape, dtype = headers[name]
        check_whole(path, math.prod(shape) * dtype.itemsize, what)
        return load(name)

    name = pick_variable(path, {name: shape for name, (shape, _) in headers.items()}, hints)
    lists = [other for other in headers if other.lower() in WAVELENGTH_NAMES and other != name]
    fields = {}
    if lists:
        widths = checked("fwhm").ravel() if "fwhm" in headers else ()
        fields = spectral_fields(checked(lists[0]).ravel(), widths)
    return array_scene(path, checked(name), hints, **fields)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
