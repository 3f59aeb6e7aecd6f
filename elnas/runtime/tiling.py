"""Tile geometry, and one tile's way through a lane in either mode."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.errors import ElnasError
from elnas.runtime.backends.base import Backend, Lane, Prediction, SweepingBackend

CPU_TILE_BYTES = 20 << 20  # of working memory
ALL_CPU_TILES_BYTES = 64 << 20
GPU_TILE_BYTES = 160 << 20
MAX_TILE_BYTES = 2 << 30
PATCH_TILE = 64
NARROW_COLS = 16  # fewer would leave most of each vector empty


def tile_size(backend: Backend, asked: int | None) -> int:
    """Return the side of a tile's output. The map does not depend on it, so limits just cap it."""
    card = backend.card
    if card.mode == "patch":
        return min(asked or PATCH_TILE, 512)
    side = math.isqrt((MAX_TILE_BYTES if asked else _tile_bytes(backend)) // card.bytes_per_pixel)
    side = max(side, 4 * card.radius + 1)
    if backend.max_shape:
        side = min(side, *backend.max_shape[1:3])
    return min(side - 2 * card.radius, asked or side)


def spans(whole: slice, longest: int) -> Iterator[slice]:
    """Yield the fewest equal parts within `longest`; a sliver at the end would be mostly halo."""
    length = whole.stop - whole.start
    count = -(-length // longest)
    for i in range(count):
        yield slice(whole.start + i * length // count, whole.start + (i + 1) * length // count)


def is_swept(backend: Backend, cols: int) -> bool:
    """Return whether a scene of this width is mapped in sweeps, and not through tile buffers.

    A column of spectra is not: in a buffer they all become one line.
    """
    is_wide = backend.card.radius > 0 or cols >= NARROW_COLS
    return is_wide and isinstance(backend, SweepingBackend)


def tile_columns(
    backend: Backend, tile: int, height: int, start: int, stop: int, is_followed: bool
) -> list[slice]:
    """Return the columns of each tile in a row of this height, so that every lane has work.

    A low tile gets a square one's area. Where the next row `is_followed` at once, there is one
    more sweep than lanes, so that a lane finds one that waits for that row.
    """
    cols = slice(start, stop)
    lanes = len(backend.lanes)
    if isinstance(backend, SweepingBackend):
        return backend.split_columns(cols, lanes + 1 if is_followed and lanes > 1 else lanes)
    halo = 2 * backend.card.radius
    width = (tile + halo) ** 2 // (height + halo) - halo
    if backend.max_shape and backend.card.mode == "dense":
        width = min(width, backend.max_shape[2] - halo)
    share = -(-(stop - start) // lanes)
    return list(spans(cols, max(min(width, share), tile)))


def tile_buffer(backend: Backend, lane: Lane, rows: int, cols: int) -> np.ndarray:
    """Return the array `[rows + 2r, cols + 2r, bands]` to fill for `classify_tile`."""
    card = backend.card
    shape = rows + 2 * card.radius, cols + 2 * card.radius, len(card.bands.used)
    return lane.buffer((1, *shape))[0] if card.mode == "dense" else np.empty(shape, np.float32)


def classify_tile(backend: Backend, lane: Lane, pixels: np.ndarray) -> Prediction:
    """Return the `[rows, cols]` outputs for a filled `tile_buffer`."""
    if backend.card.mode == "dense":
        result = Prediction(*(output[0] for output in lane.run()))
    else:
        result = _patch_by_patch(backend, lane, pixels)
    check_finite(result)
    return result


def check_finite(result: Prediction) -> None:
    """Refuse outputs in which something has overflowed."""
    if not math.isfinite(result.confidence.sum()):
        raise ElnasError(
            "The model's scores are not finite. The scene's values may be far outside its "
            "training range, which overflows FP16 first."
        )


def _patch_by_patch(backend: Backend, lane: Lane, pixels: np.ndarray) -> Prediction:
    size = 2 * backend.card.radius + 1
    windows = np.moveaxis(sliding_window_view(pixels, (size, size), (0, 1)), 2, 4)
    rows, cols = windows.shape[:2]
    batch = max(_tile_bytes(backend) // (size**2 * backend.card.bytes_per_pixel), 1)
    parts = [
        lane.classify(windows[np.divmod(np.arange(span.start, span.stop), cols)])
        for span in spans(slice(0, rows * cols), min(batch, (backend.max_shape or [batch])[0]))
    ]
    return Prediction.join(parts, (rows, cols))


def _tile_bytes(backend: Backend) -> int:
    share = min(CPU_TILE_BYTES, ALL_CPU_TILES_BYTES // len(backend.lanes))
    return share if backend.device == "CPU" else GPU_TILE_BYTES
