"""Tables with a column for each of a legend's values: the classes, "unknown" and nodata."""

from collections import Counter

import numpy as np

from elnas.scene.labels.legend import Legend

SPECIAL = 2  # columns after those of the classes


def positions(legend: Legend, values: np.ndarray) -> np.ndarray:
    """Return the table column of each of these map values."""
    order = legend.values.argsort()
    return order[legend.values.searchsorted(values, sorter=order)]


def column_names(legend: Legend) -> list[str]:
    """Return a name for each column. Classes with the same name get their id appended."""
    names = [*(item.name for item in legend.classes), "unknown", "nodata"]
    uses = Counter(names)
    for index, item in enumerate(legend.classes):
        if uses[item.name] > 1:
            names[index] = f"{item.name} ({item.id})"
    return names


def merged(old: Legend, new: Legend) -> Legend:
    """Return the old classes in their order, with their new names, and then the added ones."""
    classes = {item.id: item for item in (*old.classes, *new.classes)}
    return Legend(tuple(classes.values()), old.marks_unknown or new.marks_unknown)


def widened(table: np.ndarray, legend: Legend) -> np.ndarray:
    """Insert columns of zeros for the classes that a `merged` legend has added."""
    width = table.shape[-1]
    return np.insert(table, [width - SPECIAL] * (len(legend.values) - width), 0, axis=-1)
