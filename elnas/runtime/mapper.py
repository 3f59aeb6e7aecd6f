"""Maps scenes in tiles that run side by side, one on each of a back end's lanes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import product
from queue import SimpleQueue

import numpy as np

from elnas.runtime.backends.base import Backend, Lane
from elnas.runtime.backends.native.reading import WindowFiller
from elnas.runtime.options import MapOptions
from elnas.runtime.strips import Strip, StripPainter
from elnas.runtime.sweeps import Sweeps
from elnas.runtime.tiling import (
    check_finite,
    classify_tile,
    is_swept,
    spans,
    tile_buffer,
    tile_columns,
    tile_size,
)
from elnas.scene.base import Metadata, Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Region, regions
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import Converter, reflect


class Mapper:
    """A back end with its worker threads. It serves any number of scenes and streams in turn.

    Args:
        backend: The loaded model, which stays the caller's to close.
        options: The tile size, which pixels become "unknown", and whether to fill empty bands.
    """

    def __init__(self, backend: Backend, options: MapOptions | None = None) -> None:
        self.backend = backend
        self.card = backend.card
        self.options = options or MapOptions()
        self._fills_bands = options.fill_bands if options else None
        marks_unknown = self.options.unknown or self.options.min_confidence > 0
        self.legend = Legend(self.card.classes, marks_unknown)
        self.painter = StripPainter(self.legend, self.options)
        self.tile = tile_size(backend, self.options.tile)
        self.seconds = {"decode": 0.0, "convert": 0.0, "compute": 0.0}  # summed over the threads
        self._pool = ThreadPoolExecutor(len(backend.lanes))
        self._columns = lru_cache(partial(tile_columns, backend, self.tile))
        self._fillers = {lane: WindowFiller() for lane in backend.lanes}
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        for lane in backend.lanes:
            self._idle.put(lane)

    def bind(self, meta: Metadata, read: ReadOptions | None = None) -> Binding:
        """Return the link between this model and a scene, or refuse bands that do not match."""
        read = read or ReadOptions()
        return Binding(self.card.bands, meta, read, self._fills_bands, self._classify)

    def strips(
        self,
        scene: Scene,
        binding: Binding | None = None,
        scores: tuple[str, ...] = (),
        where: np.ndarray | None = None,
    ) -> Generator[Strip, None, None]:
        """Yield the map from top to bottom. The next region is read while the lanes work.

        Args:
            scene: The scene to map.
            binding: Its checked link to the model; by default one without read options.
            scores: The layers to keep, of "confidence" and "novelty".
            where: A `[rows, cols]` mask. Tiles without a marked pixel are left as nodata.
        """
        if binding is None:
            binding = self.bind(scene.meta)
            binding.check_scene(scene)
        rows, cols = scene.grid.shape
        height = -(-rows // -(-rows // self.tile))  # equal strips
        running: deque[tuple[list[Future[None]], Strip | None]] = deque()
        sweeps = Sweeps(self.backend)
        try:
            for region in self._timed(regions(scene, self.card.radius, height)):
                if region.cols.start == 0:
                    strip = self.painter.new_strip(region.rows, cols, scores)
                work = self._tiles(
                    region, binding.converter, strip, sweeps, where, is_followed=True
                )
                tiles = [self._pool.submit(tile) for tile in work]
                running.append((tiles, strip if region.cols.stop == cols else None))
                while len(running) > 1 + len(self.backend.lanes) // max(2 * len(tiles), 1):
                    yield from _finish(*running.popleft())
            while running:
                yield from _finish(*running.popleft())
        finally:
            for tiles, _ in running:
                _abandon(tiles)

    def map_lines(
        self,
        scene: Scene,
        rows: slice,
        converter: Converter,
        sweeps: Sweeps,
        scores: tuple[str, ...] = (),
    ) -> Strip:
        """Return these lines of the map, once they are done. `sweeps` are those of their stream."""
        strip = self.painter.new_strip(rows, scene.grid.cols, scores)
        region = Region(rows, slice(0, scene.grid.cols), scene)
        work = self._tiles(region, converter, strip, sweeps)
        own = work.pop() if len(work) <= len(self.backend.lanes) else None  # to save a handover
        tiles = [self._pool.submit(tile) for tile in work]
        try:
            if own:
                own()
            return _finish(tiles, strip)[0]
        finally:
            _abandon(tiles)

    def close(self) -> None:
        """Stop the worker threads."""
        self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> "Mapper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _classify(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the class indices and the novelty of a small image in the model's units."""
        radius = self.card.radius
        rows, cols = values.shape[:2]
        classes = np.empty((rows, cols), np.int32)
        novelty = np.empty((rows, cols), np.float32)
        with self._lane() as lane:
            for down, across in product(*(spans(slice(0, n), self.tile) for n in (rows, cols))):
                pixels = tile_buffer(self.backend, lane, *classes[down, across].shape)
                window = np.ix_(
                    reflect(down.start - radius, down.stop + radius, rows),
                    reflect(across.start - radius, across.stop + radius, cols),
                )
                pixels[...] = values[window]
                result = classify_tile(self.backend, lane, pixels)
                classes[down, across] = result.classes
                novelty[down, across] = result.novelty
        return classes, novelty

    @contextmanager
    def _lane(self) -> Iterator[Lane]:
        """Borrow an idle lane, waiting for one if need be."""
        lane = self._idle.get()
        try:
            yield lane
        finally:
            self._idle.put(lane)

    def _timed(self, source: Iterator[Region]) -> Iterator[Region]:
        """Yield the regions, and count the time that reading them takes."""
        while True:
            start = time.perf_counter()
            region = next(source, None)
            self.seconds["decode"] += time.perf_counter() - start
            if region is None:
                return
            yield region

    def _tiles(
        self,
        region: Region,
        converter: Converter,
        strip: Strip,
        sweeps: Sweeps,
        where: np.ndarray | None = None,
        is_followed: bool = False,
    ) -> list[Callable[[], None]]:
        """Return the work for each tile of the region, which writes its part of the strip.

        A region `is_followed` if the next one starts before its last tiles are done.
        """
        is_square = self.options.tile is not None or where is not None
        work: list[Callable[[], None]] = []
        for rows in spans(region.rows, self.tile):
            if is_square:
                columns = list(spans(region.cols, self.tile))
            else:
                height = rows.stop - rows.start
                columns = self._columns(height, region.cols.start, region.cols.stop, is_followed)
            for cols in columns:
                if where is None or where[rows, cols].any():
                    arguments = region.source, converter, rows, cols, strip, sweeps
                    work.append(partial(self._map_tile, *arguments))
                else:
                    self.painter.store_nodata(strip, rows, cols)
        return work

    def _map_tile(
        self,
        scene: Scene,
        converter: Converter,
        rows: slice,
        cols: slice,
        strip: Strip,
        sweeps: Sweeps,
    ) -> None:
        start = filled = time.perf_counter()
        invalid: np.ndarray | None
        if is_swept(self.backend, scene.grid.cols):
            result, invalid = sweeps.map(scene, converter, rows, cols)
            check_finite(result)
            invalid = invalid if invalid.any() else None
        else:
            radius = self.card.radius
            height = rows.stop - rows.start
            width = cols.stop - cols.start
            with self._lane() as lane:
                pixels = tile_buffer(self.backend, lane, height, width)
                corner = rows.start - radius, cols.start - radius
                invalid = self._fillers[lane](scene, converter, *corner, pixels)
                filled = time.perf_counter()
                result = classify_tile(self.backend, lane, pixels)
            if invalid is not None:
                invalid = invalid[radius : radius + height, radius : radius + width]
        done = time.perf_counter()
        self.painter.store(result, invalid, strip, rows, cols)
        with strip.lock:
            self.seconds["convert"] += filled - start
            self.seconds["compute"] += done - filled


def _finish(tiles: list[Future[None]], strip: Strip | None) -> list[Strip]:
    """Wait for the tiles, and return the strip if they complete one."""
    try:
        for tile in tiles:
            tile.result()
    finally:
        _abandon(tiles)
    return [strip] if strip else []


def _abandon(tiles: list[Future[None]]) -> None:
    """Leave no tile running, since its scene is about to be closed."""
    for tile in [tile for tile in tiles if not tile.cancel()]:
        tile.exception()
