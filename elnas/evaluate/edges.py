"""Finds the pixels of a map that touch a different value, corners included."""

import numpy as np

from elnas.evaluate.geometry import NEIGHBOURS, with_halo
from elnas.scene.labels.raster.stripwise import strips


def edge_mask(ids: np.ndarray, nodata: int = -1) -> np.ndarray:
    """Return which pixels touch a pixel of another class. Nodata and negative ids are ignored."""
    return np.concatenate([is_boundary(ids, rows, nodata) for rows in strips(ids.shape)])


def is_boundary(ids: np.ndarray, rows: slice, nodata: int | None = None) -> np.ndarray:
    """Return which pixels of these rows touch another value.

    Unlabelled pixels count as another value, unless `nodata` is given.
    """
    wide, inner = with_halo(rows, 1)
    ids = ids[wide]
    counts = np.ones(ids.shape, bool) if nodata is None else (ids != nodata) & (ids >= 0)
    edges = np.zeros(ids.shape, bool)
    for first, second in NEIGHBOURS:
        differ = (ids[first] != ids[second]) & counts[first] & counts[second]
        edges[first] |= differ
        edges[second] |= differ
    return edges[inner]
