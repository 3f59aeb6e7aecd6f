"""Makes splits: random, disjoint, or the random twin of another."""

from collections.abc import Mapping, Sequence

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.evaluate.leakage.overlaps import SceneOverlaps
from elnas.evaluate.splits import (
    DEFAULT_RADIUS,
    ROLES,
    TRAIN,
    UNUSED,
    VAL,
    Split,
    SplitOptions,
    count_roles,
)
from elnas.evaluate.splits.assignment import check_unit
from elnas.evaluate.splits.coarse import CoarseMaps
from elnas.evaluate.splits.disjoint import DisjointSplitter, keep_apart
from elnas.evaluate.splits.per_class import MAX_FORCED
from elnas.progress import log
from elnas.scene.labels.raster.stripwise import count_ids, strips

SINGLE_PIXELS = "single pixels drawn at random"
MAX_CELLS = 6_000_000  # larger maps are split on a coarser grid

Sizes = Mapping[int, Sequence[int]]  # each class's training, validation and test pixels


def make_splits(
    maps: Sequence[np.ndarray], options: SplitOptions, shared: SceneOverlaps | None = None
) -> list[Split]:
    """Return a split for each map. Shares and counts are those of all maps together."""
    available = count_ids(*maps)
    check_classes(list(available), "The labels")
    sizes = {key: options.sizes(count) for key, count in available.items()}
    if options.train.isdecimal():
        capped = [key for key, size in sizes.items() if size[0] < int(options.train)]
        if capped:
            log.warning(f"Classes {capped} are small: half of their pixels train.")
    rng = np.random.default_rng(options.seed)
    settings = {key: str(getattr(options, key)) for key in ("protocol", "train", "val", "seed")}
    if options.protocol == "random":
        roles = _draw(maps, sizes, rng)
        settings["held_out"] = SINGLE_PIXELS
    else:
        radius = DEFAULT_RADIUS if options.radius is None else options.radius
        shared = shared or SceneOverlaps()
        roles, settings["held_out"] = _disjoint(maps, sizes, radius, options.unit, shared, rng)
        settings["radius"] = str(radius)
        for role, amount in ((TRAIN, options.train), (VAL, options.val)):
            if amount.isdecimal():
                _thin(maps, roles, role, sizes, rng)
    return [Split(part, settings) for part in roles]


def random_twin(ids: np.ndarray, split: Split, seed: int) -> Split:
    """Return single pixels drawn at random, as many of each class in each role as `split` has."""
    (roles,) = _draw([ids], count_roles(ids, split.roles), np.random.default_rng(seed))
    settings = {"protocol": "random", "twin_of": split.hash, "seed": str(seed)}
    return Split(roles, {**settings, "held_out": SINGLE_PIXELS})


def check_classes(classes: Sequence[int] | np.ndarray, subject: str) -> None:
    """Refuse fewer than two classes. `subject` is plural and begins the message."""
    if len(classes) == 0:
        raise ElnasError(f"{subject} hold no labelled pixel. 0 and nodata mean unlabelled.")
    if len(classes) == 1:
        raise ElnasError(
            f"{subject} hold only one class, {classes[0]}; a classifier needs two. If 0 is the "
            "other one, pass ",
            Option("background", 0),
            ".",
        )


def _disjoint(
    maps: Sequence[np.ndarray],
    sizes: Sizes,
    radius: int,
    unit: str,
    shared: SceneOverlaps,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], str]:
    """Return the roles, and what they hold out."""
    check_unit(unit, len(maps))
    coarse = CoarseMaps(maps, radius, MAX_CELLS)
    cells = count_ids(*coarse.maps)
    wanted = np.ceil([np.multiply(sizes[key], n) / sum(sizes[key]) for key, n in cells.items()])
    links = shared if coarse.factor == 1 else SceneOverlaps()
    splitter = DisjointSplitter(
        coarse.maps, np.array(list(cells)), wanted, coarse.radius, links, rng
    )
    roles, held_out, _ = splitter.split(unit)
    if coarse.factor > 1:
        roles = coarse.enlarge(roles)
        shared.align(roles, maps)
    if _force_training(maps, roles, sizes) or shared.links:
        keep_apart(roles, radius, shared)
    return roles, held_out


def _force_training(maps: Sequence[np.ndarray], roles: Sequence[np.ndarray], sizes: Sizes) -> bool:
    """Give a few training pixels to each class that has none, and return whether any needed it."""
    counts = [count_roles(ids, part) for ids, part in zip(maps, roles, strict=True)]
    trained = {key for own in counts for key, (train, _, _) in own.items() if train}
    for key in sizes.keys() - trained:
        number = next(number for number, own in enumerate(counts) if key in own)
        rows = next(rows for rows in strips(maps[number].shape) if key in maps[number][rows])
        places = np.argwhere(maps[number][rows] == key)[: min(sizes[key][0], MAX_FORCED)]
        roles[number][rows][tuple(places.T)] = TRAIN
    return len(trained) < len(sizes)


def _draw(maps: Sequence[np.ndarray], sizes: Sizes, rng: np.random.Generator) -> list[np.ndarray]:
    """Return roles drawn pixel by pixel, with the given counts."""
    roles = [np.zeros(ids.shape, np.uint8) for ids in maps]
    for key, available in count_ids(*maps).items():
        drawn = np.repeat(
            np.array([*ROLES, UNUSED], np.uint8), [*sizes[key], available - sum(sizes[key])]
        )
        _scatter(maps, roles, key, UNUSED, _shuffled(drawn, rng))
    return roles


def _thin(
    maps: Sequence[np.ndarray],
    roles: Sequence[np.ndarray],
    role: int,
    sizes: Sizes,
    rng: np.random.Generator,
) -> None:
    """Drop pixels of this role at random, in place, until each class has no more than its size."""
    counts = [count_roles(ids, part) for ids, part in zip(maps, roles, strict=True)]
    for key, size in sizes.items():
        kept = np.zeros(sum(own[key][role - 1] for own in counts if key in own), np.uint8)
        kept[: size[role - 1]] = role
        _scatter(maps, roles, key, role, _shuffled(kept, rng))


def _shuffled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the values in a random order, in place if there are many, to save memory.

    Small arrays use a permutation, so that a seed reproduces the splits of earlier releases.
    """
    if len(values) > MAX_CELLS:
        rng.shuffle(values)
        return values
    shuffled = np.empty_like(values)
    shuffled[rng.permutation(len(values))] = values
    return shuffled


def _scatter(
    maps: Sequence[np.ndarray], roles: Sequence[np.ndarray], key: int, role: int, values: np.ndarray
) -> None:
    """Write `values`, in reading order, to the pixels of the class `key` that have this role."""
    start = 0
    for ids, part in zip(maps, roles, strict=True):
        for rows in strips(ids.shape):
            members = (ids[rows] == key) & (part[rows] == role)
            stop = start + int(np.count_nonzero(members))
            part[rows][members] = values[start:stop]
            start = stop
