"""GeoTIFF, JPEG 2000, ERDAS LAN, PNG, BMP and VRT, through rasterio."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.windows import Window

from elnas.closing import closing_on_error
from elnas.errors import ElnasError
from elnas.scene.band_names import MIN_NM, named_fields, wavelengths_in_names
from elnas.scene.base import (
    UNRECTIFIED,
    Grid,
    Metadata,
    Scene,
    check_length,
    check_whole,
    spectral_fields,
)
from elnas.scene.formats.envi.reader import data_files, find_header, read_header
from elnas.scene.formats.hdf.variables import STORED_OFFSETS, as_numbers
from elnas.scene.georeferencing import GDAL_OPTIONS, earth_crs, gdal

LAN_HEADER_BYTES = 128
ALPHA_SAMPLE = 128  # the side of the window that is sampled to detect an alpha band
DESCRIBED = re.compile(r"(\d+(?:\.\d+)?)\s*(nm|nanomet|µm|um|micromet)", re.IGNORECASE)


class GdalScene(Scene):
    """A raster that GDAL reads. Pixels that its mask or alpha band hides are read as NaN.

    `page` selects one of a TIFF's `pages` instead of the first.
    """

    def __init__(self, path: Path, driver: str, page: str | None = None) -> None:
        with gdal():
            source = rasterio.open(page or path.absolute(), driver=driver)
            self._is_direct = _is_plain_bip(source)
            if self._is_direct:  # GDAL looks at this option as it opens a file
                source.close()
                with rasterio.Env(GTIFF_DIRECT_IO=True):
                    source = rasterio.open(page or path.absolute(), driver=driver)
            self._source = source
            self.owned = [source]
            self.pages = [] if page else source.subdatasets
            self._alpha = _alpha_band(source)
            self._bands = [band for band in source.indexes if band != self._alpha]
            self.meta = _metadata(path, source, self._bands)
        self._lock = threading.Lock()
        self.block = source.block_shapes[0]
        check_whole(path, int(np.prod(self.block)) * self.meta.dtype.itemsize, "a block")
        self._masked = source.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self._check_length()

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        window = Window.from_slices(rows, cols)
        out = None
        if self._is_direct:  # in the file's own order, so that GDAL only copies
            shape = rows.stop - rows.start, cols.stop - cols.start, self.meta.bands
            out = np.empty(shape, self.meta.dtype).transpose(2, 0, 1)
        with self._lock, rasterio.Env(**GDAL_OPTIONS):
            values = self._source.read(self._bands, window=window, out=out)
            if self._alpha:
                values = _hide(values, self._source.read(self._alpha, window=window))
            if self._masked:
                values = _hide(values, self._source.read_masks(1, window=window))
        return values.transpose(1, 2, 0)

    def _check_length(self) -> None:
        """Refuse a file that ends before its last block, before any work is spent on it."""
        source = self._source
        rows, cols, bands = self.shape
        needed = 0
        if source.driver == "GTiff" and self.block:
            last = f"{(cols - 1) // self.block[1]}_{(rows - 1) // self.block[0]}"
            ends = (
                source.get_tag_item(f"BLOCK_{k}_{last}", "TIFF", bands) for k in ("OFFSET", "SIZE")
            )
            needed = sum(int(end or 0) for end in ends)
        elif source.driver == "LAN":
            needed = LAN_HEADER_BYTES + rows * cols * bands * self.meta.dtype.itemsize
        with closing_on_error(self):
            check_length(self.path, needed)


def _opener(driver: str) -> Callable[[Path, object], Scene]:
    return lambda path, hints: GdalScene(path, driver)


open_lan, open_png, open_bmp, open_jp2 = map(_opener, ("LAN", "PNG", "BMP", "JP2OpenJPEG"))


def _is_plain_bip(source: Any) -> bool:
    """Return whether it is an uncompressed TIFF of whole spectra, which needs no block cache."""
    return (
        source.driver == "GTiff"
        and source.compression is None
        and source.interleaving == Interleaving.pixel
        and ColorInterp.alpha not in source.colorinterp
    )


def _alpha_band(source: Any) -> int | None:
    """Return the number of the band that holds transparency, if there is one.

    GDAL calls the fourth of four byte bands alpha by default, even where it is near infrared. So
    the band must also be mostly clear or opaque.
    """
    if source.count < 2 or ColorInterp.alpha not in source.colorinterp[1:]:
        return None
    band = source.colorinterp.index(ColorInterp.alpha, 1) + 1
    width = min(source.width, ALPHA_SAMPLE)
    window = Window((source.width - width) // 2, source.height // 2, width, ALPHA_SAMPLE)
    sample = source.read(band, window=window)
    return band if np.mean((sample == 0) | (sample == sample.max())) >= 0.8 else None


def _hide(values: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return `[bands, rows, cols]` values with NaN wherever `visible` is 0."""
    return values if visible.all() else np.where(visible, values, np.float32("nan"))


