"""Collages: windows in which another class lies right beside the centre.

People label the insides of objects, so their windows hold few edges. In a collage every pixel's
origin is known, and so is the truth at its edge.
"""

from typing import NamedTuple

import numpy as np


class Collages(NamedTuple):
    """Each collage keeps window `own` where its mask is true, the centre included."""

    own: np.ndarray
    other: np.ndarray
    masks: np.ndarray  # bool [n, S, S]

    def assemble(self, windows: np.ndarray) -> np.ndarray:
        """Return the collages of an array `[N, S, S, ...]`."""
        masks = self.masks.reshape(self.masks.shape + (1,) * (windows.ndim - 3))
        return np.where(masks, windows[self.own], windows[self.other])


def make_collages(
    own: np.ndarray, other: np.ndarray, radius: int, rng: np.random.Generator
) -> Collages:
    """Pair windows across a straight edge, around a strip one pixel wide or around 3×3 pixels."""
    shape = len(own), 1, 1
    down, across = np.indices((2 * radius + 1,) * 2) - radius
    angle = rng.integers(8, size=shape) * np.pi / 4
    beyond = np.cos(angle) * across + np.sin(angle) * down
    top, left = rng.integers(-1, 2, (2, *shape))
    edge = beyond < 0.5
    strip = np.abs(beyond) < 0.5
    piece = (np.abs(down - top) <= 1) & (np.abs(across - left) <= 1)
    masks = np.choose(rng.integers(4, size=shape), [edge, edge, strip, piece])
    return Collages(own, other, masks)


def wide_masks(count: int, side: int, rng: np.random.Generator) -> np.ndarray:
    """Return masks `[count, side, side]` that keep the centre: half planes, strips and corners.

    An edge lies at any angle, and more often near the centre than far from it.
    """
    shape = count, 1, 1
    down, across = np.indices((side, side)) - side // 2
    angle = rng.uniform(0, 2 * np.pi, shape)
    along = np.cos(angle) * across + np.sin(angle) * down
    aside = np.cos(angle) * down - np.sin(angle) * across
    first, second = 0.5 + side / 3 * rng.random((2, *shape)) ** 2
    edge = along < first
    strip = edge & (along > -second)
    corner = edge & (aside < second)
    return np.choose(rng.integers(4, size=shape), [edge, edge, strip, corner])
