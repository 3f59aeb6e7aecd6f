"""Distances, neighbourhoods and objects on label maps. All distances are Chebyshev."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

NEIGHBOURS = (  # slices that pair each pixel with the next one across, down, and on each diagonal
    (np.s_[:, :-1], np.s_[:, 1:]),
    (np.s_[:-1, :], np.s_[1:, :]),
    (np.s_[:-1, :-1], np.s_[1:, 1:]),
    (np.s_[:-1, 1:], np.s_[1:, :-1]),
)


def near(mask: np.ndarray, distance: int) -> np.ndarray:
    """Return which pixels lie within `distance` of a pixel of `mask`."""
    return ndimage.maximum_filter(mask, 2 * distance + 1, mode="constant")


def squares(shape: tuple[int, ...], side: int) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and columns of the squares that tile a map."""
    for top, left in product(range(0, shape[0], side), range(0, shape[1], side)):
        yield slice(top, top + side), slice(left, left + side)


def with_halo(rows: slice, distance: int) -> tuple[slice, slice]:
    """Return the rows widened by `distance`, and where the given rows lie among those."""
    top = max(rows.start - distance, 0)
    return slice(top, rows.stop + distance), slice(rows.start - top, rows.stop - top)


def near_value(values: np.ndarray, value: int, distance: int, rows: slice) -> np.ndarray:
    """Return which pixels of these rows lie within `distance` of a pixel that holds `value`."""
    wide, inner = with_halo(rows, distance)
    return near(values[wide] == value, distance)[inner]


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest pixel of `mask`, which must have one.

    The result has the smallest type that holds it, and is the only full-size array: SciPy's
    transform would need 16 bytes a pixel.
    """
    rows, cols = mask.shape
    if rows > cols:
        return distance_to(mask.T).T
    distances = np.empty(mask.shape, np.min_scalar_type(cols + 1))
    columns = np.arange(cols)
    for row in range(rows):
        to_left = columns - np.maximum.accumulate(np.where(mask[row], columns, -cols))
        next_right = np.minimum.accumulate(np.where(mask[row], columns, 2 * cols)[::-1])[::-1]
        distances[row] = np.minimum(np.minimum(to_left, next_right - columns), cols)
    for sweep in (distances, distances[::-1]):
        for row in range(1, rows):
            through_last_row = ndimage.minimum_filter1d(sweep[row - 1], 3) + 1
            np.minimum(sweep[row], through_last_row, out=sweep[row])
    return distances


def number_objects(ids: np.ndarray) -> np.ndarray:
    """Label the 8-connected regions of equal value, from 0.

    All classes are numbered in one pass, by joining runs of equal values from row to row.
    """
    starts_run = np.ones(ids.shape, bool)
    starts_run[:, 1:] = ids[:, 1:] != ids[:, :-1]
    runs = np.cumsum(starts_run, dtype=np.int32).reshape(ids.shape) - 1
    pairs = []
    for upper, lower in NEIGHBOURS[1:]:
        joined = (ids[upper] == ids[lower]) & (starts_run[upper] | starts_run[lower])
        pairs.append((runs[upper][joined], runs[lower][joined]))
    edges = np.hstack(pairs)
    graph = sparse.coo_matrix((np.ones(edges.shape[1], bool), edges), (runs[-1, -1] + 1,) * 2)
    return connected_components(graph, directed=False)[1][runs]


def number_islands(mask: np.ndarray, radius: int) -> np.ndarray:
    """Label the islands: groups of masked pixels that are connected by overlapping windows."""
    grown = ndimage.maximum_filter(mask, max(2 * radius, 1), mode="constant")
    return ndimage.label(grown, np.ones((3, 3)))[0]


def any_within(mask: np.ndarray, places: np.ndarray, distance: int) -> np.ndarray:
    """Return whether a pixel of `mask` lies within `distance` of each place, on or off the map."""
    corner = np.clip(places.min(0) - distance, 0, mask.shape)
    end = np.clip(places.max(0) + distance + 1, 0, mask.shape)
    part = mask[corner[0] : end[0], corner[1] : end[1]]
    sums = np.pad(part.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32), ((1, 0), (1, 0)))
    top, left = np.clip(places - corner - distance, 0, part.shape).T
    bottom, right = np.clip(places - corner + distance + 1, 0, part.shape).T
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] != 0
