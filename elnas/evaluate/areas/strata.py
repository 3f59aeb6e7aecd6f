"""A map as the strata of a sample: one for each value that it holds, "unknown" included."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.areas.pixel_areas import PixelAreas
from elnas.evaluate.scores.maps import class_names
from elnas.progress import log, track
from elnas.scene.base import Scene
from elnas.scene.formats.envi.reader import NAMES_KEY
from elnas.scene.labels.legend import UNKNOWN_KEY
from elnas.scene.labels.names import BACKGROUND, real_names
from elnas.scene.labels.raster.id_raster import UNLABELLED, IdRaster
from elnas.scene.labels.raster.stripwise import class_index, count_ids, strips
from elnas.scene.opening import SceneSource, open_map
from elnas.scene.options import NameOrId
from elnas.scene.schema import MAX_CLASSES


class Stratum(NamedTuple):
    """The part of a map with one value. The area is in m², or in pixels without a CRS."""

    pixels: int
    area: float


class Strata:
    """An open map with the size of each stratum. `strata[rows]` reads ids, with -1 at nodata.

    Args:
        raster: The map.
        background: With 0, the id 0 of another tool's map is a class. It also is one where the
            map names it, or has another value for nodata.
        id_offset: What to add to the ids of another tool's map.

    Attributes:
        sizes: Each stratum by its id, ascending.
        names: The map's class names by id, including classes that it never predicts.
        unknown: The id of "unknown", if the map has one.
        zero_is_class: Whether 0 is a class. Otherwise it is nodata.
    """

    def __init__(self, raster: Scene, background: NameOrId = None, id_offset: int = 0) -> None:
        meta = raster.meta
        is_ours = NAMES_KEY in meta.tags
        self.path = raster.path
        self.grid = raster.grid
        self.pixel_areas = PixelAreas(raster.grid)
        self._offset = 0 if is_ours else id_offset
        self.names = {} if self._offset else class_names(raster)
        unknown = meta.tags.get(UNKNOWN_KEY, "")
        self.unknown = int(unknown) if unknown.isdecimal() else None
        keep_zero = not is_ours and (background == 0 or self._offset > 0)
        self._raster = IdRaster(raster, raster.grid, keep_zero)
        self.sizes = self._measure()
        if is_ours:
            self.zero_is_class = 0 in self.names
        else:
            is_declared = meta.nodata is not None or 0 in real_names(self.names)
            self.zero_is_class = background == 0 or (is_declared and 0 in self.sizes)
        if not self.zero_is_class and (zeros := self.sizes.pop(0, None)):
            log.warning(
                f"{self.path}: the {zeros.pixels:,} pixels with the id 0 count as nodata. If 0 is "
                "a class, pass --background 0 when you draw the sample and when you evaluate it."
            )
        if not self.sizes:
            raise ElnasError(f"Every pixel of {self.path} is nodata. Give a map with classes.")

    def __getitem__(self, rows: slice) -> np.ndarray:
        ids = self._shifted(rows)
        if not self.zero_is_class:
            ids[ids == 0] = UNLABELLED
        return ids

    @property
    def class_ids(self) -> set[int]:
        """The ids of the classes that the map predicts or names."""
        return {key for key in (*self.sizes, *self.names) if key != self.unknown}

    @property
    def fingerprint(self) -> str:
        """A hash of the stratum sizes. It survives a change of format or numbering."""
        pixels = sorted(stratum.pixels for stratum in self.sizes.values())
        return hashlib.sha256(str(pixels).encode()).hexdigest()[:12]

    def name(self, key: int) -> str:
        """Return the display name of the stratum or class with this id."""
        if key == self.unknown:
            return "unknown"
        return self.names.get(key) or (f"class {key}" if key else BACKGROUND)

    def _shifted(self, rows: slice) -> np.ndarray:
        ids = self._raster[rows]
        if not self._offset:
            return ids
        return np.where(ids < 0, UNLABELLED, np.maximum(ids + self._offset, UNLABELLED))

    def _measure(self) -> dict[int, Stratum]:
        pixels: Counter[int] = Counter()
        areas: dict[int, float] = defaultdict(float)
        for rows in track(list(strips(self.grid.shape)), "Measuring the map"):
            ids = self._shifted(rows)
            counts = count_ids(ids)
            pixels.update(counts)
            if len(pixels) > MAX_CLASSES + 1:
                raise ElnasError(
                    f"{self.path} holds over {MAX_CLASSES:,} values. Give a map of class ids."
                )
            if not counts:
                continue
            index = class_index(ids, np.array(list(counts)))
            sums = np.bincount(index.ravel(), self.pixel_areas[rows].ravel())
            for key, area in zip(counts, sums.tolist(), strict=False):  # nodata's sum is the last
                areas[key] += area
        return {key: Stratum(pixels[key], areas[key]) for key in sorted(pixels)}


@contextmanager
def open_strata(
    source: SceneSource, background: NameOrId = None, id_offset: int = 0
) -> Iterator[Strata]:
    """Open and measure a map, which is read a strip at a time; see `Strata`."""
    with open_map(source) as raster:
        yield Strata(raster, background, id_offset)
