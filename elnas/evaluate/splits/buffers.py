"""The buffers around a fold's test pixels, and the training pixels that are protected from them."""

from collections.abc import Sequence

import numpy as np

from elnas.evaluate.geometry import distance_to, near
from elnas.evaluate.leakage.overlaps import SceneOverlaps
from elnas.scene.labels.raster.stripwise import class_index, count_ids

PROTECTED_SHARE = 0.1  # of a class trains in every fold,
MAX_PROTECTED = 20  # or this many pixels if that is fewer
MIN_TESTED_SHARE = 0.1  # a class of which less can be tested is not scored


class Buffers:
    """Keeps the training pixels of a fold 2r from its test pixels, within and across scenes."""

    def __init__(self, maps: Sequence[np.ndarray], radius: int, shared: SceneOverlaps) -> None:
        self.maps = maps
        self.radius = radius
        self._shared = shared
        counts = count_ids(*maps)
        self.sizes = np.array(list(counts.values()))
        self._indices = [class_index(ids, np.array(list(counts))).astype(np.int16) for ids in maps]

    def distinct_maps(self) -> list[np.ndarray]:
        """Return the maps without the pixels that take their fold from an earlier scene."""
        owners = [np.full(ids.shape, number, np.int32) for number, ids in enumerate(self.maps)]
        self._shared.align(owners, self.maps)
        return [np.where(owners[number] == number, ids, -1) for number, ids in enumerate(self.maps)]

    def trainable(self, tested: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the labelled pixels that may train while these are tested."""
        return [
            (ids >= 0) & ~close for ids, close in zip(self.maps, self._near(tested), strict=True)
        ]

    def settle(self, numbers: Sequence[np.ndarray], folds: int) -> tuple[np.ndarray, np.ndarray]:
        """Take pixels out of the folds until every class trains in each, in place.

        Returns the `[folds, classes]` counts of training pixels and of test pixels.
        """
        self._shared.align(numbers, self.maps)
        needed = np.clip(PROTECTED_SHARE * self.sizes, 1, MAX_PROTECTED).astype(int)
        counts = []
        for fold in range(1, folds + 1):
            tested = [part == fold for part in numbers]
            training = self._count(self.trainable(tested))
            if len(lacking := np.flatnonzero(training < needed)):
                self._protect(tested, lacking, needed)
                for part, still_tested in zip(numbers, tested, strict=True):
                    part[(part == fold) & ~still_tested] = 0
                training = self._count(self.trainable(tested))
            counts.append((training, self._count(tested)))
        training, testing = np.array(counts).swapaxes(0, 1)
        for index in np.flatnonzero(testing.sum(0) < MIN_TESTED_SHARE * self.sizes):
            testing[:, index] = 0
            for part, indices in zip(numbers, self._indices, strict=True):
                part[indices == index] = 0
        return training, testing

    def _protect(
        self, tested: Sequence[np.ndarray], lacking: np.ndarray, needed: np.ndarray
    ) -> None:
        """Free training pixels for each class with too few, starting farthest from the test set.

        A class that this fold would test whole is not tested at all.
        """
        for index in lacking[self._count(tested)[lacking] == self.sizes[lacking]]:
            for mask, indices in zip(tested, self._indices, strict=True):
                mask[indices == index] = False
        distances = self._distances(tested)
        protected = [np.zeros(mask.shape, bool) for mask in tested]
        for index in lacking:
            members = [indices == index for indices in self._indices]
            own = np.concatenate(
                [part[mask] for part, mask in zip(distances, members, strict=True)]
            )
            chosen = np.zeros(len(own), bool)
            chosen[np.argsort(-own.astype(int), kind="stable")[: needed[index]]] = True
            pieces = np.split(chosen & (own > 0), np.cumsum([mask.sum() for mask in members])[:-1])
            for canvas, mask, piece in zip(protected, members, pieces, strict=True):
                canvas[mask] = piece
        for mask, close in zip(tested, self._near(protected), strict=True):
            mask[close] = False

    def _distances(self, tested: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return distances to the test pixels up to 2r+1, and 1 beside another scene's."""
        far = 2 * self.radius + 1
        found = []
        for mask, beside_another in zip(tested, self._shared.near(tested), strict=True):
            distances = (
                np.minimum(distance_to(mask), far) if mask.any() else np.full(mask.shape, far)
            )
            distances[beside_another & ~mask] = 1
            found.append(distances)
        return found

    def _near(self, masks: Sequence[np.ndarray]) -> list[np.ndarray]:
        found = self._shared.near(masks)
        for close, mask in zip(found, masks, strict=True):
            if mask.any():
                close |= near(mask, 2 * self.radius)
        return found

    def _count(self, masks: Sequence[np.ndarray]) -> np.ndarray:
        picked = [indices[mask] for indices, mask in zip(self._indices, masks, strict=True)]
        return np.bincount(np.concatenate(picked), minlength=len(self.sizes))
