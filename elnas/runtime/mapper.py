"""Maps scenes in tiles that run side by side, one on each of a back end's lanes."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue

import numpy as np

from elnas.runtime.backends.base import Backend, Lane, Prediction
from elnas.runtime.card import NOVELTY_THRESHOLD
from elnas.runtime.options import MapOptions
from elnas.runtime.tiling import classify_tile, spans, tile_buffer, tile_size
from elnas.scene.base import Metadata, Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Region, regions
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import Converter, fill_window


@dataclass
class Strip:
    """Whole lines of a map. The scores are there on request, with NaN at nodata."""

    top: int
    ids: np.ndarray  # [lines, cols] in the legend's values
    scores: dict[str, np.ndarray]  # "confidence" and "novelty"
    counts: np.ndarray  # pixels for each of the legend's values
    valid: np.ndarray  # pixels with data, in each line
    novel: np.ndarray  # of those, the novel ones
    lock: threading.Lock = field(default_factory=threading.Lock)


class Mapper:
    """A back end with its worker threads. It serves any number of scenes and streams in turn."""

    def __init__(self, backend: Backend, options: MapOptions | None = None) -> None:
        self.backend, self.card, self.options = backend, backend.card, options or MapOptions()
        marks_unknown = self.options.unknown or self.options.min_confidence > 0
        self.legend = Legend(self.card.classes, marks_unknown)
        self.tile = tile_size(backend, self.options.tile)
        self.seconds = {"decode": 0.0, "convert": 0.0, "compute": 0.0}  # summed over the threads
        self._pool = ThreadPoolExecutor(len(backend.lanes))
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        for lane in backend.lanes:
            self._idle.put(lane)

    def bind(self, meta: Metadata, read: ReadOptions | None = None) -> Binding:
        return Binding(self.card.bands, meta, read or ReadOptions(), self.options.fill_bands)

    def strips(
        self, scene: Scene, binding: Binding | None = None, scores: tuple[str, ...] = ()
    ) -> Generator[Strip, None, None]:
        """The map from top to bottom. The next region is read while the lanes work on this one."""
        if binding is None:
            binding = self.bind(scene.meta)
            binding.check_scene(scene)
        rows, cols = scene.grid.shape
        height = -(-rows // -(-rows // self.tile))  # equal strips
        running: deque[tuple[list[Future[None]], Strip | None]] = deque()
        try:
            for region in self._timed(regions(scene, self.card.radius, height)):
                if region.cols.start == 0:
                    strip = self._new_strip(region.rows, cols, scores)
                tiles = self._submit(region, binding.converter, strip)
                running.append((tiles, strip if region.cols.stop == cols else None))
                while len(running) > 1 + len(self.backend.lanes) // max(2 * len(tiles), 1):
                    yield from _finish(*running.popleft())
            while running:
                yield from _finish(*running.popleft())
        finally:
            for tiles, _ in running:
                _abandon(tiles)

    def map_lines(self, scene: Scene, rows: slice, converter: Converter) -> Strip:
        """These lines of the map, at once."""
        strip = self._new_strip(rows, scene.grid.cols, ())
        region = Region(rows, slice(0, scene.grid.cols), scene)
        return _finish(self._submit(region, converter, strip), strip)[0]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> "Mapper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _timed(self, source: Iterator[Region]) -> Iterator[Region]:
        while True:
            start = time.perf_counter()
            region = next(source, None)
            self.seconds["decode"] += time.perf_counter() - start
            if region is None:
                return
            yield region

    def _new_strip(self, rows: slice, cols: int, scores: tuple[str, ...]) -> Strip:
        lines = rows.stop - rows.start
        return Strip(
            rows.start,
            np.empty((lines, cols), self.legend.dtype),
            {name: np.empty((lines, cols), np.float32) for name in scores},
            np.zeros(len(self.legend.values), np.int64),
            np.zeros(lines, np.int64),
            np.zeros(lines, np.int64),
        )

    def _submit(self, region: Region, converter: Converter, strip: Strip) -> list[Future[None]]:
        return [
            self._pool.submit(self._map_tile, region.source, converter, rows, cols, strip)
            for rows in spans(region.rows, self.tile)
            for cols in spans(region.cols, self._tile_width(rows.stop - rows.start, region.cols))
        ]

    def _tile_width(self, height: int, cols: slice) -> int:
        """A low tile is widened to the area of a square one, but leaves work for every lane."""
        halo = 2 * self.card.radius
        width = (self.tile + halo) ** 2 // (height + halo) - halo
        if self.backend.max_shape and self.card.mode == "dense":
            width = min(width, self.backend.max_shape[2] - halo)
        share = -(-(cols.stop - cols.start) // len(self.backend.lanes))
        return self.tile if self.options.tile else max(min(width, share), self.tile)

    def _map_tile(
        self, scene: Scene, converter: Converter, rows: slice, cols: slice, strip: Strip
    ) -> None:
        radius, height, width = self.card.radius, rows.stop - rows.start, cols.stop - cols.start
        lane = self._idle.get()
        try:
            start = time.perf_counter()
            pixels = tile_buffer(self.backend, lane, height, width)
            invalid = fill_window(
                scene, converter, rows.start - radius, cols.start - radius, pixels
            )
            filled = time.perf_counter()
            result = classify_tile(self.backend, lane, pixels)
            done = time.perf_counter()
        finally:
            self._idle.put(lane)
        if invalid is not None:
            invalid = invalid[radius : radius + height, radius : radius + width]
        self._store(
            result, invalid, strip, slice(rows.start - strip.top, rows.stop - strip.top), cols
        )
        with strip.lock:
            self.seconds["convert"] += filled - start
            self.seconds["compute"] += done - filled

    def _store(
        self, result: Prediction, invalid: np.ndarray | None, strip: Strip, rows: slice, cols: slice
    ) -> None:
        index, values = result.classes, self.legend.values
        novel = ~(result.novelty <= NOVELTY_THRESHOLD)
        if self.options.unknown:
            index[novel] = len(values) - 2
        if self.options.min_confidence:
            index[result.confidence < self.options.min_confidence] = len(values) - 2
        if invalid is not None:
            index[invalid], novel[invalid] = len(values) - 1, False
            result.confidence[invalid] = result.novelty[invalid] = np.nan
        strip.ids[rows, cols] = values.take(index)
        for name, layer in strip.scores.items():
            layer[rows, cols] = getattr(result, name)
        with strip.lock:
            strip.counts += np.bincount(index.ravel(), minlength=len(values))
            strip.valid[rows] += index.shape[1] - (0 if invalid is None else invalid.sum(1))
            strip.novel[rows] += novel.sum(1)


def _finish(tiles: list[Future[None]], strip: Strip | None) -> list[Strip]:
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
