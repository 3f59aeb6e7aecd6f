"""The formats that scenes are read from. Each is one entry of `SCENE_FORMATS`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.scene.base import Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.containers import open_mat5, open_npy, open_npz
from elnas.scene.formats.envi import find_data, find_header, open_envi, read_header

HDF_SIGNATURE = b"\x89HDF"


class SceneFormat(NamedTuple):
    """A format, and how to tell it from a file's name and first 1,024 bytes."""

    name: str
    matches: Callable[[Path, bytes], bool]
    open: Callable[[Path, OpenHints], Scene]


def open_file(path: Path, hints: OpenHints) -> Scene:
    """Open a file in the first format that matches. An ENVI header stands for its data file."""
    if path.suffix.lower() == ".hdr":
        header = read_header(path)
        path = find_data(path)
        if header.fields.get("file type", "").upper() != "TIFF":
            return open_envi(path, header)
    with path.open("rb") as file:
        start = file.read(1024)
    for entry in SCENE_FORMATS:
        if entry.matches(path, start):
            return entry.open(path, hints)
    if header_path := find_header(path):
        return open_envi(path, read_header(header_path))
    *others, last = (entry.name for entry in SCENE_FORMATS)
    raise ElnasError(
        f"{path} is not a {', '.join(others)} or {last} file, and has no ENVI header "
        f"{path.stem}.hdr beside it."
    )


def _starts_with(*signatures: bytes) -> Callable[[Path, bytes], bool]:
    return lambda path, start: start.startswith(signatures)


def _is_npz(path: Path, start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04") and path.suffix.lower() == ".npz"


def _is_hdf(path: Path, start: bytes) -> bool:
    return HDF_SIGNATURE in (start[:4], start[512:516])  # MAT v7.3 puts its own header first


def _is_mat(path: Path, start: bytes) -> bool:
    return path.suffix.lower() == ".mat"


def _open_hdf(path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.hdf import open_hdf  # h5py and GDAL load slowly, so only on use

    return open_hdf(path, hints)


def _open_gdal(driver: str, path: Path, hints: OpenHints) -> Scene:
    from elnas.scene.formats.gdal import GdalScene

    return GdalScene(path, driver)


TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SCENE_FORMATS = (
    SceneFormat(".npy", _starts_with(b"\x93NUMPY"), open_npy),
    SceneFormat(".npz", _is_npz, open_npz),
    SceneFormat("HDF5", _is_hdf, _open_hdf),
    SceneFormat("MAT", _is_mat, open_mat5),
    SceneFormat("GeoTIFF", _starts_with(*TIFF_SIGNATURES), partial(_open_gdal, "GTiff")),
    SceneFormat("ERDAS LAN", _starts_with(b"HEAD74", b"HEADER"), partial(_open_gdal, "LAN")),
    SceneFormat("PNG", _starts_with(b"\x89PNG"), partial(_open_gdal, "PNG")),
    SceneFormat("netCDF", _starts_with(b"CDF\x01", b"CDF\x02"), partial(_open_gdal, "netCDF")),
)
