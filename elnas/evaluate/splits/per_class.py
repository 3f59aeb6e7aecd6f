"""Places one class's roles among those of the classes before it."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from elnas.evaluate.splits import ROLES, TEST, TRAIN, VAL
from elnas.evaluate.splits.assignment import deal, quality

TOUCHING = np.ones((3, 3), bool)
SMALLEST_SHARE = 0.3  # of the wanted training and test pixels, for a class to be split by objects
MOST_CUTS = 40  # objects of a class that are cut; smaller ones are dealt whole


def near(mask: np.ndarray, reach: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * reach + 1, mode="constant")


def separate(roles: np.ndarray, radius: int) -> None:
    """Drop pixels until no windows of two roles overlap. Training yields to none, test to it."""
    roles[(roles != TRAIN) & near(roles == TRAIN, 2 * radius)] = 0
    roles[(roles == VAL) & near(roles == TEST, 2 * radius)] = 0


class ClassPlacer:
    """`mask` is the class, and `roles` the same box of the split, with a margin of 2r."""

    def __init__(
        self,
        mask: np.ndarray,
        roles: np.ndarray,
        shares: np.ndarray,
        radius: int,
        rng: np.random.Generator,
    ) -> None:
        self._mask, self._roles, self._shares = mask, roles, shares
        self._radius, self._rng, self._places = radius, rng, np.argwhere(mask)
        self._wanted = np.ceil(shares * len(self._places))[None]
        self._objects = ndimage.label(mask, TOUCHING)[0][mask] - 1
        self._sizes = np.bincount(self._objects)
        close = [near(roles == role, 2 * radius)[mask] for role in ROLES]
        self._free = np.stack([close[0] & False, *(np.sum(close, 0) == own for own in close)])

    def place(self, tries: int, objects: bool) -> bool:
        """Write the roles, and say whether whole objects are held out."""
        objects = objects and len(self._sizes) > 1
        if objects:
            chosen = self._best(self._deal_objects, tries)
            objects = (_counts(chosen) >= SMALLEST_SHARE * self._wanted)[0, ::2].all()
        if not objects:
            chosen = self._best(self._cut_objects, tries)
        if self._shares[2] and not (chosen == TEST).any():  # unscored, so all of it may train
            chosen = self._settle(np.full(len(chosen), TRAIN, np.uint8))
        self._roles[self._mask] = chosen
        if not (chosen == TRAIN).any():  # hemmed in by other classes, which must yield
            self._roles[tuple(self._places[: int(min(self._wanted[0, 0], 10))].T)] = TRAIN
            separate(self._roles, self._radius)
        return bool(objects)

    def _best(self, propose: Callable[[], np.ndarray], tries: int) -> np.ndarray:
        def merit(chosen: np.ndarray) -> tuple[bool, bool, float]:
            kept = _counts(chosen)
            return kept[0, 0] > 0, kept[0, 2] > 0, float(quality(kept, self._wanted))

        return max((self._settle(propose()) for _ in range(tries)), key=merit)

    def _settle(self, proposed: np.ndarray) -> np.ndarray:
        canvas = np.zeros(self._mask.shape, np.uint8)
        canvas[self._mask] = proposed * self._free[proposed, np.arange(len(proposed))]
        separate(canvas, self._radius)
        return canvas[self._mask]

    def _deal_objects(self) -> np.ndarray:
        """Where no object is left for validation, it takes one end of the training ones."""
        chosen = deal(self._sizes[:, None], self._wanted, self._rng, tries=1)[self._objects]
        if _counts(chosen)[0, 1] < SMALLEST_SHARE * self._wanted[0, 1]:
            members = np.flatnonzero(chosen == TRAIN)
            chosen[members] = self._cut(members, self._shares * [1, 1, 0])
        return chosen

    def _cut_objects(self) -> np.ndarray:
        chosen = deal(self._sizes[:, None], self._wanted, self._rng, tries=1)[self._objects]
        for rank, number in enumerate(np.argsort(-self._sizes, kind="stable")[:MOST_CUTS]):
            members = np.flatnonzero(self._objects == number)
            if not rank or np.ptp(self._places[members], axis=0).max() > 4 * self._radius:
                chosen[members] = self._cut(members, self._shares)
        return chosen

    def _cut(self, members: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Bands across the longer side, with training at one end and buffers between them."""
        places = self._places[members]
        axis = np.argmax((np.ptp(places, axis=0) + 1) * self._rng.uniform(0.6, 1, 2))
        position = places[:, axis] * self._rng.choice([-1, 1])
        position -= position.min()
        order = [role for role in (TRAIN, *self._rng.permutation([VAL, TEST])) if shares[role - 1]]
        gap, length = 2 * self._radius, position.max() + 1
        if length - gap * (len(order) - 1) < 2 * len(order) and VAL in order:
            order.remove(VAL)
        room = length - gap * (len(order) - 1)
        chosen = np.full(len(members), TRAIN, np.uint8)
        if room >= len(order):
            parts = shares[np.array(order) - 1] * self._rng.uniform(0.75, 1.25, len(order))
            widths = 1 + (room - len(order)) * parts / parts.sum()
            starts = np.round(np.cumsum(widths + gap))
            for role, start in zip(order[1:], starts, strict=False):
                chosen[position >= start - gap] = 0
                chosen[position >= start] = role
        return chosen


def _counts(chosen: np.ndarray) -> np.ndarray:
    return np.bincount(chosen, minlength=4)[None, 1:]
