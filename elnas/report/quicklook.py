"""Images of a scene in its physical units, and the quicklook of `elnas info` and of notebooks.

Only `quicklook_figure` needs Matplotlib, so the base install shows scenes in a notebook.
"""

import base64
import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from elnas.report.class_spectra import band_runs
from elnas.report.false_colour import (
    band_titles,
    contrast_limits,
    false_colour_bands,
    to_rgba,
    true_colour_bands,
    usable_bands,
)
from elnas.scene.base import Scene
from elnas.scene.georeferencing import gdal
from elnas.scene.options import ReadOptions
from elnas.scene.subsampling import Cutout, read_cutout, whole
from elnas.scene.values.calibration import read_calibration
from elnas.scene.values.recipe import declared_scale, missing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOT_SIDE = 900  # pixels kept along the longer side
THUMBNAIL_SIDE = 400
SPECTRUM_SIDE = 48  # for the pixels behind the plot's spectrum
TALL_BLOCK = 8  # rows
QUICK_BYTES = 256 << 20  # that are decoded in a few seconds


class BandReader:
    """Reads bands of an open scene with its references or declared scale applied."""

    def __init__(self, scene: Scene, read: ReadOptions) -> None:
        self.scene = scene
        self.read = read.for_scene(scene.meta)
        calibration = read_calibration(scene.meta, self.read)
        self.is_calibrated = calibration is not None
        terms = declared_scale(scene.meta, self.read)
        if calibration:
            terms = calibration.gain, calibration.offset
        self._gain, self._offset = (
            np.broadcast_to(np.float32(term), scene.shape[1:]) for term in terms
        )

    def values(self, cutout: Cutout, bands: Sequence[int]) -> np.ndarray:
        """Return `[rows, cols, bands]` as float32, with NaN for missing and saturated values."""
        stored = read_cutout(self.scene, cutout, bands)
        invalid = missing(stored, self.scene.meta, self.read)
        if self.read.saturation is not None:
            invalid |= stored >= self.read.saturation
        values = np.where(invalid, np.nan, stored).astype(np.float32)
        return values * self._gain[cutout[1], bands] + self._offset[cutout[1], bands]

    def overview(self, side: int) -> Cutout:
        """Return the cutout of the whole scene with at most `side` pixels along each side."""
        shape = self.scene.grid.shape
        step = math.ceil(max(shape) / side)
        return whole(shape, (step, step))

    @property
    def has_slow_overview(self) -> bool:
        """Whether it is large and stored in tall blocks, so that an overview decodes all of it."""
        scene = self.scene
        size = math.prod(scene.shape) * scene.meta.dtype.itemsize
        has_tall_blocks = scene.block is not None and scene.block[0] >= TALL_BLOCK
        return has_tall_blocks and not scene.has_mapped_planes and size > QUICK_BYTES

    def quick_sample(self, side: int) -> Cutout:
        """Return the overview, or where that is slow a square of this side from the middle."""
        if not self.has_slow_overview:
            return self.overview(side)
        rows, cols = self.scene.grid.shape
        top, left = rows // 2 // side * side, cols // 2 // side * side
        return slice(top, min(top + side, rows), 1), slice(left, min(left + side, cols), 1)

    def composites(self) -> dict[str, list[int]]:
        """Return the red, green and blue bands of each colour image that the scene allows."""
        meta = self.scene.meta
        if meta.bands == 1:
            return {"Values": [0]}
        colour = true_colour_bands(meta, self.read)
        found = {"Colour": colour} if colour else {}
        return found | {"False colour": false_colour_bands(meta, self.read)}

    def image(self, cutout: Cutout, bands: Sequence[int]) -> np.ndarray:
        """Return one or three bands as RGBA. A class map gets its own colours."""
        values = self.values(cutout, bands)
        image = to_rgba(values, contrast_limits(values))
        for key in self.scene.meta.colors.keys() & set(np.unique(values).tolist()):
            image[values[:, :, 0] == key, :3] = self.scene.meta.colors[key]
        return image


def thumbnail_html(scene: Scene, read: ReadOptions) -> str:
    """Return a small image of the scene as HTML: in colour if it has those bands."""
    from rasterio.io import MemoryFile

    reader = BandReader(scene, read)
    title, bands = next(iter(reader.composites().items()))
    image = reader.image(reader.quick_sample(THUMBNAIL_SIDE), bands)
    rows, cols, count = image.shape
    with gdal(), MemoryFile() as file:
        with file.open(driver="PNG", height=rows, width=cols, count=count, dtype="uint8") as png:
            png.write(image.transpose(2, 0, 1))
        source = base64.b64encode(file.read()).decode()
    part = ", the middle only" if reader.has_slow_overview else ""
    caption = escape(f"{title}{part}: {', '.join(band_titles(scene.meta, bands))}")
    width = max(THUMBNAIL_SIDE * cols // max(rows, cols), 1)
    return (
        f'<img src="data:image/png;base64,{source}" alt="{caption}" width="{width}" '
        f'style="image-rendering: pixelated"><p>{caption}</p>'
    )


def quicklook_figure(scene: Scene, read: ReadOptions) -> "Figure":
    """Return the scene's colour images beside the median and spread of its spectra."""
    from elnas.report.charts import new_axes

    reader = BandReader(scene, read)
    composites = reader.composites()
    count = len(composites) + (scene.meta.bands > 1)
    figure, panels = new_axes(count, 4.6 * count, 4.6)
    rows, cols = scene.grid.shape
    aspect = "equal" if max(rows / cols, cols / rows) < 10 else "auto"
    for axes, (title, bands) in zip(panels, composites.items(), strict=False):
        image = reader.image(reader.overview(PLOT_SIDE), bands)
        axes.imshow(image, extent=(0, cols, rows, 0), aspect=aspect, interpolation="nearest")
        heading = f"{title}: {', '.join(band_titles(scene.meta, bands))}"
        axes.set_title(heading, fontsize=10, parse_math=False)
        axes.set(xlabel="Column", ylabel="Row")
    if scene.meta.bands > 1:
        _plot_spectra(panels[-1], reader)
    figure.suptitle(scene.path.name, parse_math=False)
    return figure


def _plot_spectra(axes: "Axes", reader: BandReader) -> None:
    """Plot the median and the middle 80% of the spectra. Unusable bands leave gaps."""
    from elnas.report.charts import BLUE

    meta = reader.scene.meta
    values = reader.values(reader.overview(SPECTRUM_SIDE), range(meta.bands))
    spectra = values.reshape(-1, meta.bands)
    spectra = spectra[np.nan_to_num(spectra).any(1)]
    levels = np.full((3, meta.bands), np.nan)
    for band in usable_bands(meta, reader.read):
        if len(measured := spectra[~np.isnan(spectra[:, band]), band]):
            levels[:, band] = np.percentile(measured, (10, 50, 90))
    positions = np.arange(meta.bands) + 1 if meta.wavelengths is None else meta.wavelengths
    order = np.argsort(positions)
    for start, stop in band_runs(positions[order]):
        run = order[start:stop]
        low, median, high = levels[:, run]
        axes.fill_between(positions[run], low, high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(positions[run], median, color=BLUE)
    axes.set_title("Median spectrum, and the middle 80%", fontsize=10)
    axes.set_xlabel("Band, counted from 1" if meta.wavelengths is None else "Wavelength, nm")
    axes.set_ylabel("Reflectance" if reader.is_calibrated else "Value in the scene's units")
