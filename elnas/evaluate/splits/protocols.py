"""Makes splits: random, disjoint, or the random twin of another."""

from collections.abc import Callable, Sequence

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.splits import DEFAULT_RADIUS, ROLES, TRAIN, VAL, Split, SplitOptions
from elnas.evaluate.splits.disjoint import disjoint_roles
from elnas.progress import log

SINGLE_PIXELS = "single pixels drawn at random"


def make_splits(maps: Sequence[np.ndarray], options: SplitOptions) -> list[Split]:
    """A split for each map of class ids. Shares and counts are those of all maps together."""
    ids = _flat(maps)
    classes, available = np.unique(ids[ids >= 0], return_counts=True)
    check_classes(classes, "The labels")
    sizes = {int(key): options.sizes(int(n)) for key, n in zip(classes, available, strict=True)}
    if options.train.isdecimal():
        capped = [key for key, size in sizes.items() if size[0] < int(options.train)]
        if capped:
            log.warning(f"Classes {capped} are small: half of their pixels train.")
    rng = np.random.default_rng(options.seed)
    radius = DEFAULT_RADIUS if options.radius is None else options.radius
    settings = {key: str(getattr(options, key)) for key in ("protocol", "train", "val", "seed")}
    if options.protocol == "random":
        roles, settings["held_out"] = _draw(ids, sizes.__getitem__, rng), SINGLE_PIXELS
    else:
        parts, settings["held_out"] = disjoint_roles(maps, sizes, radius, options.unit, rng)
        roles, settings["radius"] = _flat(parts), str(radius)
        for role, amount in ((TRAIN, options.train), (VAL, options.val)):
            for key in sizes if amount.isdecimal() else ():
                members = rng.permutation(np.flatnonzero((ids == key) & (roles == role)))
                roles[members[sizes[key][role - 1] :]] = 0
    pieces = np.split(roles, np.cumsum([ids.size for ids in maps])[:-1])
    return [Split(p.reshape(ids.shape), settings) for p, ids in zip(pieces, maps, strict=True)]


def random_twin(ids: np.ndarray, split: Split, seed: int) -> Split:
    """Single pixels at random, as many of each class in each role as `split` has."""

    def sizes(key: int) -> Sequence[int]:
        return np.bincount(split.roles[ids == key], minlength=4)[1:].tolist()

    roles = _draw(ids.ravel(), sizes, np.random.default_rng(seed)).reshape(ids.shape)
    settings = {"protocol": "random", "twin_of": split.hash, "seed": str(seed)}
    return Split(roles, {**settings, "held_out": SINGLE_PIXELS})


def check_classes(classes: Sequence[int] | np.ndarray, subject: str) -> None:
    if len(classes) == 0:
        raise ElnasError(f"{subject} hold no labelled pixel. 0 and nodata mean unlabelled.")
    if len(classes) == 1:
        raise ElnasError(
            f"{subject} hold only one class, {classes[0]}; a classifier needs two. If 0 is the "
            "other one, pass --background 0."
        )


def _flat(maps: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([values.ravel() for values in maps])


def _draw(
    ids: np.ndarray, sizes: Callable[[int], Sequence[int]], rng: np.random.Generator
) -> np.ndarray:
    roles = np.zeros(len(ids), np.uint8)
    for key in np.unique(ids[ids >= 0]):
        drawn = np.repeat(ROLES, sizes(int(key)))
        roles[rng.permutation(np.flatnonzero(ids == key))[: len(drawn)]] = drawn
    return roles
