"""The units that cross-validation holds out whole: scenes, objects, chunks or blocks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from elnas.evaluate.geometry import number_islands, number_objects

CROWDED = 1.2  # a unit with this many times a fold's share of its class unbalances the folds


class LabelledPoints:
    """The labelled pixels of several maps as one list, with the units that they may form.

    Each method returns a unit number for every pixel of the list.
    """

    def __init__(self, maps: Sequence[np.ndarray], radius: int) -> None:
        self._maps = maps
        self._radius = radius
        self._masks = [ids >= 0 for ids in maps]
        self.places = np.concatenate([np.argwhere(mask).astype(np.int32) for mask in self._masks])
        self.classes = np.unique(self._gather(maps), return_inverse=True)[1]
        self.scenes = np.repeat(np.arange(len(maps)), [mask.sum() for mask in self._masks])
        self._objects = self._per_scene(self._gather([number_objects(ids) for ids in maps]))
        sums = [np.bincount(self._objects, axis) for axis in self.places.T]
        self._object_centres = (sums / np.bincount(self._objects)).T[self._objects]
        self._clusters = self._find_clusters()
        islands = [number_islands(mask, radius) for mask in self._masks]
        self._islands = self._per_scene(self._gather(islands))

    def paint(self, values: np.ndarray) -> list[np.ndarray]:
        """Return maps with a value at each labelled pixel, and 0 elsewhere."""
        painted = [np.zeros(mask.shape, values.dtype) for mask in self._masks]
        pieces = np.split(values, np.searchsorted(self.scenes, range(1, len(painted))))
        for canvas, mask, piece in zip(painted, self._masks, pieces, strict=True):
            canvas[mask] = piece
        return painted

    def islands(self) -> np.ndarray:
        """Pixels of any class whose windows overlap stay together, so no buffer is needed."""
        return self._islands

    def split_islands(
        self, folds: int, whole_objects: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Islands, with those that hold most of a class cut up to spread it over the folds."""
        positions = self._object_centres if whole_objects else self.places
        parts = np.zeros(len(positions), int)
        pairs = _renumbered(self._islands * (self.classes.max() + 1) + self.classes)
        shares = self._shares_of_class(pairs)
        for island in np.unique(self._islands[shares > 0.5]):
            members = np.flatnonzero(self._islands == island)
            largest = shares[members].max()
            is_guide = shares[members] == largest
            parts[members] = _slabs(positions[members], round(largest * folds), rng, is_guide)
        return _renumbered(self._islands * folds + parts)

    def blocks(self, side: int, rng: np.random.Generator) -> np.ndarray:
        """Squares on a grid that is shifted at random, for classes that mix pixel by pixel."""
        rows, cols = ((self.places + rng.integers(side, size=2)) // side).T
        return self._per_scene(rows.astype(np.int64) * (cols.max() + 1) + cols)

    def bands(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each scene in `count` parallel bands with equally many labelled pixels."""
        scenes = np.split(self.places, np.flatnonzero(np.diff(self.scenes)) + 1)
        return self._per_scene(np.concatenate([_slabs(places, count, rng) for places in scenes]))

    def objects(
        self, folds: int, largest_share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        """Return units of one class each, and for how many classes an object had to be cut.

        Objects of a class that lie close together form one unit. Where that holds too much of the
        class, it is split between its objects. An object is cut only if it holds more than
        `largest_share` of its class.
        """
        cluster_shares = self._shares_of_class(self._clusters)
        is_cut = self._shares_of_class(self._objects) > largest_share
        positions = np.where(is_cut[:, None], self.places, self._object_centres)
        parts = np.zeros(len(positions), int)
        for cluster in np.unique(self._clusters[cluster_shares > CROWDED / folds]):
            members = np.flatnonzero(self._clusters == cluster)
            count = max(round(cluster_shares[members[0]] * folds), 2)
            parts[members] = _slabs(positions[members], count, rng)
        return _renumbered(self._clusters * folds + parts), len(np.unique(self.classes[is_cut]))

    def _shares_of_class(self, units: np.ndarray) -> np.ndarray:
        """Return, for each pixel, the share of its class that its one-class unit holds."""
        return np.bincount(units)[units] / np.bincount(self.classes)[self.classes]

    def _find_clusters(self) -> np.ndarray:
        """Pixels of one class whose windows overlap, directly or through others."""
        parts = []
        for index in self.paint((self.classes + 1).astype(np.int16)):
            numbers = np.zeros(index.shape, np.int32)
            for position, box in enumerate(ndimage.find_objects(index), 1):
                if box:
                    own = index[box] == position
                    numbers[box][own] = number_islands(own, self._radius)[own]
            parts.append(numbers[index > 0])
        clusters = np.concatenate(parts).astype(np.int64)
        return self._per_scene(clusters * (self.classes.max() + 1) + self.classes)

    def _gather(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([part[mask] for part, mask in zip(maps, self._masks, strict=True)])

    def _per_scene(self, numbers: np.ndarray) -> np.ndarray:
        """Keep the same number in two scenes apart."""
        return _renumbered(numbers.astype(np.int64) * len(self._maps) + self.scenes)


def _renumbered(numbers: np.ndarray) -> np.ndarray:
    return np.unique(numbers, return_inverse=True)[1]


def _slabs(
    positions: np.ndarray, count: int, rng: np.random.Generator, counted: np.ndarray | None = None
) -> np.ndarray:
    """Return which of `count` slabs each position is in, cut across a long side.

    The slabs hold equally many of the `counted` positions, which by default are all.
    """
    axis = np.argmax((np.ptp(positions, axis=0) + 1) * rng.uniform(0.5, 1, 2))
    along = positions[:, axis] * rng.choice([-1, 1])
    if len(np.unique(along)) < len(along) <= 100 * count:  # few points: a line may be split too
        along = along + 1e-6 * positions[:, 1 - axis]
    which = _renumbered(along)
    sizes = np.bincount(which, counted)
    middles = np.cumsum(sizes) - sizes / 2
    return np.minimum(middles * count // sizes.sum(), count - 1).astype(int)[which]
