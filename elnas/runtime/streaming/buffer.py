"""Buffers the lines of a stream that wait to be mapped, and the halo above them."""

from functools import partial

import numpy as np

from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip, converted
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.schema import MAX_RADIUS
from elnas.scene.values.recipe import Recipe


class LineBuffer(Scene):
    """The lines since the last gap, as a scene that keeps only its latest lines.

    `waiting` is the number of lines that are not mapped yet.
    """

    def __init__(self, meta: Metadata, mapper: Mapper) -> None:
        self.meta = meta
        self.waiting = 0
        self._lines: list[np.ndarray] = []
        self._dropped = 0  # lines above those
        self._mapper = mapper
        self._sweeps = Sweeps(mapper.backend)

    @property
    def grid(self) -> Grid:
        return Grid(self._dropped + len(self._lines), self.meta.grid.cols)

    def set_mapper(self, mapper: Mapper) -> None:
        """Map the waiting lines and all later ones with this model."""
        self._sweeps.close()
        self._mapper = mapper
        self._sweeps = Sweeps(mapper.backend)

    def extend(self, lines: list[np.ndarray]) -> None:
        """Add `[cols, bands]` lines, which must not change afterwards."""
        self._lines += lines
        self.waiting += len(lines)

    def drop_last(self) -> None:
        """Remove the last line, which must still be waiting."""
        self._lines.pop()
        self.waiting -= 1
        self._sweeps.restart()

    def newest(self, count: int) -> list[np.ndarray]:
        """Return the last of the waiting lines."""
        return self._lines[len(self._lines) - min(count, self.waiting) :]

    def map(self, count: int, recipe: Recipe, scores: tuple[str, ...]) -> Strip:
        """Map the first waiting lines. The last buffered line acts as the bottom of a scene."""
        top = self.grid.rows - self.waiting
        strip = self._mapper.map_lines(self, slice(top, top + count), recipe, self._sweeps, scores)
        strip.read_spectra = partial(_read_spectra, self.newest(self.waiting)[:count], recipe)
        self.waiting -= count
        surplus = max(len(self._lines) - self.waiting - MAX_RADIUS - 1, 0)  # halo for any reload
        del self._lines[:surplus]
        self._dropped += surplus
        return strip

    def restart(self) -> None:
        """Drop all lines, so that the next one is the top of a scene."""
        self._lines = []
        self._dropped = 0
        self._sweeps.restart()

    def close(self) -> None:
        """Free the sweeps."""
        self._sweeps.close()

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        return _stacked(self._lines[rows.start - self._dropped : rows.stop - self._dropped], cols)


def _stacked(lines: list[np.ndarray], cols: slice) -> np.ndarray:
    if len(lines) == 1:
        return lines[0][None, cols]
    if lines[0].strides[0] < lines[0].strides[1]:  # BIL stays BIL, which needs no transpose
        return np.array([line[cols].T for line in lines]).swapaxes(1, 2)
    return np.array([line[cols] for line in lines])


def _read_spectra(lines: list[np.ndarray], recipe: Recipe, rows: slice, cols: slice) -> np.ndarray:
    """Return a window of a strip's lines, which the buffer may have dropped by now."""
    return converted(recipe, _stacked(lines[rows], recipe.support(cols)), cols)
