"""The formats that scenes are read from. Each is one entry of `SCENE_FORMATS`."""

import pkgutil
import re
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.scene.base import Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.envi.reader import find_data, find_header, open_envi, read_header
from elnas.scene.formats.gdal.vrt import VRT_SIGNATURE

REFUSED = {  # what a file with this suffix is, and what to do instead
    suffix: reason
    for suffixes, reason in (
        (".shp .gpkg .geojson .json", "a drawing, where a raster is needed. The scene comes first"),
        (".dbf .shx .prj", "one part of a Shapefile. Give the .shp file"),
        (
            ".kml .kmz .gml .fgb .dxf",
            "a drawing in a format that is not read. Save it as GeoPackage",
        ),
        (".roi .xml", "not read. In ENVI, export regions of interest as text or as a Shapefile"),
        (".zip .tar .7z", "an archive. Unpack it, and give the file inside"),
        (".jpg .jpeg", "a JPEG, whose compression changes values. Save it as PNG or TIFF"),
        (".xls .xlsx .ods", "a workbook. Save its sheet as 'CSV UTF-8'"),
        (".hdf .h4", "HDF4. Make a GeoTIFF of it with gdal_translate"),
    )
    for suffix in suffixes.split()
}


class SceneFormat(NamedTuple):
    """A format, with patterns that a file's first 1,024 bytes and lower-case suffix must match."""

    name: str
    reader: str  # `module:function` in this package; imported on use, as h5py and GDAL load slowly
    signature: bytes = b""
    suffix: str = ".*"


SCENE_FORMATS = (
    SceneFormat(".npy", "array_files:open_npy", rb"\x93NUMPY"),
    SceneFormat(".npz", "array_files:open_npz", rb"PK\x03\x04", r"\.npz"),
    # MAT v7.3 is HDF5 behind a header of 512 bytes.
    SceneFormat("HDF5", "hdf.containers:open_hdf", rb"(?s)(.{512})?\x89HDF"),
    SceneFormat("MAT", "array_files:open_mat5", suffix=r"\.mat"),
    SceneFormat("GeoTIFF", "gdal.tiff_pages:open_tiff", rb"II[*+]\0|MM\0[*+]"),
    SceneFormat("ERDAS LAN", "gdal.reader:open_lan", rb"HEAD74|HEADER"),
    SceneFormat("PNG", "gdal.reader:open_png", rb"\x89PNG"),
    SceneFormat("JPEG 2000", "gdal.reader:open_jp2", rb"\0\0\0\x0cjP  "),
    SceneFormat("netCDF", "hdf.containers:open_classic_netcdf", rb"CDF[\x01\x02]"),
    SceneFormat("BMP", "gdal.reader:open_bmp", rb"BM", r"\.bmp"),
    SceneFormat("VRT", "gdal.vrt:open_vrt", VRT_SIGNATURE),
    SceneFormat("CSV", "spectra_tables:open_spectra_table", suffix=r"\.[ct]sv"),
)


def open_file(path: Path, hints: OpenHints) -> Scene:
    """Open an ENVI header, or a file in the first format that matches."""
    if path.suffix.lower() == ".hdr":
        header = read_header(path)
        path = find_data(path)
        is_tiff = path.suffix.lower() in (".tif", ".tiff")
        if header.fields.get("file type", "").upper() != "TIFF" and not is_tiff:
            return open_envi(path, header)
    with path.open("rb") as file:
        start = file.read(1024)
    for entry in SCENE_FORMATS:
        if re.match(entry.signature, start) and re.fullmatch(entry.suffix, path.suffix.lower()):
            return pkgutil.resolve_name(f"{__package__}.{entry.reader}")(path, hints)
    if header_path := find_header(path):
        return open_envi(path, read_header(header_path))
    if path.suffix.lower() in REFUSED:
        raise ElnasError(f"{path} is {REFUSED[path.suffix.lower()]}.")
    *others, last = (entry.name for entry in SCENE_FORMATS)
    raise ElnasError(
        f"{path} is not a {', '.join(others)} or {last} file, and has no ENVI header "
        f"{path.stem}.hdr beside it."
    )
