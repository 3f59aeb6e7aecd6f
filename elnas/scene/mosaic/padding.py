"""Reads a tile with a halo from its neighbours, as if it were part of the whole scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.scene.base import Grid, Metadata, Scene
from elnas.scene.mosaic.boxes import Box
from elnas.scene.options import ReadOptions
from elnas.scene.values.recipe import declared_scale, missing, stored_nodata


class Neighbourhood(NamedTuple):
    """A tile's place in the whole scene. Boxes are counted from the tile's first pixel."""

    frame: Box  # the tile with its halo, which ends where the whole scene does
    neighbours: dict[Path, Box]


@dataclass(frozen=True)
class Padding:
    """A `Neighbourhood` whose scenes are open, and how they are all read."""

    frame: Box
    neighbours: Sequence[tuple[Box, Scene]]
    read: ReadOptions

    def metadata(self, tile: Metadata) -> Metadata:
        """Return the metadata of the padded tile, which is not georeferenced."""
        return replace(tile, grid=Grid(*self.frame.shape))

    def window(self, rows: slice, cols: slice) -> tuple[slice, slice]:
        """Return where these pixels of the tile lie in the padded tile."""
        return Box(rows.start, cols.start, rows.stop, cols.stop).relative_to(self.frame).slices


class PaddedScene(Scene):
    """A tile inside its frame. Where no neighbour lies, the frame is NaN."""

    def __init__(self, tile: Scene, padding: Padding) -> None:
        self.meta = padding.metadata(tile.meta)
        self._padding = padding
        self._tile = tile
        self._tile_box = Box.at((0, 0), tile.grid.shape)

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        corner = rows.start + self._padding.frame.top, cols.start + self._padding.frame.left
        window = Box.at(corner, (rows.stop - rows.start, cols.stop - cols.start))
        if window & self._tile_box == window:
            return self._tile.read(*window.slices)
        parts = []
        is_covered = np.zeros(window.shape, bool)
        for box, scene in (*self._padding.neighbours, (self._tile_box, self._tile)):
            if (shared := box & window).pixels:
                values = scene.read(*shared.relative_to(box).slices)
                place = shared.relative_to(window).slices
                parts.append((place, self._in_own_units(values, scene.meta)))
                is_covered[place] = True
        shape = *window.shape, self.meta.bands
        if not parts:
            return np.full(shape, np.nan, np.float32)
        has_holes = not is_covered.all()
        dtypes = [values.dtype for _, values in parts] + [np.dtype(np.float32)] * has_holes
        joined = np.empty_like(parts[-1][1], np.result_type(*dtypes), shape=shape)
        for place, values in parts:
            joined[place] = values
        if has_holes:
            joined[~is_covered] = np.nan
        return joined

    def _in_own_units(self, values: np.ndarray, source: Metadata) -> np.ndarray:
        """Return a neighbour's values as the tile would store them."""
        read = self._padding.read
        gain, offset = declared_scale(source, read)
        own_gain, own_offset = declared_scale(self.meta, read)
        converted = values
        if np.any(gain != own_gain) or np.any(offset != own_offset):
            converted = ((values * gain + offset - own_offset) / own_gain).astype(np.float32)
        elif stored_nodata(source, read) == stored_nodata(self.meta, read):
            return values
        return np.where(missing(values, source, read), np.float32("nan"), converted)
