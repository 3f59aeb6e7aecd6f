"""Disjoint splits: pixels of different roles lie at least 2r+1 apart, whatever their class.

Several ways to split are tried, from the largest unit down. The first one wins that leaves as
many classes with test pixels as any does, and nearly as many pixels.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from elnas.errors import ElnasError
from elnas.evaluate.splits.assignment import deal, quality
from elnas.evaluate.splits.per_class import TOUCHING, ClassPlacer, separate

NEARLY = 0.85  # of the best quality
MOST_TRIES = 16
EFFORT = 4e7  # pixels filtered for one way to split


class Attempt(NamedTuple):
    roles: list[np.ndarray]
    held_out: str


def disjoint_roles(
    maps: Sequence[np.ndarray],
    sizes: Mapping[int, tuple[int, int, int]],
    radius: int,
    unit: str,
    rng: np.random.Generator,
) -> Attempt:
    """Roles for maps of class ids, given each class's wanted pixels in each role."""
    if unit == "scene" and len(maps) < 2:
        raise ElnasError("Holding out whole scenes needs a list of several scenes.")
    keys, wanted = np.array(list(sizes)), np.array(list(sizes.values()))
    indices = [
        np.where(ids >= 0, np.searchsorted(keys, ids) + 1, 0).astype(np.int16) for ids in maps
    ]
    ways: list[tuple[str, Callable[[], Attempt]]] = [
        ("object", lambda: _by_islands(indices, wanted, radius, rng)),
        ("object", lambda: _by_class(indices, wanted, radius, rng, objects=True)),
        ("chunk", lambda: _by_class(indices, wanted, radius, rng, objects=False)),
        ("chunk", lambda: _by_blocks(indices, wanted, radius, rng)),
    ]
    if len(maps) > 1:
        ways.insert(0, ("scene", lambda: _by_scenes(indices, wanted, rng)))
    attempts = [way() for name, way in ways if unit in ("auto", name)]
    kept = [_kept(indices, attempt.roles, len(keys)) for attempt in attempts]
    scored = np.array([np.count_nonzero(counts[:, 2]) for counts in kept])
    qualities = np.array([quality(counts, wanted) for counts in kept]) * (scored == scored.max())
    return attempts[int(np.argmax(qualities >= NEARLY * qualities.max()))]


def _kept(indices: Sequence[np.ndarray], roles: Sequence[np.ndarray], classes: int) -> np.ndarray:
    pairs = np.concatenate([(4 * i + r)[r > 0] for i, r in zip(indices, roles, strict=True)])
    return np.bincount(pairs, minlength=4 * classes + 4).reshape(-1, 4)[1:, 1:]


def _deal_units(
    indices: Sequence[np.ndarray],
    units: Sequence[np.ndarray],
    wanted: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Roles for the labelled pixels, from the number of the unit that each lies in."""
    numbers = [
        np.unique(unit[index > 0], return_inverse=True)[1]
        for index, unit in zip(indices, units, strict=True)
    ]
    starts = np.cumsum([0] + [number.max(initial=-1) + 1 for number in numbers])
    counts = np.zeros((starts[-1], len(wanted)), np.int32)
    for index, number, start in zip(indices, numbers, starts, strict=False):
        np.add.at(counts, (start + number, index[index > 0] - 1), 1)
    dealt, roles = deal(counts, wanted, rng), [np.zeros(i.shape, np.uint8) for i in indices]
    for part, index, number, start in zip(roles, indices, numbers, starts, strict=False):
        part[index > 0] = dealt[start + number]
    return roles


def _by_scenes(
    indices: Sequence[np.ndarray], wanted: np.ndarray, rng: np.random.Generator
) -> Attempt:
    units = [np.zeros(index.shape, np.uint8) for index in indices]
    return Attempt(_deal_units(indices, units, wanted, rng), "whole scenes")


def _by_islands(
    indices: Sequence[np.ndarray], wanted: np.ndarray, radius: int, rng: np.random.Generator
) -> Attempt:
    """Labelled pixels whose windows overlap stay together, so no pixel is lost to a buffer."""
    grown = (ndimage.maximum_filter(i > 0, max(2 * radius, 1), mode="constant") for i in indices)
    units = [ndimage.label(mask, TOUCHING)[0] for mask in grown]
    return Attempt(_deal_units(indices, units, wanted, rng), "whole fields or objects")


def _by_blocks(
    indices: Sequence[np.ndarray], wanted: np.ndarray, radius: int, rng: np.random.Generator
) -> Attempt:
    """Large squares, for labels whose classes are mixed pixel by pixel."""
    side = max(8 * radius, int(np.sqrt(wanted.sum() / 30)), 4)
    candidates = []
    for _ in range(int(np.clip(EFFORT / 8 / sum(i.size for i in indices), 1, MOST_TRIES))):
        down, across = rng.integers(side, size=2)
        grids = [np.ogrid[: index.shape[0], : index.shape[1]] for index in indices]
        units = [(r + down) // side * (c.size + 1) + (c + across) // side for r, c in grids]
        roles = _deal_units(indices, units, wanted, rng)
        for part in roles:
            separate(part, radius)
        candidates.append(roles)
    best = max(candidates, key=lambda r: float(quality(_kept(indices, r, len(wanted)), wanted)))
    return Attempt(best, "blocks of the scene")


def _by_class(
    indices: Sequence[np.ndarray],
    wanted: np.ndarray,
    radius: int,
    rng: np.random.Generator,
    objects: bool,
) -> Attempt:
    """The smallest class places its roles first, and the larger ones give way to it."""
    roles = [np.zeros(index.shape, np.uint8) for index in indices]
    boxes = [ndimage.find_objects(index, len(wanted)) for index in indices]
    area = sum(i[box].size for i, found in zip(indices, boxes, strict=True) for box in found if box)
    tries, ways = int(np.clip(EFFORT / 4 / area, 2, MOST_TRIES)), []
    shares = wanted / wanted.sum(1, keepdims=True)
    for k in np.argsort(wanted.sum(1), kind="stable"):
        by_objects = []
        for index, part, found in zip(indices, roles, boxes, strict=True):
            if found[k]:
                box = tuple(
                    slice(max(s.start - 2 * radius, 0), s.stop + 2 * radius) for s in found[k]
                )
                placer = ClassPlacer(index[box] == k + 1, part[box], shares[k], radius, rng)
                by_objects.append(placer.place(tries, objects))
        ways.append(all(by_objects))
    whole = sum(ways)
    chunks = "far ends of fields that also train"
    mixed = f"whole fields or objects for {whole} classes, {chunks} for {len(ways) - whole}"
    return Attempt(roles, "whole fields or objects" if all(ways) else mixed if whole else chunks)
