"""GeoTIFF and PNG output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from isal.isal_zlib import crc32
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from elnas.errors import ElnasError
from elnas.files import FileSet, scratch
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.georeferencing import gdal
from elnas.scene.labels.legend import Legend

BLOCK = 256
STORAGE = {"compress": "deflate", "zlevel": 1}
STACK_STORAGE = {"interleave": "band"}  # deflate would save 6% of probabilities, at half the speed


@contextmanager
def create_geotiff(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write a GeoTIFF, and the file beside it in which GDAL and QGIS look for class names."""
    draft = files.draft(path)
    if raster.legend:
        files.write(path.with_name(path.name + ".aux.xml"), _category_names(raster.legend))
    with _write_errors(path), _tiff(draft, raster) as tiff:
        yield tiff.append


@contextmanager
def create_png(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write ids under a palette, or colours alone where the ids exceed a palette's 256."""
    if (legend := raster.legend) is None:
        raise ElnasError(f"{path}: a PNG cannot hold scores. Write a .tif.")
    paint = legend.dtype != np.uint8
    draft = files.draft(path)
    with scratch(path.with_suffix(".tif")) as spool, _write_errors(path):
        with _tiff(spool, raster, paint) as tiff:
            yield (lambda rows: tiff.append(legend.paint(rows))) if paint else tiff.append
        with gdal(), rasterio.Env(GDAL_PAM_ENABLED=False):
            rasterio.shutil.copy(spool, draft, driver="PNG", write_metadata_as_text=True)
        tiff.verify(draft)


class _TiffWriter:
    """Buffers rows into whole rows of blocks, so that each block is compressed once."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._top = 0  # rows written
        self._held = 0  # rows buffered since
        self._checksum = 0
        shape = (dataset.count, min(BLOCK, dataset.height), dataset.width)
        self._rows = np.empty(shape, dataset.dtypes[0]).transpose(1, 2, 0)

    def append(self, rows: np.ndarray) -> None:
        rows = np.atleast_3d(rows)
        while len(rows):
            part, rows = np.split(rows, [len(self._rows) - self._held])
            for number, row in enumerate(part, self._held):  # each is transposed in the cache
                self._rows[number] = row
            self._held += len(part)
            if self._held in (len(self._rows), self._dataset.height - self._top):
                full = np.ascontiguousarray(self._rows[: self._held].transpose(2, 0, 1))
                self._dataset.write(full, window=Window(0, self._top, full.shape[2], self._held))
                self._checksum = crc32(full.data, self._checksum)
                self._top += self._held
                self._held = 0

    def verify(self, path: Path) -> None:
        """Read the file back: GDAL does not report every write that fails as it closes."""
        checksum = 0
        with gdal(), rasterio.open(path) as dataset:
            for top in range(0, dataset.height, BLOCK):
                rows = dataset.read(window=Window(0, top, dataset.width, BLOCK))
                checksum = crc32(rows.data, checksum)
        if checksum != self._checksum:
            raise RasterioError("it does not read back as written")


@contextmanager
def _tiff(path: Path, raster: Raster, rgba: bool = False) -> Iterator[_TiffWriter]:
    grid = raster.grid
    legend = raster.legend
    band = {"count": raster.bands, "dtype": raster.dtype, "nodata": raster.nodata}
    with gdal():
        dataset = rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            height=grid.rows,
            width=grid.cols,
            crs=grid.crs,
            transform=grid.transform,
            tiled=True,
            blockxsize=BLOCK,
            blockysize=BLOCK,
            **STACK_STORAGE if raster.band_names else STORAGE,
            bigtiff="if_safer",
            **{"count": 4, "dtype": np.uint8} if rgba else band,
        )
    with dataset:
        dataset.update_tags(**raster.tags)
        for number, name in enumerate(raster.band_names, 1):
            dataset.set_band_description(number, "".join(filter(str.isprintable, name)))
        if legend and not rgba and legend.dtype.itemsize <= 2:
            dataset.write_colormap(1, {key: item.color for key, item in legend.entries.items()})
        tiff = _TiffWriter(dataset)
        yield tiff
    tiff.verify(path)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        cause = error.__cause__ or error
        raise ElnasError(f"{path} could not be written: {cause}. Is the disk full?") from error


def _category_names(legend: Legend) -> bytes:
    root = ElementTree.Element("PAMDataset")
    if legend.dtype.itemsize <= 2:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
        categories = ElementTree.SubElement(band, "CategoryNames")
        entries = legend.entries
        for key in range(max(entries) + 1):
            name = entries[key].name if key in entries else ""
            ElementTree.SubElement(categories, "Category").text = "".join(
                filter(str.isprintable, name)
            )
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=False)
