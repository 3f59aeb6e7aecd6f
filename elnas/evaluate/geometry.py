"""Distances, neighbourhoods and objects on label maps. All distances are Chebyshev."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components


def near(mask: np.ndarray, reach: int) -> np.ndarray:
    """Return which pixels lie within `reach` of a pixel of `mask`."""
    return ndimage.maximum_filter(mask, 2 * reach + 1, mode="constant")


def with_halo(rows: slice, reach: int) -> tuple[slice, slice]:
    """Return the rows widened by `reach`, and where the given rows lie among those."""
    top = max(rows.start - reach, 0)
    return slice(top, rows.stop + reach), slice(rows.start - top, rows.stop - top)


def near_value(values: np.ndarray, value: int, reach: int, rows: slice) -> np.ndarray:
    """Return which pixels of these rows lie within `reach` of a pixel that holds `value`."""
    wide, inner = with_halo(rows, reach)
    return near(values[wide] == value, reach)[inner]


def is_boundary(ids: np.ndarray, rows: slice | None = None) -> np.ndarray:
    """Return which pixels of these rows touch another class or an unlabelled pixel."""
    wide, inner = with_halo(rows or slice(0, len(ids)), 1)
    padded = np.pad(ids[wide], 1, mode="edge")
    height, width = ids[wide].shape
    differs = np.zeros((height, width), bool)
    for down, across in np.ndindex(3, 3):
        differs |= padded[down : down + height, across : across + width] != padded[1:-1, 1:-1]
    return differs[inner]


def distance_to(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest pixel of `mask`, which must have one.

    The result has the smallest type that holds it, and no other whole map is made: SciPy's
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
    """Return a number from 0 for each patch of touching pixels of one value, corners included.

    All classes are numbered in one pass, by joining runs of equal values from row to row.
    """
    starts_run = np.ones(ids.shape, bool)
    starts_run[:, 1:] = ids[:, 1:] != ids[:, :-1]
    runs = np.cumsum(starts_run, dtype=np.int32).reshape(ids.shape) - 1
    upper_runs = []
    lower_runs = []
    for upper, lower in (
        (np.s_[:-1, :], np.s_[1:, :]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
        (np.s_[:-1, 1:], np.s_[1:, :-1]),
    ):
        joined = (ids[upper] == ids[lower]) & (starts_run[upper] | starts_run[lower])
        upper_runs.append(runs[upper][joined])
        lower_runs.append(runs[lower][joined])
    edges = (np.concatenate(upper_runs), np.concatenate(lower_runs))
    count = runs[-1, -1] + 1
    graph = sparse.coo_matrix((np.ones(len(edges[0]), bool), edges), shape=(count, count))
    return connected_components(graph, directed=False)[1][runs]


def number_islands(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return a number for each group of masked pixels whose windows overlap, also in a chain."""
    grown = ndimage.maximum_filter(mask, max(2 * radius, 1), mode="constant")
    return ndimage.label(grown, np.ones((3, 3)))[0]


def any_within(mask: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    """Return whether a pixel of `mask` lies within `reach` of each place, even one off the map."""
    corner = np.clip(places.min(0) - reach, 0, mask.shape)
    end = np.clip(places.max(0) + reach + 1, 0, mask.shape)
    part = mask[corner[0] : end[0], corner[1] : end[1]]
    sums = np.pad(part.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32), ((1, 0), (1, 0)))
    top, left = np.clip(places - corner - reach, 0, part.shape).T
    bottom, right = np.clip(places - corner + reach + 1, 0, part.shape).T
    return sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] != 0
