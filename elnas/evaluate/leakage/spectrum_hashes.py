"""Hashes of spectra, which recognise the same pixels in two files without georeferencing.

Hashes must not collide by chance. With few bands, a hash therefore includes the pixel's neighbours
along the row or column. Fill, saturated pixels and spectra that repeat within a scene get no hash.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.evaluate.geometry import near, squares
from elnas.runtime.model.provenance import comparable
from elnas.scene.base import Scene

VALUES_PER_HASH = 48  # even 8-bit noise of one level then gives 48 bits
MAX_REPEATS = 4  # within a scene; rectification repeats a pixel, and fill repeats it far more
CELL = 64  # the side of the square cells that are read


class SpectrumHashes(NamedTuple):
    hashes: np.ndarray  # uint64 [N]
    places: np.ndarray  # int32 [N, 2], the row and column of each


def hash_spectra(
    scene: Scene, mask: np.ndarray, radius: int, one_in: int = 1, max_cells: int | None = None
) -> SpectrumHashes:
    """Return the hashes of the pixels in the windows around `mask`.

    Only hashes that `one_in` divides are kept, so every scene keeps the same ones. At most
    `max_cells` cells are read, spread evenly.
    """
    wanted = near(mask, radius)
    cells = [cell for cell in squares(mask.shape, CELL) if wanted[cell].any()]
    if max_cells and len(cells) > max_cells:
        cells = [cells[i] for i in np.linspace(0, len(cells) - 1, max_cells).astype(int)]
    all_hashes = [np.empty(0, np.uint64)]
    all_places = [np.empty((0, 2), np.int32)]
    for rows, cols in cells:
        for hashes, places in _hash_cell(scene, rows, cols):
            kept = wanted[tuple(places.T)] & (hashes % np.uint64(one_in) == 0)
            all_hashes.append(hashes[kept])
            all_places.append(places[kept].astype(np.int32))
    hashes = np.concatenate(all_hashes)
    _, which, repeats = np.unique(hashes, return_inverse=True, return_counts=True)
    is_rare = repeats[which] <= MAX_REPEATS
    return SpectrumHashes(hashes[is_rare], np.concatenate(all_places)[is_rare])


def _hash_cell(scene: Scene, rows: slice, cols: slice) -> Iterator[SpectrumHashes]:
    """Yield the hashes of the runs of pixels that are centred in this cell."""
    bands = scene.meta.bands
    reach = -(-VALUES_PER_HASH // bands) // 2
    corner = np.maximum([rows.start - reach, cols.start - reach], 0)
    values = comparable(
        scene.read(slice(corner[0], rows.stop + reach), slice(corner[1], cols.stop + reach))
    )
    pixel_hashes = _mix(np.einsum("rcb,b->rc", values.view("<u4"), _factors(bands)))
    steps_in_spectrum = np.count_nonzero(values[:, :, 1:] != values[:, :, :-1], axis=2)
    is_varied = steps_in_spectrum >= min(bands - 1, VALUES_PER_HASH) // 3
    # Symmetric factors give a flipped or rotated copy the same hashes.
    factors = _factors(reach + 1)[np.abs(np.arange(-reach, reach + 1))]
    for axis in (0, 1) if reach else (0,):
        if values.shape[axis] < len(factors):
            continue
        runs = sliding_window_view(pixel_hashes, len(factors), axis)
        is_distinctive = sliding_window_view(is_varied, len(factors), axis).all(2)
        is_distinctive &= (runs[:, :, 1:] != runs[:, :, :-1]).all(2)
        places = np.argwhere(is_distinctive) + corner
        places[:, axis] += reach
        inside = ((places >= (rows.start, cols.start)) & (places < (rows.stop, cols.stop))).all(1)
        yield SpectrumHashes(_mix(runs[is_distinctive] @ factors)[inside], places[inside])


def _factors(count: int) -> np.ndarray:
    """Return odd pseudo-random 64-bit numbers. Stored hashes depend on them, so they are fixed."""
    return _mix(np.arange(1, count + 1, dtype=np.uint64)) | np.uint64(1)


def _mix(numbers: np.ndarray) -> np.ndarray:
    """Spread every bit of each number over all 64, as SplitMix64 does."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
