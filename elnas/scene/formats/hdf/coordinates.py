"""A variable's axis roles and georeferencing, from CF and HDF-EOS metadata."""

import re
from typing import Any, NamedTuple

import numpy as np
from affine import Affine

from elnas.errors import ElnasError
from elnas.scene.formats.arrays import Axes, sizes
from elnas.scene.formats.envi.reader import georeference
from elnas.scene.formats.hdf.variables import Variable, VariableFile, as_numbers, as_text
from elnas.scene.georeferencing import gdal

ROLES = {  # what a dimension's name, or its variable's standard name, axis or units may be
    "band": r".*(band|wavelength|channel|spectral).*|wl|wvl|lambda|nm|nanomet.*|um|micro[mn].*",
    "y": r"y|ydim|lat|latitude|northing|projection_y_coordinate|degrees?_north|rows?|lines?",
    "x": r"x|xdim|lon|longitude|easting|projection_x_coordinate|degrees?_east|col(umn)?s?|samples?",
}
DEGREES = r"lon|longitude|degrees?_east"
MIN_NORTHING = 10_000  # undeclared coordinates above this are taken to be projected
MAX_UNEVENNESS = 0.25  # pixels


class Georeferencing(NamedTuple):
    """A variable's CRS and transform, after the `mirrored` axes are flipped."""

    crs: Any = None
    transform: Affine | None = None
    mirrored: tuple[bool, bool] = (False, False)
    notes: tuple[str, ...] = ()


def axis_role(file: VariableFile, variable: Variable, axis: int) -> str:
    """Return "band", "y" or "x" for an axis that is declared as one of them, and else ""."""
    words = _axis_words(file, variable, axis)
    roles = (role for word in words for role in ROLES if re.fullmatch(ROLES[role], word))
    return next(roles, "")


def find_georeferencing(file: VariableFile, variable: Variable, axes: Axes) -> Georeferencing:
    """Return a variable's georeferencing, north up. A swath in sensor geometry has none."""
    rows, cols, _ = sizes(variable.shape, axes)
    if grid := _eos_structure(file, variable, "Grid"):
        place = _eos_place(file, grid, rows, cols)
    elif map_info := file.find("map_info"):  # NEON
        place = Georeferencing(**georeference(as_text(map_info.array[()])))
    else:
        place = _cf_place(file, variable, axes)
    if place.transform is None:
        return place
    return place._replace(crs=_declared_crs(file, variable) or place.crs)


def eos_dimensions(file: VariableFile, variable: Variable) -> tuple[str, ...]:
    """Return a variable's axis names from HDF-EOS, unless it already has some."""
    if any(variable.dimensions):
        return ()
    structure = _eos_structure(file, variable, "Grid") or _eos_structure(file, variable, "Swath")
    name = re.escape(variable.name.rpartition("/")[2])
    match = re.search(rf'FieldName="{name}".*?DimList=\((.*?)\)', structure, re.DOTALL)
    names = tuple(re.findall(r'"(.*?)"', match[1])) if match else ()
    return names if len(names) == len(variable.shape) else ()


def _axis_words(file: VariableFile, variable: Variable, axis: int) -> list[str]:
    name = variable.dimensions[axis]
    scale = file.find(name, variable) if name else None
    declared = [scale.text(key) for key in ("standard_name", "axis", "units")] if scale else []
    return [word.lower() for word in (*declared, name)]


def _cf_place(file: VariableFile, variable: Variable, axes: Axes) -> Georeferencing:
    """Return the georeferencing from the coordinates of the pixel centres."""
    y, x = (_coordinates(file, variable, axis) for axis in axes[:2])
    if x is None or y is None:
        mapping = file.find(variable.text("grid_mapping"), variable)
        terms = (mapping or variable).numbers("geotransform")
        is_bottom_up = "gdal" in file.groups[""]  # as GDAL writes a raster without coordinates
        transform = Affine.from_gdal(*terms) if len(terms) == 6 else None
        return Georeferencing(None, transform, (is_bottom_up, False))
    words = _axis_words(file, variable, axes[1] or 0)
    in_degrees = any(re.fullmatch(DEGREES, word) for word in words)
    is_far = min(np.abs(x).min(), np.abs(y).min()) > MIN_NORTHING
    is_on_earth = (
        in_degrees or is_far or "projection_x_coordinate" in words or _declared_crs(file, variable)
    )
    if not is_on_earth:  # indices, or millimetres on a bench: the rows stay as they are stored
        return Georeferencing()
    width, height = (np.ptp(values) / (len(values) - 1) for values in (x, y))
    mirrored = bool(y[0] < y[-1]), bool(x[0] > x[-1])
    for values, step in ((x, width), (y, height)):
        even = np.linspace(values[0], values[-1], len(values))
        if not np.abs(values - even).max() < MAX_UNEVENNESS * step:
            note = "its coordinates are not evenly spaced, so its map is not georeferenced"
            return Georeferencing(mirrored=mirrored, notes=(note,))
    transform = Affine(width, 0, x.min() - width / 2, 0, -height, y.max() + height / 2)
    return Georeferencing(_epsg(4326) if in_degrees else None, transform, mirrored)


