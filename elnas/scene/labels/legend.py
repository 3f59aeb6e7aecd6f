"""The values of a class map: the user's ids, "unknown" and nodata."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elnas.scene.formats.envi.reader import NAMES_KEY
from elnas.scene.schema import ClassInfo

UNKNOWN_KEY = "elnas_unknown"
UNKNOWN_COLOR = (255, 0, 255)


@dataclass(frozen=True)
class Legend:
    """Nodata is 0, or the type's largest value where 0 is a class. "Unknown" is one below that."""

    classes: tuple[ClassInfo, ...]
    marks_unknown: bool = False

    @cached_property
    def dtype(self) -> np.dtype:
        """The smallest unsigned type that holds the ids, "unknown" and nodata."""
        return np.min_scalar_type(max(item.id for item in self.classes) + 2)

    @property
    def unknown(self) -> int:
        """The value of a pixel that the model gives no class."""
        return int(np.iinfo(self.dtype).max) - 1

    @property
    def nodata(self) -> int:
        """The value of a pixel without data."""
        return self.unknown + 1 if any(item.id == 0 for item in self.classes) else 0

    @cached_property
    def values(self) -> np.ndarray:
        """The value of each class index, then those of "unknown" and of nodata."""
        return np.array([*(c.id for c in self.classes), self.unknown, self.nodata], self.dtype)

    @property
    def entries(self) -> dict[int, ClassInfo]:
        """The classes by id, with "unknown" among them if the map marks it."""
        entries = {item.id: item for item in self.classes}
        if self.marks_unknown:
            entries[self.unknown] = ClassInfo(id=self.unknown, name="unknown", color=UNKNOWN_COLOR)
        return entries

    @property
    def tags(self) -> dict[str, str]:
        """The exact names, in characters that every header can hold."""
        names = json.dumps([[key, item.name] for key, item in self.entries.items()])[1:-1]
        for mark in "{};=&<>":
            names = names.replace(mark, f"\\u{ord(mark):04x}")
        tags = {NAMES_KEY: names}
        if self.marks_unknown:
            tags[UNKNOWN_KEY] = str(self.unknown)
        return tags

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return the values' RGBA colours; what has no entry is transparent."""
        picture = np.zeros((*values.shape, 4), np.uint8)
        for key, item in self.entries.items():
            picture[values == key] = (*item.color, 255)
        return picture
