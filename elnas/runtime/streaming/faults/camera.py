"""Detects what only a broken camera or link sends: exact repeats of noise, and random bytes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from elnas.runtime.streaming.faults.layout import Layout, as_numbers

NOISY = 0.3  # in noise, the minimum share of values that change, and of steps that change sign
END_VALUES = 64  # tested at each end of a line


def is_copy(line: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(line, other, equal_nan=line.dtype.kind == "f")


def has_noise(lines: Sequence[np.ndarray]) -> bool:
    """Return whether these lines differ from each other, and the last one jitters like noise.

    Single repeats among them are ignored, since rectified scenes have those.
    """
    bands = [as_numbers(line[:, line.shape[1] // 2]) for line in lines]
    changes = [change for pair in pairwise(bands) if (change := np.mean(pair[0] != pair[1]))]
    if len(changes) < 2 or len(bands[-1]) < 3:
        return False
    steps = np.diff(bands[-1])
    return bool(min(*changes, np.mean(steps[1:] * steps[:-1] < 0)) > NOISY)


def is_random_at_an_end(line: np.ndarray, layout: Layout) -> bool:
    """Return whether neighbouring values jump across the type's whole range, at either end."""
    step = int(layout.places(1, 0))
    values = layout.values(line)
    if line.dtype.kind == "b" or len(values) < END_VALUES + step:
        return False
    ends = np.array([values[: END_VALUES + step], values[-END_VALUES - step :]])
    if line.dtype.kind == "f":  # in random floats, the exponents jump
        exponents = np.frexp(np.nan_to_num(ends))[1]
        numbers, span = exponents, 2.0 * np.finfo(line.dtype).maxexp
    else:
        numbers, span = as_numbers(ends), 256.0**line.itemsize
    jumps = [np.median(np.abs(numbers[:, by:] - numbers[:, :-by]), axis=1) for by in (1, step)]
    return bool(np.minimum(*jumps).max() > span / 6)  # random values give 0.29 of it
