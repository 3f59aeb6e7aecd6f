"""Tells a dead camera from a source that has no noise, or a belt that reads as zero."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from elnas.runtime.faults.layout import as_numbers
from elnas.scene.schema import FillKind

NOISY = 0.3  # the least share of a real camera's values that differ from their neighbours


def blank_kind(line: np.ndarray) -> FillKind | None:
    """Return the kind of fill that a line of one value throughout is, or None for any other."""
    numbers = as_numbers(line)
    if numbers.min() < numbers.max():
        return None
    return "zero" if numbers[0, 0] == 0 else "flat"


def is_copy(line: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two lines have exactly the same values. One pixel tells most lines apart."""
    are_equal = partial(np.array_equal, equal_nan=line.dtype.kind == "f")
    middle = slice(len(line) // 2, len(line) // 2 + 1)
    return are_equal(line[middle], other[middle]) and are_equal(line, other)


def has_noise(lines: Sequence[np.ndarray]) -> bool:
    """Return whether these lines differ from each other and from column to column, as noise does.

    Single repeats among them do not count, since rectified scenes have those.
    """
    changes = [np.mean(first != second) for first, second in pairwise(lines)]
    changes = [change for change in changes if change]
    return len(changes) >= 2 and bool(
        min(*changes, np.mean(lines[-1][1:] != lines[-1][:-1])) > NOISY
    )
