"""Sensor-specific handling of products. Everything else is in `conventions`."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata
from elnas.scene.formats.hdf.variables import Variable, VariableFile
from elnas.scene.options import REFERENCES

SPECIM_REFERENCES = {"dark": "DARKREF", "white": "WHITEREF", "white_dark": "WHITEDARKREF"}


def _declare_prisma(file: VariableFile, cube: Variable) -> Variable:
    """Return a PRISMA cube with its root attributes translated to the usual conventions."""
    root = replace(cube, attributes=file.groups[""])
    detector = cube.base_name.removesuffix("_cube")
    declared = {
        "wavelengths": root.numbers(f"list_cw_{detector}"),
        "fwhm": root.numbers(f"list_fwhm_{detector}"),
        "good_wavelengths": root.numbers(f"list_cw_{detector}_flags"),
    }
    if len(highest := root.numbers(f"l2scale{detector}max")) and "PRS_L1" not in cube.name:
        lowest = root.numbers(f"l2scale{detector}min")
        declared |= {"scale_factor": (highest - lowest) / 65535, "add_offset": lowest}
    elif len(divisor := root.numbers(f"scalefactor_{detector}")):
        declared |= {"scale_factor": 1 / divisor, "add_offset": -root.numbers(f"offset_{detector}")}
    corners = [
        root.numbers(f"product_{corner}corner_{axis}")
        for corner in ("ul", "lr")
        for axis in ("easting", "northing")
    ]
    if "PRS_L2D" in cube.name and all(map(len, corners)):
        west, north, east, south = np.concatenate(corners)  # of the corner pixels' centres
        width = round((east - west) / max(cube.shape[2] - 1, 1), 2)  # they are only float32
        height = round((north - south) / max(cube.shape[0] - 1, 1), 2)
        terms = [west - width / 2, width, 0, north + height / 2, 0, -height]
        declared["geotransform"] = np.array(terms)
    return replace(cube, attributes={**cube.attributes, **declared}, dimensions=("y", "band", "x"))


class Product(NamedTuple):
    """A kind of HDF5 or netCDF file, and which of its variables is the scene."""

    name: str
    cubes: str  # a pattern for the variables' full names
    declare: Callable[[VariableFile, Variable], Variable] = lambda file, cube: cube
    has_detectors: bool = False  # whether several cubes are joined into one scene


PRODUCTS = (
    Product("NEON and EMIT", r"(?i)(.*/)?reflectance(_data)?"),
    Product("Tanager reflectance", r"HDFEOS/\w+/HYP/Data Fields/surface_reflectance"),
    Product("Tanager radiance", r"HDFEOS/\w+/HYP/Data Fields/toa_radiance"),
    Product(
        "PRISMA",
        r"HDFEOS/SWATHS/PRS_L\w+_HCO/Data Fields/(VNIR|SWIR)_Cube",
        _declare_prisma,
        has_detectors=True,
    ),
    Product("PACE L1B", r"observation_data/rhot_(blue|red|SWIR)", has_detectors=True),
    Product("PACE L2 water", r"geophysical_data/Rrs"),
    Product("PACE L2 land", r"geophysical_data/rhos"),
    Product("HYPSO", r"products/(Lt|rhot)"),
)


def product_cubes(file: VariableFile, asked: str | None) -> list[Variable]:
    """Return the cubes of the first product that the file matches, or only the named one."""
    for product in PRODUCTS:
        cubes = [
            item
            for name, item in file.variables.items()
            if re.fullmatch(product.cubes, name) and len(item.shape) == 3
            if not asked or f"/{name}".endswith(f"/{asked.strip('/')}")
        ]
        if len(cubes) == 1 or (cubes and product.has_detectors):
            return [product.declare(file, cube) for cube in cubes]
    return []


def enmap_metadata(image: Path) -> Path | None:
    """Return the `METADATA.XML` that belongs to an EnMAP or DESIS spectral image."""
    product, found, _ = image.name.upper().partition("SPECTRAL_IMAGE")
    names = [f"{product}METADATA.XML", "METADATA.XML"] if found else [f"{image.stem}-METADATA.XML"]
    candidates = [
        image.with_name(name.removesuffix("XML") + end) for name in names for end in ("XML", "xml")
    ]
    return next((path for path in candidates if path.is_file()), None)


def with_enmap_bands(meta: Metadata) -> Metadata:
    """Return the metadata with what EnMAP's XML file adds: wavelengths, widths, gains, nodata."""
    path = enmap_metadata(meta.files[0])
    if path is None or meta.bands == 1:
        return meta
    try:
        root = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise ElnasError(f"{path} cannot be read: {error}. Restore it, or move it away.") from error
    bands = [
        {item.tag.lower(): item.text for item in band}
        for band in root.iterfind(".//bandCharacterisation/*")
    ]
    name = meta.files[0].stem.upper()
    if "IMAGE_VNIR" in name or "IMAGE_SWIR" in name:  # level 1B has a file for each detector
        bands = bands[: meta.bands] if "IMAGE_VNIR" in name else bands[-meta.bands :]
    if len(bands) != meta.bands:
        note = f"{path.name} describes {len(bands)} bands, not {meta.bands}, and is not used"
        return replace(meta, notes=(*meta.notes, note))

    def column(tag: str) -> np.ndarray | None:
        values = [band.get(tag.lower()) for band in bands]
        return np.array(values, float) if all(values) else None

    fields: dict = {"files": (*meta.files, path)}
    if meta.wavelengths is None:
        fields["wavelengths"] = column("wavelengthCenterOfBand")
    for tag in ("FWHMOfBand", "wavelengthWidthOfBand"):  # EnMAP's, and DESIS's
        if meta.fwhm is None and (widths := column(tag)) is not None:
            fields["fwhm"] = widths
    gains = column("GainOfBand")
    if gains is not None and np.all(meta.scale == 1) and meta.dtype.kind != "f":
        offsets = column("OffsetOfBand")
        fields |= {"scale": gains, "offset": 0.0 if offsets is None else offsets}
    if meta.nodata is None and (background := root.findtext(".//backgroundValue")):
        fields["nodata"] = float(background)
    return replace(meta, **fields)


def is_specim_reference(path: Path) -> bool:
    """Return whether a file is named as a Specim camera names its dark and white captures."""
    return bool(re.match(r"[A-Z]*(DARK|WHITE)REF", path.name.upper()))


def is_specim_capture(folder: Path) -> bool:
    """Return whether a folder, or `capture` in it, has one ENVI scene with Specim's references."""
    headers = _capture_headers(folder)
    references = sum(map(is_specim_reference, headers))
    return len(headers) == references + 1 and (references > 0 or headers[0].parent != folder)


def _capture_headers(folder: Path) -> list[Path]:
    inner = [path for path in folder.iterdir() if path.name.lower() == "capture" and path.is_dir()]
    return sorted((*inner, folder)[0].glob("[!.]*.[hH][dD][rR]"))


def specim_headers(folder: Path) -> dict[str, Path]:
    """Return the headers in a Specim capture folder: "scene", and each reference by its option."""
    headers = _capture_headers(folder)
    scenes = [path for path in headers if not is_specim_reference(path)]
    found = {"scene": scenes[0]}
    for option, kind in SPECIM_REFERENCES.items():
        references = [path for path in headers if path.name.upper().startswith(kind)]
        if option == "white_dark" and not references:
            continue
        if len(references) != 1:
            raise ElnasError(
                f"{folder} has {len(references)} {kind} captures; expected one. Give {scenes[0]} "
                "itself, with ",
                *REFERENCES,
                " if it is to be calibrated.",
            )
        found[option] = references[0]
    return found
