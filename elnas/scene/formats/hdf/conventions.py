"""Builds a scene from a file's variables, following CF, HDF-EOS and dimension scales."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.band_names import MIN_NM, common_name_rank, named_fields, wavelengths_in_names
from elnas.scene.base import Scene, spectral_fields
from elnas.scene.formats.array_files import array_scene
from elnas.scene.formats.arrays import Axes, OpenHints, pick_variable
from elnas.scene.formats.hdf.coordinates import axis_role, eos_dimensions, find_georeferencing
from elnas.scene.formats.hdf.products import product_cubes
from elnas.scene.formats.hdf.variables import (
    STORED_OFFSETS,
    Variable,
    VariableFile,
    as_numbers,
    as_text,
)
from elnas.scene.formats.stacks import StackedScene

WAVELENGTH = re.compile(
    r"(?!good_)(\w+_)?(wavelengths?|wl|wvl|lambda)(_?3d|_nm|_um|_cent(er|re)s?)?"
)
FWHM = re.compile(r"(\w+_)?(fwhm|bandpass)(_nm)?")
BAND_VARIABLE = re.compile(r"(.*?)_?(\d+(?:\.\d+)?)(?:_?nm|(?<=8)([aA]))?")  # Lt_420, Band3, B8A
POSITIONS = ("lat", "latitude", "lon", "longitude")


def open_variables(file: VariableFile, hints: OpenHints) -> Scene:
    """Open the variable that was named, else a known product's cube, else the only one there is."""
    if hints.kind != "map" and not hints.options.shape:
        variables = product_cubes(file, hints.variable) or _band_variables(file, hints.variable)
        if variables:
            kind = replace(hints, kind="any")
            parts = [_open_variable(file, variable, kind) for variable in variables]
            has_blanks = np.any(parts[0].meta.wavelengths == 0)
            if len(parts) == 1 and not has_blanks:
                return parts[0]
            names = [variable.name.rpartition("/")[2] for variable in variables]
            scene = StackedScene(parts, names=names)
            if not hints.variable and parts[0].meta.bands == 1:
                notes = (*scene.meta.notes, *_left_out(file, variables))
                scene.meta = replace(scene.meta, notes=notes)
            return scene
    shapes = {
        name: item.shape[::-1] if file.is_reversed else item.shape
        for name, item in file.variables.items()
        if item.is_numeric
    }
    return _open_variable(file, file.variables[pick_variable(file.path, shapes, hints)], hints)


def _left_out(file: VariableFile, bands: list[Variable]) -> list[str]:
    """Return a note on the variables in the bands' group and of their shape that are not read."""
    taken = {item.name for item in bands}
    others = [
        item.name
        for item in file.variables.values()
        if (item.group, item.shape) == (bands[0].group, bands[0].shape)
        and item.name not in taken
        and item.base_name not in POSITIONS
    ]
    return [f"these variables are not read as bands: {', '.join(others)}"] if others else []


def _band_variables(file: VariableFile, asked: str | None) -> list[Variable]:
    """Return the variables that are one band each, such as `Lt_420`, `B8A` or `red`, in order.

    Without a name, they count only in a file that holds no cube.
    """
    series: dict[str, dict[float, Variable]] = defaultdict(dict)
    for item in file.variables.values():
        long_axes = sum(size > 1 for size in item.shape)
        if item.is_numeric and long_axes == 3 and not asked:
            return []
        if not item.is_numeric or long_axes != 2 or file.is_reversed:
            continue
        if (rank := common_name_rank(item.base_name)) is not None:
            series[item.group or "bands"][rank] = item
        elif match := BAND_VARIABLE.fullmatch(item.name):
            series[match[1].strip("/")][float(match[2]) + (0.5 if match[3] else 0)] = item
        elif len(wavelength := item.numbers("wavelength")) == 1:
            series[item.group or "bands"][wavelength[0]] = item
    names = [name for name, members in series.items() if len(members) > 1]
    if asked:
        names = [name for name in names if f"/{name}".endswith(f"/{asked.strip('/')}")]
    if len(names) > 1:
        raise ElnasError(
            f"{file.path} holds several sets of bands: {', '.join(names)}. "
            f"Name one as {file.path.name}:NAME."
        )
    if not names:
        return []
    members = dict(sorted(series[names[0]].items()))
    if min(members) < MIN_NM:
        return list(members.values())
    return [  # the number in a name is the wavelength, unless an attribute is more exact
        replace(item, attributes={"wavelength": number, **item.attributes})
        for number, item in members.items()
    ]


def _open_variable(file: VariableFile, variable: Variable, hints: OpenHints) -> Scene:
    variable = replace(variable, dimensions=eos_dimensions(file, variable) or variable.dimensions)
    fields = _value_fields(variable)
    if hints.kind != "map":
        spectral = _band_fields(file, variable)
        is_cube = len(variable.shape) > 2 or hints.options.shape
        if (len(spectral.get("wavelengths", ())) > 1) == bool(is_cube):
            fields |= spectral
    axes = None
    if not (hints.options.layout or hints.options.shape or file.is_reversed):
        axes = _declared_axes(file, variable, fields.get("wavelengths"), hints)
    scene = array_scene(
        file.path,
        variable.array,
        hints,
        flipped=file.is_reversed,
        owned=file.owned,
        axes=axes,
        **fields,
    )
    if hints.options.shape or file.is_reversed:
        return scene
    if (band_axis := scene.axes[2]) is not None:
        named = named_fields(_band_names(file, variable, band_axis), scene.meta.bands)
        if named and scene.meta.wavelengths is None:
            named |= wavelengths_in_names(named["band_names"])
        scene.meta = replace(scene.meta, **named)
    place = find_georeferencing(file, variable, scene.axes)
    grid = replace(scene.grid, crs=place.crs, transform=place.transform)
    scene.meta = replace(scene.meta, grid=grid, notes=place.notes)
    scene.mirrored = place.mirrored
    return scene


