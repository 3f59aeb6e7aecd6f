"""Reads every nth row and column of a window, touching as little of the file as possible."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from elnas.scene.base import Scene

CHUNK_BYTES = 16 << 20

Cutout = tuple[slice, slice]  # rows and columns, each with a start, a stop and a step


def whole(shape: tuple[int, int], steps: tuple[int, int]) -> Cutout:
    """Return the cutout that covers a whole scene with these row and column steps."""
    return slice(0, shape[0], steps[0]), slice(0, shape[1], steps[1])


def indices(part: slice) -> range:
    """Return the rows or the columns of a cutout."""
    return range(part.start, part.stop, part.step)


def cutout_shape(cutout: Cutout) -> tuple[int, int]:
    """Return how many rows and columns a cutout keeps."""
    return len(indices(cutout[0])), len(indices(cutout[1]))


def overlap(part: slice, span: slice) -> tuple[slice, slice]:
    """Return the indices of `part` that lie within `span`, and their positions in `part`."""
    kept = indices(part)
    positions = slice(bisect_left(kept, span.start), bisect_left(kept, span.stop))
    shared = kept[positions]
    return slice(shared.start, shared[-1] + 1 if shared else shared.start, part.step), positions


def read_cutout(scene: Scene, cutout: Cutout, bands: Sequence[int] | None = None) -> np.ndarray:
    """Return a cutout's stored values as `[rows, cols, bands]`. By default it has all bands."""
    if scene.has_mapped_planes:
        return scene.read_bands(*cutout, bands)
    height, width = _chunk_shape(scene, cutout)
    strips = (
        np.hstack([scene.read_bands(rows, cols, bands) for cols in _chunks(cutout[1], width)])
        for rows in _chunks(cutout[0], height)
    )
    return np.concatenate(list(strips))


def _chunk_shape(scene: Scene, cutout: Cutout) -> tuple[int, int]:
    """Return the size of one read: whole blocks, and no row of blocks that the cutout skips."""
    rows, cols = cutout
    block_rows, block_cols = scene.block or (1, scene.grid.cols)
    pixels = CHUNK_BYTES // (scene.meta.bands * scene.meta.dtype.itemsize)
    width = max(pixels // block_rows // block_cols, 1) * block_cols
    if rows.step > block_rows:
        return block_rows, width
    return max(pixels // min(width, cols.stop - cols.start) // block_rows, 1) * block_rows, width


def _chunks(part: slice, size: int) -> list[slice]:
    """Split a cutout's rows or columns at the multiples of `size`."""
    starts = dict.fromkeys(index // size * size for index in indices(part))
    return [overlap(part, slice(start, start + size))[0] for start in starts]
