"""Adapts runtimes that take float32 tiles with a halo: ONNX Runtime, torch and TensorRT."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.runtime.backends.base import Backend, Outputs, Sweep, spans
from elnas.runtime.backends.native.source import TileReader
from elnas.runtime.model.card import ModelCard, Shape
from elnas.scene.values.recipe import Recipe

PATCH_TILE = 64
MAX_PATCH_TILE = 512
MAX_BATCH = 64  # tiles, where the runtime has no limit of its own


class Lane(ABC):
    """One worker's session and buffers. Not thread-safe."""

    @abstractmethod
    def buffer(self, shape: Shape) -> np.ndarray:
        """Return a reused, contiguous float32 input `[N, H+2r, W+2r, bands]` to fill."""

    @abstractmethod
    def run(self, probabilities: bool = False) -> dict[str, np.ndarray]:
        """Classify the last buffer without changing it. The caller owns the `[N, H, W]` arrays."""

    def classify(self, pixels: np.ndarray, probabilities: bool = False) -> dict[str, np.ndarray]:
        """Copy an input into the buffer, and return its outputs."""
        count, rows, cols, bands = pixels.shape
        self.buffer((count, rows, cols, bands))[...] = pixels
        return self.run(probabilities)


class TiledBackend(Backend):
    """A back end with one lane for each CPU core, or for each GPU stream."""

    max_shape: Shape | None = None  # the largest input on each axis, where there is a limit

    def __init__(self, card: ModelCard, name: str, device: str) -> None:
        super().__init__(card, name, device, workers=0)
        self.lanes: list[Any] = []
        self._idle: SimpleQueue[Lane] = SimpleQueue()

    def add_lane(self, lane: Lane) -> None:
        self.lanes.append(lane)
        self._idle.put(lane)
        self.workers += 1

    @contextmanager
    def lane(self) -> Iterator[Lane]:
        """Borrow the lane that has been idle longest, waiting if all are busy."""
        lane = self._idle.get()
        try:
            yield lane
        finally:
            self._idle.put(lane)

    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> Sweep:
        return _TileSweep(self, TileReader(recipe, columns), probabilities)

    def tile_size(self, asked: int | None = None) -> int:
        if self.card.mode == "patch":
            return min(asked or PATCH_TILE, MAX_PATCH_TILE)
        side = super().tile_size(asked)
        if self.max_shape:
            return min(side, min(self.max_shape[1:3]) - 2 * self.card.radius)
        return side

    def split_columns(self, cols: slice, height: int, is_pipelined: bool) -> list[slice]:
        """Widen a short tile to a square one's area, as long as every lane has work."""
        tile = self.tile_size()
        halo = 2 * self.card.radius
        width = (tile + halo) ** 2 // (height + halo) - halo
        if self.max_shape and self.card.mode == "dense":
            width = min(width, self.max_shape[2] - halo)
        share = -(-(cols.stop - cols.start) // self.workers)
        return list(spans(cols, max(min(width, share), tile)))

    def run(self, pixels: np.ndarray, probabilities: bool = False) -> Outputs:
        count, rows, cols, _ = pixels.shape
        halo = 2 * self.card.radius
        found = self.new_outputs((count, rows - halo, cols - halo), probabilities)
        inputs = self._patches(pixels) if self.card.mode == "patch" else self._tiles(pixels)
        with self.lane() as lane:
            for index, batch in inputs:
                found.put(index, lane.classify(batch, probabilities))
        return found

    def close(self) -> None:
        super().close()
        self.lanes = []
        self._idle = SimpleQueue()

    def _tiles(self, pixels: np.ndarray) -> Iterator[tuple[object, np.ndarray]]:
        """Yield the output index and the input of each batch within the runtime's limits."""
        halo = 2 * self.card.radius
        count, rows, cols, _ = pixels.shape
        limit = self.max_shape or (MAX_BATCH, rows, cols)
        for batch, down, across in product(
            spans(slice(0, count), limit[0]),
            spans(slice(0, rows - halo), limit[1] - halo),
            spans(slice(0, cols - halo), limit[2] - halo),
        ):
            tile = pixels[batch, down.start : down.stop + halo, across.start : across.stop + halo]
            yield (batch, down, across), tile

    def _patches(self, pixels: np.ndarray) -> Iterator[tuple[object, np.ndarray]]:
        """Yield the output index and the input of each batch of patches."""
        size = 2 * self.card.radius + 1
        windows = np.moveaxis(sliding_window_view(pixels, (size, size), (1, 2)), 3, 5)
        shape = windows.shape[:3]
        limit = max(self.tile_bytes // (size**2 * self.card.bytes_per_pixel), 1)
        for batch in spans(slice(0, math.prod(shape)), min(limit, (self.max_shape or [limit])[0])):
            index = np.unravel_index(np.arange(batch.start, batch.stop), shape)
            yield tuple(axis[:, None, None] for axis in index), windows[index]


class _TileSweep(Sweep):
    """Converts each tile on the host, in dense mode straight into a lane's buffer."""

    keeps_lines = False

    def __init__(self, backend: TiledBackend, reader: TileReader, probabilities: bool) -> None:
        self._backend = backend
        self._reader = reader
        self._probabilities = probabilities
        self.window = reader.window
        self.nbytes = reader.nbytes

    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        backend = self._backend
        shape = 1, len(rows), self._reader.width, len(backend.card.bands.used)
        if backend.card.mode == "dense":
            with backend.lane() as lane:
                invalid = self._convert(stored, rows, lane.buffer(shape))
                found = lane.run(self._probabilities)
        else:
            pixels = np.empty(shape, np.float32)
            invalid = self._convert(stored, rows, pixels)
            found = backend.run(pixels, self._probabilities)
        outputs = Outputs({name: values[0] for name, values in found.items()})
        outputs["invalid"] = without_halo(invalid, backend.card.radius)
        return outputs

    def _convert(self, stored: np.ndarray, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        invalid = self._reader.read(stored, rows, pixels[0])
        self._backend.seconds["convert"] += time.perf_counter() - start
        return invalid


def without_halo(tile: np.ndarray, radius: int) -> np.ndarray:
    """Crop the halo from a tile."""
    return tile[radius : len(tile) - radius, radius : tile.shape[1] - radius]
