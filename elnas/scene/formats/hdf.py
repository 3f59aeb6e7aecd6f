"""The HDF5 family: MAT v7.3, NEON reflectance, EMIT netCDF and plain HDF5."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from elnas.scene.base import to_nanometres
from elnas.scene.formats.arrays import ArrayScene, OpenHints, pick_variable
from elnas.scene.formats.containers import MATLAB_TYPES, WAVELENGTH_NAMES, array_scene
from elnas.scene.formats.envi import georeference

CHUNK_CACHE = 32 << 20
BAND_AXIS_NAMES = {"band", "bands", "wavelength", "wavelengths"}


def open_hdf(path: Path, hints: OpenHints) -> ArrayScene:
    """Open the cube or the label map of an HDF5 file."""
    with path.open("rb") as raw:
        matlab = raw.read(6) == b"MATLAB"  # it stores its axes in reverse
    file = h5py.File(path, "r", locking=False, rdcc_nbytes=CHUNK_CACHE, rdcc_nslots=10007)
    try:
        return _scene(path, file, hints, matlab)
    except BaseException:
        file.close()
        raise


def _scene(path: Path, file: h5py.File, hints: OpenHints, matlab: bool) -> ArrayScene:
    datasets: dict[str, h5py.Dataset] = {}

    def collect(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith("#"):
            datasets[name] = item

    file.visititems(collect)
    shapes = {
        name: data.shape[::-1] if matlab else data.shape
        for name, data in datasets.items()
        if _is_numeric(data)
    }
    cubes = [name for name in shapes if _base_name(name) in ("reflectance_data", "reflectance")]
    if len(cubes) == 1 and hints.kind != "map" and not hints.variable:
        hints = replace(hints, variable=cubes[0])  # NEON has colour images beside its cube
    data = datasets[pick_variable(path, shapes, hints)]
    others = {_base_name(name): item for name, item in datasets.items() if item != data}
    if (layout := _declared_layout(data)) and not hints.options.layout:
        hints = replace(hints, options=hints.options.model_copy(update={"layout": layout}))
    return array_scene(
        path,
        data,
        hints,
        flipped=matlab,
        close=file.close,
        place=_georeference(others),
        nodata=_number_attribute(data, "Data_Ignore_Value", "_FillValue", "missing_value"),
        scale=_number_attribute(data, "scale_factor")
        or 1 / (_number_attribute(data, "Scale_Factor") or 1),
        offset=_number_attribute(data, "add_offset") or 0.0,
        **_band_fields(others, data),
    )


def _band_fields(others: dict[str, h5py.Dataset], data: h5py.Dataset) -> dict[str, Any]:
    """Return the wavelengths and the bad bands, as far as the file gives them."""
    lists = [item for name, item in others.items() if name in WAVELENGTH_NAMES]
    lists = [item for item in lists if item.size in data.shape and _is_numeric(item)]
    if not lists:
        return {}
    unit = _text(lists[0].attrs.get("units", lists[0].attrs.get("Units", "")))
    wavelengths = to_nanometres(lists[0][()], unit)
    bad = np.zeros(lists[0].size, bool)
    if "good_wavelengths" in others:
        bad |= others["good_wavelengths"][()].ravel() == 0
    for key, value in data.parent.attrs.items():  # NEON's water absorption windows
        if key.startswith("Band_Window_") and wavelengths is not None:
            bad |= (wavelengths >= value[0]) & (wavelengths <= value[1])
    return {"wavelengths": wavelengths, "bad_bands": frozenset(np.flatnonzero(bad).tolist())}


def _georeference(others: dict[str, h5py.Dataset]) -> dict[str, Any]:
    """Return NEON's CRS and transform. EMIT's `geotransform` is only its rectified product's."""
    if "map_info" not in others:
        return {}
    place = georeference(_text(others["map_info"][()]), "")
    if "epsg code" in others:
        from rasterio.crs import CRS

        place["crs"] = CRS.from_epsg(int(_text(others["epsg code"][()])))
    return place


def _declared_layout(data: h5py.Dataset) -> str | None:
    """Return where netCDF's dimension names put the bands."""
    if data.ndim != 3 or "DIMENSION_LIST" not in data.attrs:
        return None
    for axis, layout in ((2, "bands-last"), (0, "bands-first")):
        if any(_base_name(scale.name) in BAND_AXIS_NAMES for scale in data.dims[axis].values()):
            return layout
    return None


def _is_numeric(data: h5py.Dataset) -> bool:
    kind = _text(data.attrs.get("MATLAB_class", "double"))
    is_array = data.shape and "MATLAB_empty" not in data.attrs
    return bool(is_array) and data.dtype.kind in "biuf" and kind in MATLAB_TYPES


def _number_attribute(data: h5py.Dataset, *keys: str) -> float | None:
    return next((float(np.ravel(data.attrs[key])[0]) for key in keys if key in data.attrs), None)


def _text(value: Any) -> str:
    item = np.ravel(value)[0]
    return item.decode() if isinstance(item, bytes) else str(item)


def _base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()
