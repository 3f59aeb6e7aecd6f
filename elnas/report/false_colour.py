"""Reads subsampled windows of a raster of any size, and renders them in false colour."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from elnas.scene.base import Metadata, Scene
from elnas.scene.options import ReadOptions
from elnas.scene.regions import regions
from elnas.scene.values.recipe import missing

INFRARED_RED_GREEN = (850, 660, 550)  # nm
BAND_POSITIONS = (0.26, 0.14, 0.08)  # their usual relative positions, if there are no wavelengths
SPREAD_POSITIONS = (0.8, 0.5, 0.2)  # for a sensor that does not cover them
STRETCH = (2, 98)  # the percentiles that become black and full colour
STRIP_LINES = 16

Cutout = tuple[slice, slice]  # rows and columns, each with a start, a stop and a step


def whole(shape: tuple[int, int], steps: tuple[int, int]) -> Cutout:
    """Return the cutout that covers a whole scene with these row and column steps."""
    return slice(0, shape[0], steps[0]), slice(0, shape[1], steps[1])


def read_cutouts(
    scene: Scene, cutouts: Sequence[Cutout], bands: Sequence[int] = (0,)
) -> list[np.ndarray]:
    """Return each cutout's stored values as `[rows, cols, bands]`, in one pass over the scene."""
    found = [
        np.empty((_count(rows), _count(cols), len(bands)), scene.meta.dtype)
        for rows, cols in cutouts
    ]
    for region in regions(scene, 0, STRIP_LINES):
        stored = region.source.read(region.rows, region.cols)
        for (rows, cols), values in zip(cutouts, found, strict=True):
            from_rows, to_rows = _overlap(rows, region.rows)
            from_cols, to_cols = _overlap(cols, region.cols)
            values[to_rows, to_cols] = stored[from_rows, from_cols][:, :, list(bands)]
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
        valid = np.asarray(~missing(stored, scene.meta, read).any(2))
        if has_data:
            valid &= has_data[number]
        parts.append((np.where(valid[:, :, None], stored, 0).astype(np.float32), valid))
    values, valid = parts[0]
    low, high = np.percentile(values[valid], STRETCH, axis=0) if valid.any() else (0, 1)
    pictures = []
    for values, valid in parts:
        stretched = (values.clip(low, high) - low) / np.maximum(high - low, 1e-30)
        pictures.append((255 * np.dstack([stretched, valid])).astype(np.uint8))
    return pictures


def false_colour_bands(meta: Metadata, read: ReadOptions) -> list[int]:
    """Return the near-infrared, red and green bands, or else three well-separated bands."""
    good = np.setdiff1d(np.arange(meta.bands), list(meta.bad_bands | read.dropped_in(meta)))
    if meta.wavelengths is None:
        return good[(len(good) * np.array(BAND_POSITIONS)).astype(int)].tolist()
    nearest = good[np.abs(meta.wavelengths[good, None] - INFRARED_RED_GREEN).argmin(0)]
    if len(set(nearest)) == 3:
        return nearest.tolist()
    return good[(len(good) * np.array(SPREAD_POSITIONS)).astype(int)].tolist()


def _count(part: slice) -> int:
    return len(range(part.start, part.stop, part.step))


def _overlap(part: slice, span: slice) -> tuple[slice, slice]:
    """Return where the indices that `part` and `span` share lie in `span`, and in `part`."""
    indices = range(part.start, part.stop, part.step)
    first = bisect_left(indices, span.start)
    last = bisect_left(indices, span.stop)
    if first == last:
        return slice(0, 0), slice(0, 0)
    source = slice(indices[first] - span.start, indices[last - 1] - span.start + 1, part.step)
    return source, slice(first, last)