def _band_names(file: VariableFile, variable: Variable, axis: int) -> list[str]:
    """Return the text along the band axis, or else the list in which rioxarray keeps it."""
    scale = file.find(variable.dimensions[axis], variable) if variable.dimensions[axis] else None
    if scale and scale.array.dtype.kind in "OSU":
        return [  # classic netCDF has a row of letters for each
            as_text(b"".join(item) if np.ndim(item) else item) for item in scale.array[()]
        ]
    return [as_text(item) for item in np.ravel(variable.attributes.get("long_name", ()))]


def _declared_axes(
    file: VariableFile, variable: Variable, wavelengths: np.ndarray | None, hints: OpenHints
) -> Axes | None:
    """Return the axes if their names or the number of wavelengths determine them."""
    shape = variable.shape
    roles = [axis_role(file, variable, axis) for axis in range(len(shape))]
    axes = list(range(len(shape)))
    unnamed_singles = [axis for axis in axes if shape[axis] == 1 and not roles[axis]]
    for axis in unnamed_singles:  # such as one time step
        if len(axes) > 3 or {"x", "y"} <= set(roles):
            axes.remove(axis)
    band = None
    if len(axes) == 3 and hints.kind != "map":
        candidates = [axis for axis in axes if roles[axis] == "band"]
        candidates = candidates or [axis for axis in axes if not roles[axis]]
        if len(candidates) > 1 and wavelengths is not None:
            candidates = [axis for axis in candidates if shape[axis] == len(wavelengths)]
        if len(candidates) != 1:
            return None
        band = candidates[0]
        axes.remove(band)
    elif len(axes) != 2 or hints.kind == "cube":
        return None
    if roles[axes[0]] == "x" or roles[axes[1]] == "y":
        axes.reverse()
    return axes[0], axes[1], band


def _value_fields(variable: Variable) -> dict[str, Any]:
    """Return the nodata value, the scale, the offset and the class names, if declared."""
    fields: dict[str, Any] = {}
    if len(nodata := variable.numbers("data_ignore_value", "_fillvalue", "missing_value")):
        fields["nodata"] = float(nodata[0])
    for field, key in (("scale", "scale_factor"), ("offset", "add_offset")):
        if (values := variable.numbers(key)).any():
            fields[field] = float(values[0]) if len(values) == 1 else values
    if "offset" not in fields and len(stored := variable.numbers(*STORED_OFFSETS)):
        fields["offset"] = float(stored[0]) * fields.get("scale", 1)
    ids = variable.numbers("flag_values").astype(int).tolist()
    if names := dict(zip(ids, variable.text("flag_meanings").split(), strict=False)):
        fields["names"] = names
    return fields


def _band_fields(file: VariableFile, variable: Variable) -> dict[str, Any]:
    """Return the wavelengths, their widths and the bad bands, if declared."""
    found = _band_list(file, variable, WAVELENGTH) or _band_coordinate(file, variable)
    if found is None:
        return {}
    centres, unit = found
    widths = _band_list(file, variable, FWHM, len(centres))
    fields = spectral_fields(centres, widths[0] if widths else (), unit)
    bad = np.zeros(len(centres), bool)
    if good := _band_list(file, variable, re.compile("good_wavelengths|bbl"), len(centres)):
        bad |= good[0] == 0
    for key, window in file.inherited(variable).items():  # NEON's water absorption windows
        if key.startswith("band_window_") and fields:
            bad |= (fields["wavelengths"] >= window[0]) & (fields["wavelengths"] <= window[1])
    return fields | {"bad_bands": frozenset(np.flatnonzero(bad).tolist())}


def _band_list(
    file: VariableFile, variable: Variable, name: re.Pattern[str], count: int | None = None
) -> tuple[np.ndarray, str] | None:
    """Return one number for each band with their unit, from an attribute or another variable."""
    is_one_band = len(variable.shape) < 3
    counts = [*variable.shape, 1] if is_one_band else variable.shape
    if count:
        counts = [count]
    attributes = variable.attributes if is_one_band else file.inherited(variable)
    for key in reversed(list(attributes)):
        if name.fullmatch(key) and len(values := as_numbers(attributes[key])) in counts:
            holder = replace(variable, attributes=attributes)
            return values, holder.text(f"{key}_units", f"{key}_unit", "wavelength_units")
    lists = [
        item
        for item in file.variables.values()
        if item.is_numeric
        and name.fullmatch(item.base_name)
        and np.prod(item.shape) == max(item.shape) in counts
        and item.values().any()  # a dimension that was never filled
    ]
    on_its_axis = [item for item in lists if set(item.dimensions) & set(variable.dimensions) - {""}]
    beside = [item for item in lists if item.group == variable.group]
    chosen = next(iter(on_its_axis or beside or lists), None)
    return None if chosen is None else (chosen.values(), chosen.text("units", "unit"))


def _band_coordinate(file: VariableFile, variable: Variable) -> tuple[np.ndarray, str] | None:
    """Return the values along the band axis, if they are wavelengths and not indices."""
    for axis, name in enumerate(variable.dimensions):
        scale = file.find(name, variable)
        if scale and scale.is_numeric and axis_role(file, variable, axis) == "band":
            values = scale.values()
            unit = scale.text("units", "unit")
            if values.min() > MIN_NM or (values % 1).any():
                return values, unit
    return None
