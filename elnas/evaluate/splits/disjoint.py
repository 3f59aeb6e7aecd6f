"""Disjoint splits: pixels of different roles lie at least 2r+1 apart, whatever their class.

Several strategies are tried, from the largest unit down. The first one wins that leaves as
many classes with test pixels as any does, and nearly as many pixels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from elnas.evaluate.geometry import number_islands
from elnas.evaluate.leakage.overlaps import SceneOverlaps
from elnas.evaluate.splits import TEST, TRAIN, VAL
from elnas.evaluate.splits.assignment import (
    BLOCKS,
    WHOLE_SCENES,
    assign_to_roles,
    describe_objects,
    quality,
)
from elnas.evaluate.splits.per_class import MIN_SHARE, ClassPlacer, separate
from elnas.scene.labels.raster.stripwise import class_index

GOOD_ENOUGH = 0.85  # of the best quality is enough for a larger unit to be held out
MAX_TRIES = 16
EFFORT = 4e7  # the budget of filtered pixels per strategy


class Attempt(NamedTuple):
    roles: list[np.ndarray]
    held_out: str
    is_narrow: bool = False  # tests on a single patch, or leaves a class hardly any training


def keep_apart(roles: Sequence[np.ndarray], radius: int, shared: SceneOverlaps) -> None:
    """Drop pixels, in place, until no windows of two roles overlap within or across scenes."""
    for part in roles:
        separate(part, radius)
    # Each pair is cleared from both sides: rounding between two grids is not symmetric.
    pairs = ((TRAIN, TEST), (TRAIN, VAL), (TEST, VAL), (TEST, TRAIN))
    for staying, yielding in pairs if shared.links else ():
        for part, close in zip(roles, shared.near([r == staying for r in roles]), strict=True):
            part[close & (part == yielding)] = 0


@dataclass(eq=False)
class DisjointSplitter:
    """Gives roles to the pixels of several label maps. `classes` are their ids, sorted."""

    maps: Sequence[np.ndarray]
    classes: np.ndarray
    wanted: np.ndarray
    radius: int
    shared: SceneOverlaps
    rng: np.random.Generator

    def __post_init__(self) -> None:
        # Classes count from 1 here, and 0 is unlabelled.
        self._indices = [
            ((class_index(ids, self.classes) + 1) * (ids >= 0)).astype(np.int16)
            for ids in self.maps
        ]

    def split(self, unit: str) -> Attempt:
        """Return the best roles that hold out this unit: "scene", "object", "chunk" or "auto"."""
        attempts = list(self._attempts(unit))
        kept = np.array([self._kept(attempt.roles) for attempt in attempts])
        scored = np.count_nonzero(kept[:, :, TEST - 1] * kept[:, :, TRAIN - 1], axis=1)
        is_eligible = scored == scored.max()
        is_broad = is_eligible & [not attempt.is_narrow for attempt in attempts]
        if is_broad.any():
            is_eligible = is_broad
        qualities = np.array([quality(counts, self.wanted) for counts in kept]) * is_eligible
        return attempts[int(np.argmax(qualities >= GOOD_ENOUGH * qualities.max()))]

    def _attempts(self, unit: str) -> Iterator[Attempt]:
        if unit in ("auto", "scene") and len(self.maps) > 1:
            yield self._by_scenes()
        if unit in ("auto", "object"):
            yield self._by_islands()
            yield self._by_class(objects=True)
        if unit in ("auto", "chunk"):
            yield self._by_class(objects=False)
            yield self._by_blocks()

    def _by_scenes(self) -> Attempt:
        units = [np.zeros(index.shape, np.uint8) for index in self._indices]
        return Attempt(self._across_scenes(self._assign_units(units)), WHOLE_SCENES)

    def _by_islands(self) -> Attempt:
        """Labelled pixels whose windows overlap stay together, so no pixel is lost to a buffer."""
        units = [number_islands(index > 0, self.radius) for index in self._indices]
        roles = self._across_scenes(self._assign_units(units))
        tested = (np.unique(unit[part == TEST]) for unit, part in zip(units, roles, strict=True))
        is_lacking = self._kept(roles) < MIN_SHARE * self.wanted
        is_narrow = sum(map(len, tested)) == 1 or bool(is_lacking[:, TRAIN - 1].any())
        return Attempt(roles, describe_objects(len(self.wanted), 0), is_narrow)

    def _by_blocks(self) -> Attempt:
        """Large squares, for labels whose classes are mixed pixel by pixel."""
        side = max(8 * self.radius, int(np.sqrt(self.wanted.sum() / 30)), 4)
        pixels = sum(index.size for index in self._indices)
        candidates = []
        for _ in range(int(np.clip(EFFORT / 8 / pixels, 1, MAX_TRIES))):
            down, across = self.rng.integers(side, size=2)
            units = []
            for index in self._indices:
                rows, cols = np.ogrid[: index.shape[0], : index.shape[1]]
                units.append((rows + down) // side * (cols.size + 1) + (cols + across) // side)
            roles = self._assign_units(units)
            self.shared.align(roles, self.maps)
            keep_apart(roles, self.radius, self.shared)
            candidates.append(roles)
        best = max(candidates, key=lambda roles: quality(self._kept(roles), self.wanted))
        return Attempt(best, BLOCKS)

    def _by_class(self, objects: bool) -> Attempt:
        """The smallest class places its roles first, and larger classes fit around it."""
        roles = [np.zeros(index.shape, np.uint8) for index in self._indices]
        boxes = [ndimage.find_objects(index, len(self.wanted)) for index in self._indices]
        area = sum(
            index[box].size
            for index, found in zip(self._indices, boxes, strict=True)
            for box in filter(None, found)
        )
        tries = int(np.clip(EFFORT / 4 / area, 2, MAX_TRIES))
        margin = 2 * self.radius
        kept_whole = []
        for position in np.argsort(self.wanted.sum(1), kind="stable"):
            shares = self.wanted[position] / self.wanted[position].sum()
            by_objects = []
            for index, part, found in zip(self._indices, roles, boxes, strict=True):
                if tight := found[position]:
                    box = tuple(slice(max(s.start - margin, 0), s.stop + margin) for s in tight)
                    mask = index[box] == position + 1
                    placer = ClassPlacer(mask, part[box], shares, self.radius, self.rng)
                    by_objects.append(placer.place(tries, objects))
            kept_whole.append(all(by_objects))
        held_out = describe_objects(kept_whole.count(True), kept_whole.count(False))
        return Attempt(self._across_scenes(roles), held_out)

    def _across_scenes(self, roles: list[np.ndarray]) -> list[np.ndarray]:
        """Add the buffers between scenes to roles that have them within each scene."""
        if self.shared.links:
            self.shared.align(roles, self.maps)
            keep_apart(roles, self.radius, self.shared)
        return roles

    def _assign_units(self, units: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return roles for the labelled pixels, from the number of the unit that each lies in."""
        numbers = []
        count = 0
        for index, unit in zip(self._indices, units, strict=True):
            distinct, own = np.unique(unit[index > 0], return_inverse=True)
            numbers.append(count + own)
            count += len(distinct)
        counts = np.zeros((count, len(self.wanted)), np.int32)
        for index, own in zip(self._indices, numbers, strict=True):
            np.add.at(counts, (own, index[index > 0] - 1), 1)
        assigned = assign_to_roles(counts, self.wanted, self.rng)
        roles = [np.zeros(index.shape, np.uint8) for index in self._indices]
        for part, index, own in zip(roles, self._indices, numbers, strict=True):
            part[index > 0] = assigned[own]
        return roles

    def _kept(self, roles: Sequence[np.ndarray]) -> np.ndarray:
        """Return the `[classes, 3]` counts of pixels in each role."""
        cells = [(4 * i + part)[part > 0] for i, part in zip(self._indices, roles, strict=True)]
        counts = np.bincount(np.concatenate(cells), minlength=4 * len(self.wanted) + 4)
        return counts.reshape(-1, 4)[1:, 1:]
