"""Deals whole units, such as scenes or fields, to the three roles."""

import numpy as np

WEIGHTS = np.array([1.0, 0.5, 1.0])  # of training, validation and test
EFFORT = 3000  # units dealt, over all tries


def quality(kept: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """How near `[..., classes, 3]` pixel counts come to the wanted ones, from 0 to 1.

    The root makes a role's first pixels worth most, so that no class is given up for another.
    """
    reached = np.sqrt(np.minimum((kept + (wanted == 0)) / np.maximum(wanted, 1), 1))
    return (reached @ WEIGHTS).mean(-1) / WEIGHTS.sum()


def deal(
    counts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator, tries: int = 30
) -> np.ndarray:
    """A role from 1 to 3 for each unit, from its `[units, classes]` pixel counts.

    Every class that has pixels gets a training unit.
    """
    tries = int(np.clip(EFFORT // len(counts), 1, tries))
    dealt = [_deal_once(counts, wanted, rng) for _ in range(tries)]
    return max(dealt, key=lambda roles: float(quality(totals(counts, roles), wanted)))


def totals(counts: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return np.stack([counts[roles == role].sum(0) for role in (1, 2, 3)], axis=1)


def _deal_once(counts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Large units first, each to the role whose classes lack most of what it brings."""
    size = np.maximum(counts.sum(0), 1)
    shares, lacking = counts / size, wanted / size[:, None]
    order = np.argsort(-shares.max(1) * rng.lognormal(0, 0.7, len(counts)))
    roles, is_open = np.ones(len(counts), np.uint8), np.where(wanted.any(0), 0, -np.inf)
    if len(counts) > EFFORT:  # specks: a draw by the shares is as near, and far quicker
        small, order = order[EFFORT:], order[:EFFORT]
        roles[small] = rng.choice(3, len(small), p=wanted.sum(0) / wanted.sum()) + 1
        lacking -= totals(shares[small], roles[small])
    for unit in order:
        role = np.argmax(shares[unit] @ lacking * rng.uniform(0.6, 1, 3) + is_open)
        roles[unit] = role + 1
        lacking[:, role] -= shares[unit]
    for column in counts.T:
        if column.any() and not column[roles == 1].any():
            roles[column.argmax()] = 1
    return roles
