"""Files of named arrays with attributes, as HDF5 and netCDF both are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

STORED_OFFSETS = ("boa_add_offset", "radio_add_offset")  # Sentinel-2's, added before any factor


@dataclass(frozen=True, eq=False)
class Variable:
    """An array that is read on demand. Its attributes' keys are in lower case."""

    name: str  # with its groups: `products/Lt`
    array: Any
    attributes: Mapping[str, Any]
    dimensions: tuple[str, ...]  # the name of each axis, or "" where it has none
    is_numeric: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape or ())

    @property
    def base_name(self) -> str:
        """The name without its groups, in lower case."""
        return self.name.rpartition("/")[2].lower()

    @property
    def group(self) -> str:
        return self.name.rpartition("/")[0]

    def text(self, *keys: str) -> str:
        """Return the first of these attributes that exists as text, or else ""."""
        return next((as_text(self.attributes[key]) for key in keys if key in self.attributes), "")

    def numbers(self, *keys: str) -> np.ndarray:
        """Return the first of these attributes that exists as numbers, or an empty array."""
        found = (as_numbers(self.attributes[key]) for key in keys if key in self.attributes)
        return next(found, np.empty(0))

    def values(self) -> np.ndarray:
        """Return all values in one row, with the declared scale and offset applied."""
        values = as_numbers(self.array[()])
        return values * self.numbers("scale_factor").prod() + self.numbers("add_offset").sum()


@dataclass(frozen=True)
class VariableFile:
    """An open file's variables by name, and each group's attributes. The root group is ""."""

    path: Path
    variables: Mapping[str, Variable]
    groups: Mapping[str, Mapping[str, Any]]
    owned: Sequence[Any] = ()  # what a scene of this file must close
    is_reversed: bool = False  # MATLAB stores its axes in reverse

    def find(self, base_name: str, near: Variable | None = None) -> Variable | None:
        """Return a variable of this name in any group, by preference in that of `near`."""
        wanted = base_name.rpartition("/")[2].lower()
        found = [item for item in self.variables.values() if item.base_name == wanted]
        beside = [item for item in found if near and item.group == near.group]
        return next(iter(beside or found), None)

    def inherited(self, variable: Variable) -> dict[str, Any]:
        """Return the attributes of a variable and of all groups above it. The nearest one wins."""
        attributes: dict[str, Any] = {}
        parts = variable.name.split("/")
        for depth in range(len(parts)):
            attributes |= self.groups.get("/".join(parts[:depth]), {})
        return attributes | dict(variable.attributes)


def as_text(value: Any) -> str:
    """Return an attribute's first item as text."""
    item = next(iter(np.ravel(value)), "")
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)


def as_numbers(value: Any) -> np.ndarray:
    """Return an attribute as a 1-D array of numbers. Text is parsed; on failure it is empty."""
    items = np.ravel(value)
    if items.dtype.kind in "biuf":
        return items.astype(np.float64)
    texts = items.tolist() if items.dtype.kind == "U" else map(as_text, items)
    words = " ".join(texts).strip("{}[]() ").replace(",", " ").split()
    try:
        return np.array(words, np.float64)
    except ValueError:
        return np.empty(0)
