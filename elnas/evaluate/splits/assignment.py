"""Assigns whole units, such as scenes or fields, to the three roles or to folds."""

import numpy as np
from scipy import sparse

from elnas.errors import ElnasError
from elnas.evaluate.splits import ROLES, TRAIN

ROLE_WEIGHTS = np.array([1.0, 0.5, 1.0])  # of training, validation and test
MAX_ASSIGNED = 3000  # units that are assigned one by one, over all tries

WHOLE_SCENES = "whole scenes"
BLOCKS = "blocks of the scene"


def check_unit(unit: str, scenes: int) -> None:
    """Refuse to hold out whole scenes where there is only one."""
    if unit == "scene" and scenes < 2:
        raise ElnasError("Holding out whole scenes needs a list of several scenes.")


def describe_objects(whole: int, cut: int) -> str:
    """Describe what is held out, given the number of classes with whole and with cut objects."""
    objects = "whole fields or objects"
    chunks = "far ends of fields that also train"
    if whole and cut:
        return f"{objects} for {whole} classes, {chunks} for {cut}"
    return chunks if cut else objects


def quality(kept: np.ndarray, wanted: np.ndarray) -> float:
    """Return how near the `[classes, 3]` pixel counts come to the wanted ones, from 0 to 1.

    The square root gives diminishing returns, so that no class is sacrificed for another.
    """
    reached = np.sqrt(np.minimum((kept + (wanted == 0)) / np.maximum(wanted, 1), 1))
    return float((reached @ ROLE_WEIGHTS).mean() / ROLE_WEIGHTS.sum())


def assign_to_roles(
    counts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator, tries: int = 30
) -> np.ndarray:
    """Return a role for each unit. Every class that has pixels gets a training unit.

    `counts` is the `[units, classes]` pixels. The best of `tries` random assignments is returned,
    or of fewer if there are many units.
    """
    candidates = []
    for _ in range(int(np.clip(MAX_ASSIGNED // len(counts), 1, tries))):
        roles = _assign(counts, wanted, rng, jitter=0.4)
        for column in counts.T:
            if column.any() and not column[roles == TRAIN].any():
                roles[column.argmax()] = TRAIN
        candidates.append(roles)
    return max(candidates, key=lambda roles: quality(_totals(counts, roles, len(ROLES)), wanted))


def assign_to_folds(
    units: np.ndarray, classes: np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a fold from 1 for each unit, so that every class is spread evenly.

    `units` and `classes` give each labelled pixel's unit and class, numbered from 0.
    """
    counts = sparse.coo_matrix((np.ones(len(units), np.int32), (units, classes))).toarray()
    wanted = np.repeat(counts.sum(0)[:, None] / folds, folds, axis=1)
    return _assign(counts, wanted, rng, jitter=0.01)


def _totals(counts: np.ndarray, parts: np.ndarray, size: int) -> np.ndarray:
    return np.stack([counts[parts == part + 1].sum(0) for part in range(size)], axis=1)


def _assign(
    counts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator, jitter: float
) -> np.ndarray:
    """Return a part from 1 for each unit: largest first, each to the part that lacks most."""
    size = wanted.shape[1]
    class_sizes = np.maximum(counts.sum(0), 1)
    shares = counts / class_sizes
    lacking = wanted / class_sizes[:, None]
    order = np.argsort(-shares.max(1) * rng.lognormal(0, 0.7, len(counts)))
    parts = np.ones(len(counts), np.uint8)
    is_open = np.where(wanted.any(0), 0, -np.inf)
    if len(counts) > MAX_ASSIGNED:  # for tiny units, a random draw is as good and much faster
        tiny = order[MAX_ASSIGNED:]
        parts[tiny] = rng.choice(size, len(tiny), p=wanted.sum(0) / wanted.sum()) + 1
        lacking -= _totals(shares[tiny], parts[tiny], size)
    for unit in order[:MAX_ASSIGNED]:
        part = np.argmax(shares[unit] @ lacking * rng.uniform(1 - jitter, 1, size) + is_open)
        parts[unit] = part + 1
        lacking[:, part] -= shares[unit]
    return parts
