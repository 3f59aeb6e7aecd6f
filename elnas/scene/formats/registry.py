"""The formats that scenes are read from. Each is one entry of `SCENE_FORMATS`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.scene.base import Scene
from elnas.scene.formats.array_files import open_mat5, open_npy, open_npz
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.envi.reader import find_data, find_header, open_envi, read_header
from elnas.scene.formats.gdal.vrt import is_vrt, open_vrt
from elnas.scene.formats.hdf.products import specim_headers
from elnas.scene.formats.spectra_tables import open_spectra_table
from elnas.scene.sheets import is_sheet

HDF_SIGNATURE = b"\x89HDF"
REFUSED = {  # what a file of this suffix is, and a step that works
    suffix: reason
    for suffixes, reason in (
        (".shp .gpkg .geojson .json", "a drawing, where a raster is needed. The scene comes first"),
        (".dbf .shx .prj", "one part of a Shapefile. Give the .shp file"),
        (
            ".kml .kmz .gml .fgb .dxf",
            "a drawing in a format that is not read. Save it as GeoPackage",
        ),
        (".roi .xml", "not read. In ENVI, export regions of interest as a Shapefile"),
        (".zip .tar .7z", "an archive. Unpack it, and give the file inside"),
        (".jpg .jpeg", "a JPEG, whose compression changes values. Save it as PNG or TIFF"),
        (".xls .xlsx .ods", "a workbook. Save its sheet as 'CSV UTF-8'"),
        (".hdf .h4 .jp2", "HDF4 or JPEG 2000. Make a GeoTIFF of it with gdal_translate"),
    )
    for suffix in suffixes.split()
}


class SceneFormat(NamedTuple):
    """A format, and how to tell it from a file's name and first 1,024 bytes."""

    name: str
    matches: Callable[[Path, bytes], bool]
    open: Callable[[Path, OpenHints], Scene]


def open_file(path: Path, hints: OpenHints) -> Scene:
    """Open a file in the first format that matches. An ENVI header stands for its data file."""
    if path.is_dir():
        return _open_capture(path, hints)
    if path.suffix.lower() == ".hdr":
        header = read_header(path)
        path = find_data(path)
        is_tiff = path.suffix.lower() in (".tif", ".tiff")
        if header.fields.get("file type", "").upper() != "TIFF" and not is_tiff:
            return open_envi(path, header)
    with path.open("rb") as file:
        start = file.read(1024)
    for entry in SCENE_FORMATS:
        if entry.matches(path, start):
            return entry.open(path, hints)
    if header_path := find_header(path):
        return open_envi(path, read_header(header_path))
    if path.suffix.lower() in REFUSED:
        raise ElnasError(f"{path} is {REFUSED[path.suffix.lower()]}.")
    *others, last = (entry.name for entry in SCENE_FORMATS)
    raise ElnasError(
        f"{path} is not a {', '.join(others)} or {last} file, and has no ENVI header "
        f"{path.stem}.hdr beside it."
    )


def _open_capture(folder: Path, hints: OpenHints) -> Scene:
    """Open the scene of a Specim capture folder, with its references."""
    headers = specim_headers(folder)
    scene = open_file(headers.pop("scene"), hints)
    scene.meta = replace(scene.meta, references=headers)
    return scene


def _starts_with(*signatures: bytes) -> Callable[[Path, bytes], bool]:
    return lambda path, start: start.startswith(signatures)


def _is_npz(path: Path, start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") and path.suffix.lower() == ".npz"


def _is_hdf(path: Path, start: bytes) -> bool:
    return HDF_SIGNATURE in (start[:4], start[512:516])  # MAT v7.3 puts its own header first


def _is_mat(path: Path, start: bytes) -> bool:
    return path.suffix.lower() == ".mat"


def _open_hdf(path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.hdf.containers import (
        open_hdf,  # h5py and GDAL load slowly, so only on use
    )

    return open_hdf(path, hints)


def _open_classic_netcdf(path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.hdf.containers import open_classic_netcdf

    return open_classic_netcdf(path, hints)


def _open_tiff(path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.gdal.tiff_pages import open_tiff

    return open_tiff(path, hints)


def _open_vrt(path: Path, hints: OpenHints) -> Scene:
    return open_vrt(path, lambda source: open_file(source, OpenHints("any")))


def _is_bmp(path: Path, start: bytes) -> bool:
    return start.startswith(b"BM") and path.suffix.lower() == ".bmp"


def _open_gdal(driver: str, path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.gdal.reader import GdalScene

    return GdalScene(path, driver)


TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SCENE_FORMATS = (
    SceneFormat(".npy", _starts_with(b"\x93NUMPY"), open_npy),
    SceneFormat(".npz", _is_npz, open_npz),
    SceneFormat("HDF5", _is_hdf, _open_hdf),
    SceneFormat("MAT", _is_mat, open_mat5),
    SceneFormat("GeoTIFF", _starts_with(*TIFF_SIGNATURES), _open_tiff),
    SceneFormat("ERDAS LAN", _starts_with(b"HEAD74", b"HEADER"), partial(_open_gdal, "LAN")),
    SceneFormat("PNG", _starts_with(b"\x89PNG"), partial(_open_gdal, "PNG")),
    SceneFormat("netCDF", _starts_with(b"CDF\x01", b"CDF\x02"), _open_classic_netcdf),
    SceneFormat("BMP", _is_bmp, partial(_open_gdal, "BMP")),
    SceneFormat("VRT", is_vrt, _open_vrt),
    SceneFormat("CSV", lambda path, start: is_sheet(path), open_spectra_table),
)
