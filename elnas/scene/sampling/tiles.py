"""Rectangles of the training scenes, in which every pixel has its neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

UNLABELLED = -1


class Layout(NamedTuple):
    """The tiles' pixel indices with a reflected margin, flattened into one array.

    The pixel that lies (down, across) from pixel p is
    `pixels[position[p] + down * stride[p] + across]`.
    """

    pixels: np.ndarray
    position: np.ndarray
    stride: np.ndarray


@dataclass(frozen=True)
class Tiles:
    """The pixels of all tiles in one table, tile after tile and row by row.

    A pixel that is nodata or held out is invalid, and has the band means as its spectrum.
    """

    spectra: np.ndarray  # float32 [pixels, bands]
    valid: np.ndarray  # bool [pixels]
    labels: np.ndarray  # [pixels], a class index or UNLABELLED
    boxes: np.ndarray  # [tiles, 5]: scene, top, left, height and width

    def __len__(self) -> int:
        return len(self.spectra)

    def grids(self, margin: int) -> Iterator[np.ndarray]:
        """Yield each tile's pixel indices `[H + 2 margin, W + 2 margin]`, with reflection."""
        for start, (height, width) in zip(self._starts, self.boxes[:, 3:], strict=True):
            grid = np.arange(start, start + height * width, dtype=np.int32).reshape(height, width)
            yield np.pad(grid, margin, "reflect")

    def strips(self, margin: int, pixels: int) -> Iterator[np.ndarray]:
        """Yield the grids in strips of about so many pixels, each with the margin, in order."""
        for grid in self.grids(margin):
            lines = max(pixels // grid.shape[1], 2 * margin, 1)
            for top in range(0, len(grid) - 2 * margin, lines):
                yield grid[top : top + lines + 2 * margin]

    def layout(self, margin: int) -> Layout:
        """Return the layout in which neighbours up to `margin` away can be looked up."""
        grids = list(self.grids(margin))
        starts = np.cumsum([0, *(grid.size for grid in grids)])
        tile, row, col = self._coordinates(np.arange(len(self)))
        stride = self.boxes[tile, 4] + 2 * margin
        position = starts[tile] + (row + margin) * stride + col + margin
        return Layout(np.concatenate([grid.ravel() for grid in grids]), position, stride)

    def squares(self, pixels: np.ndarray, radius: int) -> np.ndarray:
        """Return the indices `[n, 2r+1, 2r+1]` around these pixels."""
        index, position, stride = self.layout(radius)
        down, across = np.indices((2 * radius + 1,) * 2) - radius
        return index[position[pixels, None, None] + down * stride[pixels, None, None] + across]

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """Return the scene, row and column of these pixels."""
        tile, row, col = self._coordinates(pixels)
        return self.boxes[tile, :3] + np.column_stack([np.zeros_like(row), row, col])

    def find(self, places: np.ndarray) -> np.ndarray:
        """Return the pixel at each (scene, row, column), or -1 where no tile covers it."""
        pixels = np.full(len(places), -1)
        for start, box in zip(self._starts, self.boxes, strict=True):
            offsets = places - box[:3]
            inside = ((offsets >= 0) & (offsets < (1, *box[3:]))).all(1)
            pixels[inside] = start + offsets[inside, 1] * box[4] + offsets[inside, 2]
        return pixels

    @cached_property
    def _starts(self) -> np.ndarray:
        sizes = self.boxes[:, 3:].prod(1)
        return np.cumsum(sizes) - sizes

    def _coordinates(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each pixel's tile, and its row and column in that tile."""
        tile = np.searchsorted(self._starts, pixels, side="right") - 1
        row, col = np.divmod(pixels - self._starts[tile], self.boxes[tile, 4])
        return tile, row, col
