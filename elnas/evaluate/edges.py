"""The pixels of a map that lie at an edge between two classes."""

import numpy as np

from elnas.evaluate.geometry import with_halo
from elnas.scene.labels.raster.stripwise import strips


def edge_mask(ids: np.ndarray, nodata: int = -1) -> np.ndarray:
    """Return which pixels touch a pixel of another class. Nodata and negative ids are no class."""
    edges = np.zeros(ids.shape, bool)
    for rows in strips(ids.shape):
        wide, inner = with_halo(rows, 1)
        edges[rows] = _edges(ids[wide], nodata)[inner]
    return edges


def _edges(ids: np.ndarray, nodata: int) -> np.ndarray:
    has_class = (ids != nodata) & (ids >= 0)
    edges = np.zeros(ids.shape, bool)
    for first, second in (
        (np.s_[:, :-1], np.s_[:, 1:]),
        (np.s_[:-1, :], np.s_[1:, :]),
        (np.s_[:-1, :-1], np.s_[1:, 1:]),
        (np.s_[:-1, 1:], np.s_[1:, :-1]),
    ):
        differ = (ids[first] != ids[second]) & has_class[first] & has_class[second]
        edges[first] |= differ
        edges[second] |= differ
    return edges
