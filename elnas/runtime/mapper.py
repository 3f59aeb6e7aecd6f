"""Maps scenes in tiles, which run in parallel on a back end's workers."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby

import numpy as np

from elnas.closing import Closing
from elnas.errors import ElnasError
from elnas.runtime.backends.base import Backend, Outputs, spans
from elnas.runtime.mapping.strips import Strip, read_spectra
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.options import MapOptions
from elnas.scene.base import Metadata, Scene
from elnas.scene.labels.legend import Legend
from elnas.scene.mosaic.padding import Padding
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Region, regions
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import fill_window
from elnas.scene.values.recipe import Recipe

NARROW_COLS = 16  # fewer would leave most of each vector empty
MASK_COLS = 64  # columns that are skipped together if the mask excludes them all


class Mapper(Closing):
    """A back end with worker threads, for any number of scenes and streams in turn.

    Closing the mapper stops the threads. The caller still closes the back end.
    """

    def __init__(self, backend: Backend, options: MapOptions | None = None) -> None:
        self.backend = backend
        self.card = backend.card
        self.options = options or MapOptions()
        self._fills_bands = options.fill_bands if options else None
        marks_unknown = self.options.unknown or self.options.min_confidence > 0
        self.legend = Legend(self.card.classes, marks_unknown)
        self.tile = backend.tile_size(self.options.tile)
        self.seconds = {"decode": 0.0, "run": 0.0}  # summed over the threads
        self._pool = ThreadPoolExecutor(backend.workers)

    def bind(self, meta: Metadata, read: ReadOptions | None = None) -> Binding:
        """Bind the model to a scene, or raise if their bands do not match."""
        read = read or ReadOptions()
        return Binding(self.card.bands, meta, read, self._fills_bands, self._classify)

    def strips(
        self,
        scene: Scene,
        binding: Binding | None = None,
        scores: tuple[str, ...] = (),
        where: np.ndarray | None = None,
        padding: Padding | None = None,
    ) -> Generator[Strip, None, None]:
        """Yield the map from top to bottom. The next region is read while the workers run.

        Args:
            binding: The checked result of `bind`; by default one without read options.
            scores: The layers to keep, of "confidence", "novelty" and "probabilities".
            where: A `[rows, cols]` mask. Pixels outside it are nodata, but are read as neighbours.
            padding: The tiles around the scene. `binding` must then be for its `metadata`.
        """
        if binding is None:
            binding = self.bind(scene.meta)
            binding.check_scene(scene)
        rows, cols = scene.grid.shape
        height = -(-rows // -(-rows // self.tile))  # equal strips
        running: deque[tuple[list[Future[None]], Strip | None]] = deque()
        sweeps = Sweeps(self.backend, "probabilities" in scores, padding)
        try:
            for region in self._timed(regions(scene, self.card.radius, height)):
                if region.cols.start == 0:
                    strip = Strip(self.legend, region.rows, cols, scores)
                    strip.read_spectra = partial(read_spectra, scene, binding.recipe, strip.top)
                work = self._tiles(region, binding.recipe, strip, sweeps, where, is_pipelined=True)
                tiles = [self._pool.submit(tile) for tile in list(work)]
                running.append((tiles, strip if region.cols.stop == cols else None))
                while len(running) > 1 + self.backend.workers // max(2 * len(tiles), 1):
                    yield from _finish(*running.popleft())
            while running:
                yield from _finish(*running.popleft())
        finally:
            for tiles, _ in running:
                _abandon(tiles)
            sweeps.close()

    def map_lines(
        self,
        scene: Scene,
        rows: slice,
        recipe: Recipe,
        sweeps: Sweeps,
        scores: tuple[str, ...] = (),
    ) -> Strip:
        """Map these lines of a stream with its `sweeps`, and wait for the result."""
        strip = Strip(self.legend, rows, scene.grid.cols, scores)
        region = Region(rows, slice(0, scene.grid.cols), scene)
        work = list(self._tiles(region, recipe, strip, sweeps))
        own = work.pop() if len(work) <= self.backend.workers else None  # run one on this thread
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

    def _classify(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the class indices and the novelty of a small image in the model's units."""
        rim = (self.card.radius,) * 2
        found = self.backend.run(np.pad(values, (rim, rim, (0, 0)), "reflect")[None])
        _check_finite(found)
        return found["classes"][0], found["novelty"][0]

    def _timed(self, source: Iterator[Region]) -> Iterator[Region]:
        """Yield the regions, timing their reads."""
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
        recipe: Recipe,
        strip: Strip,
        sweeps: Sweeps,
        where: np.ndarray | None = None,
        is_pipelined: bool = False,
    ) -> Iterator[Callable[[], None]]:
        """Yield a job for each tile of the region, which stores its part of the strip."""
        scene = region.source

        def map_tile(rows: slice, cols: slice) -> None:
            start = time.perf_counter()
            if self.card.radius == 0 and scene.grid.cols < NARROW_COLS:
                found = self._map_spectra(scene, recipe, rows, cols, sweeps.probabilities)
            else:
                found = sweeps.map(scene, recipe, rows, cols)
            with strip.lock:
                self.seconds["run"] += time.perf_counter() - start
            _check_finite(found)
            if where is not None:
                found["invalid"] = found["invalid"] | ~where[rows, cols]
            strip.store(found, rows, cols, self.options)

        for rows in spans(region.rows, self.tile):
            for part, is_wanted in _wanted_columns(where, rows, region.cols):
                if not is_wanted:
                    strip.store_nodata(rows, part)
                elif self.options.tile:
                    yield from (partial(map_tile, rows, cols) for cols in spans(part, self.tile))
                else:
                    parts = self.backend.split_columns(part, rows.stop - rows.start, is_pipelined)
                    yield from (partial(map_tile, rows, cols) for cols in parts)

    def _map_spectra(
        self, scene: Scene, recipe: Recipe, rows: slice, cols: slice, probabilities: bool
    ) -> Outputs:
        """Map a table of spectra, which the back end runs as one long line."""
        shape = rows.stop - rows.start, cols.stop - cols.start, len(recipe.model_means)
        values = np.empty(shape, np.float32)
        invalid = fill_window(scene, recipe, rows.start, cols.start, values)
        found = self.backend.run(values[None], probabilities)
        return Outputs({name: layer[0] for name, layer in found.items()}, invalid=invalid)


def _wanted_columns(
    where: np.ndarray | None, rows: slice, cols: slice
) -> Iterator[tuple[slice, bool]]:
    """Yield runs of the columns, each with whether the mask wants any of its pixels."""
    if where is None:
        yield cols, True
        return
    is_marked = np.asarray(where[rows].any(0))
    for is_wanted, group in groupby(spans(cols, MASK_COLS), lambda part: is_marked[part].any()):
        parts = list(group)
        yield slice(parts[0].start, parts[-1].stop), bool(is_wanted)


def _check_finite(found: Outputs) -> None:
    """Raise if the outputs have overflowed."""
    if not math.isfinite(found["confidence"].sum()):
        raise ElnasError(
            "The model's scores are not finite. The scene's values may be far outside its "
            "training range, which overflows FP16 first."
        )


def _finish(tiles: list[Future[None]], strip: Strip | None) -> list[Strip]:
    """Wait for the tiles, and return the strip if they complete one."""
    try:
        for tile in tiles:
            tile.result()
    finally:
        _abandon(tiles)
    return [strip] if strip else []


def _abandon(tiles: list[Future[None]]) -> None:
    """Cancel or wait for every tile, since the scene is about to be closed."""
    for tile in [tile for tile in tiles if not tile.cancel()]:
        tile.exception()