def _coordinates(file: VariableFile, variable: Variable, axis: int | None) -> np.ndarray | None:
    if axis is None or axis_role(file, variable, axis) not in ("x", "y"):
        return None
    scale = file.find(variable.dimensions[axis], variable)
    if not scale or not scale.is_numeric or scale.shape != (variable.shape[axis],):
        return None
    values = scale.values() * (1000 if scale.text("units") == "km" else 1)
    return values if len(values) > 1 else None


def _declared_crs(file: VariableFile, variable: Variable) -> Any:
    """Return the CRS of CF's grid mapping or of an EPSG code, or None."""
    import rasterio

    name = variable.text("grid_mapping").partition(":")[0]
    mapping = file.find(name or "spatial_ref", variable) or file.find("crs", variable)
    attributes = file.inherited(variable) | dict(mapping.attributes if mapping else {})
    if listed := file.find("epsg code"):  # NEON
        attributes["epsg"] = listed.array[()]
    for key in ("crs_wkt", "spatial_ref", "epsg_code", "epsg", "crs"):
        text = as_text(attributes.get(key, ""))
        if code := re.fullmatch(r"(?:epsg:)?([1-9]\d+)(?:\.0)?", text, re.IGNORECASE):
            return _epsg(int(code[1]))
        if "[" in text:
            return rasterio.CRS.from_wkt(text)
    if "grid_mapping_name" not in attributes:
        return None
    with gdal(), rasterio.open(f'NETCDF:"{file.path.absolute()}":{variable.name}') as source:
        return source.crs  # GDAL knows the parameters of each of CF's projections


def _eos_structure(file: VariableFile, variable: Variable, kind: str) -> str:
    """Return the text in which HDF-EOS describes the "Grid" or "Swath" that holds a variable."""
    owner = re.match(rf"HDFEOS/{kind.upper()}S/([^/]+)/", variable.name)
    metadata = file.find("StructMetadata.0") if owner else None
    if not owner or not metadata:
        return ""
    pattern = rf'{kind}Name="{re.escape(owner[1])}".*?(?={kind}Name=|\Z)'
    match = re.search(pattern, as_text(metadata.array[()]), re.DOTALL)
    return match[0] if match else ""


def _eos_place(file: VariableFile, structure: str, rows: int, cols: int) -> Georeferencing:
    fields = dict(re.findall(r"(\w+)=(\S.*?)\s*$", structure, re.MULTILINE))
    corners = [as_numbers(fields.get(key, "")) for key in ("UpperLeftPointMtrs", "LowerRightMtrs")]
    if any(len(corner) != 2 for corner in corners):
        return Georeferencing()
    if not (origin := fields.get("GridOrigin", "UL")).endswith("UL"):
        raise ElnasError(
            f"{file.path} declares the GridOrigin {origin}, and only the upper left is read. "
            "Convert it to GeoTIFF."
        )
    projection = fields.get("Projection", "")
    crs = None
    if projection.endswith("_GEO"):
        corners = [_unpack_degrees(corner) for corner in corners]
        crs = _epsg(4326)
    elif projection.endswith("_UTM") and fields.get("SphereCode", "12") == "12":  # WGS 84
        zone = int(fields.get("ZoneCode", 0))
        crs = _epsg((32600 if zone > 0 else 32700) + abs(zone)) if zone else None
    (west, north), (east, south) = corners
    return Georeferencing(
        crs, Affine((east - west) / cols, 0, west, 0, (south - north) / rows, north)
    )


def _unpack_degrees(packed: np.ndarray) -> np.ndarray:
    """Return degrees from HDF-EOS's DDDMMMSSS.SS."""
    size = np.abs(packed)
    return np.sign(packed) * (size // 1e6 + size % 1e6 // 1e3 / 60 + size % 1e3 / 3600)


def _epsg(code: int) -> Any:
    from rasterio.crs import CRS

    return CRS.from_epsg(code)
