"""Large label maps are split on a coarser grid, which bounds the memory and the time."""

import math
from collections.abc import Sequence

import numpy as np

from elnas.scene.labels.raster.stripwise import class_index, count_ids, strips


class CoarseMaps:
    """Label maps in square cells, so that all of them together have about `max_cells` or fewer.

    Attributes:
        factor: The side of a cell in pixels; 1 for maps that are small enough.
        radius: In cells. Rounded up, so that it covers the given radius in pixels.
        maps: The class of each cell, which is the rarest class in it.
    """

    def __init__(self, maps: Sequence[np.ndarray], radius: int, max_cells: int) -> None:
        self._fine = maps
        self.factor = math.ceil(math.sqrt(sum(ids.size for ids in maps) / max_cells))
        self.radius = math.ceil(radius / self.factor)
        if self.factor == 1:
            self.maps = list(maps)
        else:
            counts = count_ids(*maps)
            self.maps = [self._shrink(ids, counts) for ids in maps]

    def enlarge(self, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return maps in which each labelled pixel has its cell's value, and any other has 0."""
        enlarged = []
        for part, ids in zip(parts, self._fine, strict=True):
            values = np.empty(ids.shape, part.dtype)
            for rows in strips(ids.shape):
                lines = part[np.arange(rows.start, rows.stop) // self.factor]
                values[rows] = lines.repeat(self.factor, axis=1)[:, : ids.shape[1]]
                values[rows] *= ids[rows] >= 0
            enlarged.append(values)
        return enlarged

    def _shrink(self, ids: np.ndarray, counts: dict[int, int]) -> np.ndarray:
        classes = np.array(list(counts))
        rarest_first = np.argsort(list(counts.values()), kind="stable")
        rank_of_index = np.append(np.argsort(rarest_first), len(classes)).astype(np.int16)
        id_of_rank = np.append(classes[rarest_first], -1).astype(np.int32)
        first_columns = np.arange(0, ids.shape[1], self.factor)
        cells = []
        for top in range(0, len(ids), self.factor):
            ranks = rank_of_index[class_index(ids[top : top + self.factor], classes)]
            cells.append(id_of_rank[np.minimum.reduceat(ranks.min(0), first_columns)])
        return np.stack(cells)
