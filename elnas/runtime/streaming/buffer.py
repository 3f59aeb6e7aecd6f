"""The lines of a stream that wait for their classes, and the few before them."""

import numpy as np

from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.schema import MAX_RADIUS
from elnas.scene.values.recipe import Recipe


class HeldLines(Scene):
    """The lines since the last gap, as a scene that has forgotten all but the latest.

    Attributes:
        waiting: How many of them are not mapped yet.
    """

    def __init__(self, meta: Metadata, mapper: Mapper) -> None:
        self.meta = meta
        self.waiting = 0
        self._lines: list[np.ndarray] = []
        self._grid = Grid(0, meta.grid.cols)
        self._mapper = mapper
        self._sweeps = Sweeps(mapper.backend)

    @property
    def grid(self) -> Grid:
        return self._grid

    def set_mapper(self, mapper: Mapper) -> None:
        """Map the waiting lines and all later ones with this model."""
        self._sweeps.close()
        self._mapper = mapper
        self._sweeps = Sweeps(mapper.backend)

    def extend(self, lines: list[np.ndarray]) -> None:
        """Add `[cols, bands]` lines, which must not change afterwards."""
        self._lines += lines
        self.waiting += len(lines)
        self._grid = Grid(self._grid.rows + len(lines), self._grid.cols)

    def drop_last(self) -> None:
        """Take the last line back. It must be a waiting one."""
        self._lines.pop()
        self.waiting -= 1
        self._grid = Grid(self._grid.rows - 1, self._grid.cols)
        self._sweeps.restart()

    def newest(self, count: int) -> list[np.ndarray]:
        """Return the last of the waiting lines."""
        return self._lines[len(self._lines) - min(count, self.waiting) :]

    def map(self, count: int, recipe: Recipe, scores: tuple[str, ...]) -> Strip:
        """Return the map of the first waiting lines. The last line counts as a scene's bottom."""
        top = self.grid.rows - self.waiting
        strip = self._mapper.map_lines(self, slice(top, top + count), recipe, self._sweeps, scores)
        self.waiting -= count
        surplus = max(len(self._lines) - self.waiting - MAX_RADIUS - 1, 0)  # for any next model
        del self._lines[:surplus]
        return strip

    def restart(self) -> None:
        """Forget all lines, so that the next one is the top of a scene."""
        self._lines = []
        self._grid = Grid(0, self._grid.cols)
        self._sweeps.restart()

    def close(self) -> None:
        """Free the sweeps."""
        self._sweeps.close()

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        forgotten = self._grid.rows - len(self._lines)
        lines = self._lines[rows.start - forgotten : rows.stop - forgotten]
        if len(lines) == 1:
            return lines[0][None, cols]
        if lines[0].strides[0] < lines[0].strides[1]:  # BIL stays BIL, so that a copy is plain
            return np.array([line[cols].T for line in lines]).swapaxes(1, 2)
        return np.array([line[cols] for line in lines])
