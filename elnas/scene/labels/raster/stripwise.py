"""Works through label maps a strip at a time, so that no whole map is ever copied."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

STRIP_PIXELS = 1 << 21
ROW_MULTIPLE = 32
MAX_TABLE = 1 << 16  # ids up to this are looked up in a table, which beats sorting


def strips(shape: tuple[int, ...]) -> Iterator[slice]:
    """Yield slices of rows that cover a map of this shape, about two million pixels each."""
    rows, cols = shape
    height = max(STRIP_PIXELS // cols // ROW_MULTIPLE, 1) * ROW_MULTIPLE
    for top in range(0, rows, height):
        yield slice(top, min(top + height, rows))


def count_ids(*maps: np.ndarray) -> dict[int, int]:
    """Return the number of pixels of each id in these maps, by ascending id, without -1."""
    counts: Counter[int] = Counter()
    for ids in maps:
        for rows in strips(ids.shape):
            labelled = ids[rows][ids[rows] >= 0]
            if labelled.max(initial=0) < MAX_TABLE:
                table = np.bincount(labelled)
                keys = np.flatnonzero(table)
                sizes = table[keys]
            else:
                keys, sizes = np.unique(labelled, return_counts=True)
            counts.update(dict(zip(keys.tolist(), sizes.tolist(), strict=True)))
    return dict(sorted(counts.items()))


def count_pairs(first: np.ndarray, second: np.ndarray) -> Counter[tuple[int, int]]:
    """Count the pairs of ids in two aligned 1-D arrays. Ids may be -1."""
    codes, counts = np.unique((first.astype(np.int64) << 32) + second + 1, return_counts=True)
    pairs = zip((codes >> 32).tolist(), (codes % 2**32 - 1).tolist(), strict=True)
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))


def class_index(ids: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each id's position in the sorted `classes`, and `len(classes)` for any other id."""
    if ids.dtype.kind == "i" and ids.itemsize >= 4 and classes[-1] < MAX_TABLE:
        table = np.full(classes[-1] + 2, len(classes), np.int32)
        table[classes] = np.arange(len(classes))
        return table[ids.clip(-1, classes[-1] + 1)]
    index = np.searchsorted(classes, ids).astype(np.int32)
    return np.where(classes[index % len(classes)] == ids, index, len(classes))


def translate_in_place(ids: np.ndarray, changes: Mapping[int, int]) -> None:
    """Replace each key of `changes` in a map by its value."""
    for rows in strips(ids.shape):
        ids[rows] = translate(ids[rows], changes)


def translate(ids: np.ndarray, changes: Mapping[int, int]) -> np.ndarray:
    """Return a copy of `ids` in which each key of `changes` is replaced by its value."""
    if not changes:
        return ids.copy()
    old = np.array(sorted(changes))
    new = np.array([*(changes[key] for key in old.tolist()), 0], ids.dtype)
    index = class_index(ids, old)
    return np.where(index < len(old), new[index], ids)
