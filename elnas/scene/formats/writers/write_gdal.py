"""GeoTIFF and PNG output."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from elnas.errors import ElnasError
from elnas.files import FileSet, scratch
from elnas.scene.formats.writers import overviews
from elnas.scene.formats.writers.cog import BLOCK, CogWriter, Halve
from elnas.scene.formats.writers.raster import Append, Raster
from elnas.scene.formats.writers.tiff_tags import Tags, read_tags
from elnas.scene.georeferencing import gdal
from elnas.scene.labels.legend import Legend


@contextmanager
def create_geotiff(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write a cloud-optimised GeoTIFF, and the file in which GDAL and QGIS look for class names."""
    draft = files.draft(path)
    if raster.legend:
        files.write(path.with_name(path.name + ".aux.xml"), category_names(raster.legend))
    halve = partial(overviews.majority, nodata=raster.nodata) if raster.legend else overviews.mean
    with _tiff(path, draft, raster, halve) as append:
        yield append


@contextmanager
def create_png(path: Path, raster: Raster, files: FileSet) -> Iterator[Append]:
    """Write ids under a palette, or colours alone where the ids exceed a palette's 256."""
    if (legend := raster.legend) is None:
        raise ElnasError(f"{path}: a PNG cannot hold scores. Write a .tif.")
    paint = legend.dtype != np.uint8
    draft = files.draft(path)
    with scratch(path.with_suffix(".tif")) as spool:
        with _tiff(path, spool, raster, rgba=paint) as append:
            yield (lambda rows: append(legend.paint(rows))) if paint else append
        with _write_errors(path), gdal(), rasterio.Env(GDAL_PAM_ENABLED=False):
            rasterio.shutil.copy(spool, draft, driver="PNG", write_metadata_as_text=True)
            _verify_copy(spool, draft)


@contextmanager
def _tiff(
    path: Path, draft: Path, raster: Raster, halve: Halve | None = None, rgba: bool = False
) -> Iterator[Append]:
    """Write a TIFF to `draft`. Errors name the output, `path`."""
    bands, nodata = (4, np.uint8(0)) if rgba else (raster.bands, raster.dtype.type(raster.nodata))
    with _write_errors(path):
        writer = CogWriter(draft, _tags(raster, rgba), (*raster.grid.shape, bands), nodata, halve)
    with writer:
        yield _write_errors(path)(writer.append)
        with _write_errors(path):
            writer.finish()


def _tags(raster: Raster, rgba: bool) -> Tags:
    """Return the tags in which GDAL stores the raster's type, place, palette and notes."""
    legend = raster.legend
    band = {"count": raster.bands, "dtype": raster.dtype, "nodata": raster.nodata}
    with gdal(), rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            height=1,
            width=1,
            crs=raster.grid.crs,
            transform=raster.grid.transform,
            tiled=True,
            sparse_ok=True,
            interleave="band",
            compress="none" if raster.band_names else "deflate",  # probabilities shrink by only 6%
            **{"count": 4, "dtype": np.uint8} if rgba else band,
        ) as dataset:
            dataset.update_tags(**raster.tags)
            for number, name in enumerate(raster.band_names, 1):
                dataset.set_band_description(number, "".join(filter(str.isprintable, name)))
            if legend and not rgba and legend.dtype.itemsize <= 2:
                dataset.write_colormap(1, {key: item.color for key, item in legend.entries.items()})
        return read_tags(memory.read())


def _verify_copy(source: Path, copy: Path) -> None:
    """Read the copy back: GDAL does not report every write that fails as it closes."""
    with rasterio.open(source) as original, rasterio.open(copy) as copied:
        for top in range(0, original.height, BLOCK):
            window = Window(0, top, original.width, BLOCK)
            if not np.array_equal(original.read(window=window), copied.read(window=window)):
                raise RasterioError("it does not read back as written")


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RasterioError, CPLE_BaseError) as error:
        cause = error.__cause__ or error
        raise ElnasError(f"{path} could not be written: {cause}. Is the disk full?") from error


def category_names(legend: Legend) -> bytes:
    """Return the `.aux.xml` that names the classes."""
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
