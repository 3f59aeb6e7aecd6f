"""Reads subsampled windows of a raster of any size, and renders them in false colour."""

from collections.abc import Sequence

import numpy as np

from elnas.scene.base import Metadata, Scene
from elnas.scene.options import ReadOptions
from elnas.scene.regions import regions
from elnas.scene.subsampling import Cutout, cutout_shape, overlap
from elnas.scene.values.recipe import missing

INFRARED_RED_GREEN = (850, 660, 550)  # nm
RED_GREEN_BLUE = (640, 550, 460)
COLOUR_NM = 45  # how far a band may be from one of those
BAND_POSITIONS = (0.26, 0.14, 0.08)  # of infrared, red and green, if there are no wavelengths
SPREAD_POSITIONS = (0.8, 0.5, 0.2)  # for a sensor that lacks them, or has few bands
SENTINEL_2 = {"blue": "b2", "green": "b3", "red": "b4", "nir": "b8"}
STRETCH = (2, 98)  # the percentiles that become black and full colour
STRIP_LINES = 16


def read_cutouts(
    scene: Scene, cutouts: Sequence[Cutout], bands: Sequence[int] = (0,)
) -> list[np.ndarray]:
    """Return each cutout's stored values as `[rows, cols, bands]`, in one pass over the scene."""
    found = [np.empty((*cutout_shape(cutout), len(bands)), scene.meta.dtype) for cutout in cutouts]
    for region in regions(scene, 0, STRIP_LINES):
        for cutout, values in zip(cutouts, found, strict=True):
            rows, to_rows = overlap(cutout[0], region.rows)
            cols, to_cols = overlap(cutout[1], region.cols)
            if values[to_rows, to_cols].size:
                stored = region.source.read(rows, cols)[:: rows.step, :: cols.step]
                values[to_rows, to_cols] = stored[:, :, list(bands)]
    return found


def false_colour(
    scene: Scene,
    read: ReadOptions,
    cutouts: Sequence[Cutout],
    has_data: Sequence[np.ndarray] | None = None,
) -> list[np.ndarray]:
    """Return an RGBA picture of each cutout. The first one sets the contrast of all.

    Args:
        scene: The open scene.
        read: How it is read.
        cutouts: The parts to show.
        has_data: For each cutout, a mask that is False on fill pixels, if known.
    """
    parts = []
    bands = false_colour_bands(scene.meta, read)
    for number, stored in enumerate(read_cutouts(scene, cutouts, bands)):
        invalid = np.asarray(missing(stored, scene.meta, read).any(2))
        if has_data:
            invalid |= ~has_data[number]
        parts.append(np.where(invalid[:, :, None], np.nan, stored).astype(np.float32))
    limits = contrast_limits(parts[0])
    return [to_rgba(values, limits) for values in parts]


def contrast_limits(values: np.ndarray) -> np.ndarray:
    """Return `[2, channels]`: the values for black and for full colour. NaN marks nodata."""
    pixels = values[~np.isnan(values).any(2) & values.any(2)]  # a border of zeros does not count
    if not len(pixels):
        return np.repeat([[0.0], [1.0]], values.shape[2], axis=1)
    limits = np.percentile(pixels, STRETCH, axis=0)
    return np.where(limits[0] < limits[1], limits, [pixels.min(0), pixels.max(0)])


def to_rgba(values: np.ndarray, limits: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    """Return an image of one or three channels, stretched between limits. NaN is transparent."""
    low, high = limits.astype(np.float32)
    stretched = np.nan_to_num((values.clip(low, high) - low) / np.maximum(high - low, 1e-30))
    image = np.empty((*values.shape[:2], 4), np.uint8)
    image[:, :, :3] = 255 * stretched ** (1 / gamma)
    image[:, :, 3] = 255 * ~np.isnan(values).any(2)
    return image


def usable_bands(meta: Metadata, read: ReadOptions) -> np.ndarray:
    """Return the bands that are neither marked bad nor dropped, or all if none is left."""
    every = np.arange(meta.bands)
    usable = np.setdiff1d(every, list(meta.bad_bands | read.dropped_in(meta)))
    return usable if len(usable) else every


def false_colour_bands(meta: Metadata, read: ReadOptions) -> list[int]:
    """Return the near-infrared, red and green bands, or else three well-separated bands."""
    good = usable_bands(meta, read)
    if meta.wavelengths is None:
        if named := _by_name(meta, ("nir", "red", "green")):
            return named
        usual = good[(len(good) * np.array(BAND_POSITIONS)).astype(int)]
    else:
        usual = good[np.abs(meta.wavelengths[good, None] - INFRARED_RED_GREEN).argmin(0)]
    if len(set(usual)) == 3:
        return usual.tolist()
    return good[(len(good) * np.array(SPREAD_POSITIONS)).astype(int)].tolist()


def true_colour_bands(meta: Metadata, read: ReadOptions) -> list[int] | None:
    """Return the red, green and blue bands, or None if the scene is not known to have them."""
    if meta.wavelengths is not None:
        good = usable_bands(meta, read)
        distances = np.abs(meta.wavelengths[good, None] - RED_GREEN_BLUE)
        return good[distances.argmin(0)].tolist() if distances.min(0).max() < COLOUR_NM else None
    return _by_name(meta, ("red", "green", "blue")) or ([0, 1, 2] if meta.bands == 3 else None)


def _by_name(meta: Metadata, wanted: Sequence[str]) -> list[int] | None:
    """Return the bands with these common names, if the scene has them all."""
    names = [name.lower().replace("b0", "b") for name in meta.band_names or ()]
    if "b8a" in names:
        wanted = [SENTINEL_2[name] for name in wanted]
    return [names.index(name) for name in wanted] if set(wanted) <= set(names) else None


def band_titles(meta: Metadata, bands: Sequence[int]) -> list[str]:
    """Return each band's wavelength, or else its name or number."""
    if meta.wavelengths is not None:
        return [f"{meta.wavelengths[band]:.0f} nm" for band in bands]
    return [meta.band_names[band] if meta.band_names else f"band {band + 1}" for band in bands]
