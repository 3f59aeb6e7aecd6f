"""Assigns roles to one class, around the roles of the classes before it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from elnas.evaluate.geometry import near, near_value
from elnas.evaluate.splits import ROLES, TEST, TRAIN, VAL
from elnas.evaluate.splits.assignment import assign_to_roles, quality
from elnas.scene.labels.raster.stripwise import strips

MIN_SHARE = 0.3  # of the wanted pixels, below which a role counts as too small
MAX_CUTS = 40  # objects of a class that are cut; smaller ones are assigned whole
MAX_FORCED = 10  # pixels that a class without room takes from its neighbours, to train at all


def separate(roles: np.ndarray, radius: int) -> None:
    """Drop pixels, in place, until no windows of two roles overlap.

    Training pixels all stay, and where test and validation pixels meet, the test pixels stay.
    """
    for staying, yielding in ((TRAIN, (VAL, TEST)), (TEST, (VAL,))):
        for rows in strips(roles.shape):
            close = near_value(roles, staying, 2 * radius, rows)
            for role in yielding:
                roles[rows][close & (roles[rows] == role)] = 0


@dataclass(eq=False)
class ClassPlacer:
    """Gives roles to the pixels of one class in one scene.

    Args:
        mask: The class's pixels, in a box with a margin of 2r.
        roles: The same box of the split, which is written to.
        shares: Of the class, for training, validation and test.
    """

    mask: np.ndarray
    roles: np.ndarray
    shares: np.ndarray
    radius: int
    rng: np.random.Generator

    def __post_init__(self) -> None:
        mask = self.mask
        self._places = np.argwhere(mask)
        self._wanted = np.ceil(self.shares * len(self._places))
        self._objects = ndimage.label(mask, np.ones((3, 3)))[0][mask] - 1
        self._sizes = np.bincount(self._objects)
        # A pixel may take a role if no other role lies near it: [role, pixel].
        close = np.array([near(self.roles == role, 2 * self.radius)[mask] for role in ROLES])
        self._may_take = np.insert(close.sum(0) == close, 0, False, axis=0)

    def place(self, tries: int, objects: bool) -> bool:
        """Write the best roles of `tries` attempts, and return whether whole objects are held out.

        With `objects`, they are cut only where training or test would otherwise be too small.
        """
        keeps_whole = objects and len(self._sizes) > 1
        if keeps_whole:
            chosen = self._best(self._assign_objects, tries)
            has_enough = _role_counts(chosen) >= MIN_SHARE * self._wanted
            keeps_whole = bool(has_enough[TRAIN - 1] and has_enough[TEST - 1])
        if not keeps_whole:
            chosen = self._best(self._cut_objects, tries)
        if self.shares[TEST - 1] and not (chosen == TEST).any():  # unscored, so all may train
            chosen = self._with_buffers(np.full(len(chosen), TRAIN, np.uint8))
        self.roles[self.mask] = chosen
        if not (chosen == TRAIN).any():  # enclosed by other classes, which lose pixels to it
            forced = self._places[: int(min(self._wanted[TRAIN - 1], MAX_FORCED))]
            self.roles[tuple(forced.T)] = TRAIN
            separate(self.roles, self.radius)
        return keeps_whole

    def _best(self, propose: Callable[[], np.ndarray], tries: int) -> np.ndarray:
        def merit(chosen: np.ndarray) -> tuple[bool, bool, float]:
            kept = _role_counts(chosen)
            return kept[TRAIN - 1] > 0, kept[TEST - 1] > 0, quality(kept[None], self._wanted[None])

        return max((self._with_buffers(propose()) for _ in range(tries)), key=merit)

    def _with_buffers(self, proposed: np.ndarray) -> np.ndarray:
        """Return the proposed roles without the pixels that lie too near another role."""
        canvas = np.zeros(self.mask.shape, np.uint8)
        canvas[self.mask] = proposed * self._may_take[proposed, np.arange(len(proposed))]
        separate(canvas, self.radius)
        return canvas[self.mask]

    def _assign_whole(self) -> np.ndarray:
        assigned = assign_to_roles(self._sizes[:, None], self._wanted[None], self.rng, tries=1)
        return assigned[self._objects]

    def _assign_objects(self) -> np.ndarray:
        """Where no object is left for validation, it takes one end of the training ones."""
        chosen = self._assign_whole()
        if _role_counts(chosen)[VAL - 1] < MIN_SHARE * self._wanted[VAL - 1]:
            members = np.flatnonzero(chosen == TRAIN)
            chosen[members] = self._cut(members, self.shares * [1, 1, 0])
        return chosen

    def _cut_objects(self) -> np.ndarray:
        """Cut the largest object, and those of the next largest that have room for a buffer."""
        chosen = self._assign_whole()
        for rank, number in enumerate(np.argsort(-self._sizes, kind="stable")[:MAX_CUTS]):
            members = np.flatnonzero(self._objects == number)
            if rank == 0 or np.ptp(self._places[members], axis=0).max() > 4 * self.radius:
                chosen[members] = self._cut(members, self.shares)
        return chosen

    def _cut(self, members: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return bands across the longer side, with training at one end and buffers between."""
        places = self._places[members]
        axis = np.argmax((np.ptp(places, axis=0) + 1) * self.rng.uniform(0.6, 1, 2))
        position = places[:, axis] * self.rng.choice([-1, 1])
        position -= position.min()
        order = [role for role in (TRAIN, *self.rng.permutation([VAL, TEST])) if shares[role - 1]]
        gap = 2 * self.radius
        length = position.max() + 1
        if length - gap * (len(order) - 1) < 2 * len(order) and VAL in order:
            order.remove(VAL)
        room = length - gap * (len(order) - 1)
        chosen = np.full(len(members), TRAIN, np.uint8)
        if room >= len(order):
            parts = shares[np.array(order) - 1] * self.rng.uniform(0.75, 1.25, len(order))
            widths = 1 + (room - len(order)) * parts / parts.sum()
            starts = np.round(np.cumsum(widths + gap))
            for role, start in zip(order[1:], starts, strict=False):
                chosen[position >= start - gap] = 0
                chosen[position >= start] = role
        return chosen


def _role_counts(chosen: np.ndarray) -> np.ndarray:
    return np.bincount(chosen, minlength=4)[1:]