def _metadata(path: Path, source: Any, bands: list[int]) -> Metadata:
    """Return the metadata of these bands, which are counted from 1."""
    if not source.count:
        raise ElnasError(f"{path} holds no single raster. Save the scene in a file of its own.")
    placed = not source.transform.is_identity and source.transform.determinant != 0
    placed = placed and (source.driver != "LAN" or bool(source.transform.c))
    georeferencing = (earth_crs(source.crs), source.transform) if placed else ()
    grid = Grid(source.height, source.width, *georeferencing)
    bare = Metadata(grid, len(bands), np.dtype(source.dtypes[0]), (path,))
    band_tags = [{key.lower(): value for key, value in source.tags(band).items()} for band in bands]
    paletted = source.colorinterp[0] == ColorInterp.palette
    file_tags = {key.lower(): value for key, value in source.tags().items()}
    scales = np.array([source.scales[band - 1] for band in bands])
    offsets = np.array([source.offsets[band - 1] for band in bands])
    if not offsets.any():
        offsets = scales * [_stored_offset(file_tags | tags) for tags in band_tags]
    meta = replace(
        bare,
        **named_fields([source.descriptions[band - 1] or "" for band in bands], len(bands)),
        **_wavelengths(source, bands, file_tags, band_tags),
        notes=(UNRECTIFIED,) if not placed and (source.gcps[0] or source.rpcs) else (),
        bad_bands=frozenset(i for i, tags in enumerate(band_tags) if not float(tags.get("bbl", 1))),
        nodata=source.nodata,
        scale=scales,
        offset=offsets,
        colors={k: color[:3] for k, color in source.colormap(1).items()} if paletted else {},
        names=_category_names(path) if len(bands) == 1 else {},
        tags=file_tags,
    )
    return _with_envi_header(meta) if source.driver == "GTiff" else meta


def _stored_offset(tags: dict[str, str]) -> float:
    values = as_numbers([tags[key] for key in STORED_OFFSETS if key in tags])
    return float(values[0]) if len(values) else 0.0


def _with_envi_header(meta: Metadata) -> Metadata:
    """Add the metadata of an ENVI header beside the file, unless it describes another file."""
    path = meta.files[0]
    sidecar = find_header(path)
    if sidecar is None or data_files(sidecar) not in ([], [path]):
        return meta
    header = read_header(sidecar)
    if header.integer("bands", meta.bands) != meta.bands:
        return meta
    grid = meta.grid if meta.grid.transform else replace(meta.grid, **header.place())
    return replace(meta, grid=grid, files=(path, sidecar), **header.described())


def _wavelengths(
    source: Any, bands: list[int], file_tags: dict[str, str], band_tags: list[dict[str, str]]
) -> dict[str, Any]:
    """Return the wavelengths and widths: from the bands' tags, the file's, or the descriptions."""
    unit = (file_tags | band_tags[0]).get("wavelength_units", "")

    def listed(*keys: str) -> np.ndarray:
        lists = [as_numbers([tags.get(key, "") for tags in band_tags]) for key in keys]
        lists += [as_numbers(file_tags.get(key, "")) for key in keys]
        return next((values for values in lists if len(values) == len(bands)), np.empty(0))

    if len(centres := listed("wavelength", "wavelengths")):
        return spectral_fields(centres, listed("fwhm"), unit)
    centres, widths = (
        as_numbers([source.get_tag_item(key, "IMAGERY", band) or "" for band in bands])
        for key in ("CENTRAL_WAVELENGTH_UM", "FWHM_UM")
    )
    if len(centres) == len(bands):
        return spectral_fields(centres, widths, "um")
    texts = [source.descriptions[band - 1] or "" for band in bands]
    described = [match for text in texts if (match := DESCRIBED.search(text))]
    if len(described) == len(bands):
        return spectral_fields([float(match[1]) for match in described], (), described[0][2])
    centres = as_numbers(texts)
    if len(centres) == len(bands) and (centres.min() > MIN_NM or (centres % 1).any()):
        return spectral_fields(centres, (), unit)  # plain numbers that are not band indices
    return wavelengths_in_names(texts)


def _category_names(path: Path) -> dict[int, str]:
    """Return the class names that GDAL and QGIS keep beside a raster, which rasterio omits."""
    sidecar = path.with_name(path.name + ".aux.xml")
    if not sidecar.is_file():
        return {}
    categories = ElementTree.parse(sidecar).iterfind("PAMRasterBand/CategoryNames/Category")
    return {index: item.text for index, item in enumerate(categories) if item.text}
