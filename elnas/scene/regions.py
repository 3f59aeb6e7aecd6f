"""Walks a scene in regions that follow its storage, so that each block is decoded once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from elnas.scene.base import Metadata, Scene

REGION_BYTES = 16 << 20
MAPPED_BYTES = 96 << 20


@dataclass(eq=False, repr=False)
class Excerpt(Scene):
    """A part of a scene in memory, addressed in the whole scene's coordinates.

    Args:
        meta: The whole scene's metadata.
        values: The part's stored values.
        top: Its first row.
        left: Its first column.
        whole: The scene from which any other columns are read.
        above: Rows before `top`. They are concatenated only when a window needs them.
    """

    meta: Metadata
    values: np.ndarray
    top: int
    left: int
    whole: Scene | None = None
    above: np.ndarray | None = None

    @classmethod
    def of_lines(cls, meta: Metadata, lines: np.ndarray) -> "Excerpt":
        """Return lines of a recording as a scene of their own."""
        return cls(replace(meta, grid=replace(meta.grid, rows=len(lines))), lines, 0, 0)

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        first = cols.start - self.left
        last = cols.stop - self.left
        if self.whole and (first < 0 or last > self.values.shape[1]):
            return self.whole.read(rows, cols)  # a dead column is interpolated from further away
        start = rows.start - self.top
        stop = rows.stop - self.top
        values = self.values[max(start, 0) : max(stop, 0), first:last]
        if start >= 0 or self.above is None:
            return values
        return np.concatenate([self.above[start : stop if stop < 0 else None, first:last], values])


class Region(NamedTuple):
    """Output pixels, and a scene that reads them and their halo cheaply."""

    rows: slice
    cols: slice
    source: Scene


def regions(scene: Scene, radius: int, height: int) -> Iterator[Region]:
    """Cover the scene left to right, then downwards. `height` is the preferred number of rows.

    A scene that is stored in blocks is read in whole blocks. What a region's halo shares with the
    next one is carried over, so a region's output trails its blocks by the radius.
    """
    rows, cols = scene.grid.shape
    if scene.block is None:
        yield from _mapped_regions(scene, radius, height)
        return
    down, across = _region_size(scene, scene.block, radius, height)
    above: dict[int, np.ndarray] = {}
    for top in range(0, rows, down):
        beside = None
        for left in range(0, cols, across):
            values = scene.read(slice(top, top + down), slice(left, left + across))
            before = above.get(left)
            if radius:
                values = values if beside is None else np.concatenate([beside, values], axis=1)
                beside = values[:, -2 * radius :].copy("K")
                above[left] = values[-2 * radius :].copy("K")
            yield Region(
                _trailing(top, down, rows, radius),
                _trailing(left, across, cols, radius),
                Excerpt(scene.meta, values, top, max(left - 2 * radius, 0), scene, before),
            )
            del values


def _mapped_regions(scene: Scene, radius: int, side: int) -> Iterator[Region]:
    """Yield strips of the whole width, each memory-mapped once for all its tiles."""
    rows, cols = scene.grid.shape
    line = cols * scene.meta.bands * scene.meta.dtype.itemsize
    height = min(side, max(MAPPED_BYTES // line - 2 * radius, 1))
    for top in range(0, rows, height):
        first = max(top - radius, 0)
        down = slice(top, min(top + height, rows))
        lines = scene.read(slice(first, down.stop + radius))
        yield Region(down, slice(0, cols), Excerpt(scene.meta, lines, first, 0))


def _trailing(start: int, length: int, size: int, radius: int) -> slice:
    """Return the output of a block: its span moved back by the radius, except at the ends."""
    stop = size if start + length >= size else start + length - radius
    return slice(max(start - radius, 0), stop)


def _region_size(scene: Scene, block: tuple[int, int], radius: int, height: int) -> tuple[int, int]:
    """Return a region's rows and columns: whole blocks, within the memory limit if possible."""
    pixels = REGION_BYTES // (scene.meta.bands * scene.meta.dtype.itemsize)
    least = 2 * radius + 1

    def whole_blocks(wanted: int, step: int) -> int:
        return max(wanted // step, -(-least // step)) * step

    down = whole_blocks(min(height, pixels // block[1]), block[0])
    return down, whole_blocks(pixels // min(down, scene.grid.rows), block[1])
