"""Maps arrays and streams with a model, on back ends that it keeps open between calls."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from elnas.api.arguments import as_array
from elnas.api.messages import keyword_errors
from elnas.errors import ElnasError
from elnas.pipeline.layers import layered_strips
from elnas.runtime.backends.base import Backend
from elnas.runtime.latency import choose_batch
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import MapOptions, Sensor
from elnas.runtime.probabilities import ProbabilityGraph
from elnas.runtime.streaming import GAP, classify_lines
from elnas.scene.base import Grid, Metadata
from elnas.scene.masks import read_mask
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions

LINES_NAME = Path("lines")  # stands for a file name in messages


class Runner:
    """Lends each call a back end of its own, so that threads and streams can share a model.

    Args:
        open_backend: Opens one more back end. It must be picklable, as the runner then is.
    """

    def __init__(self, open_backend: Callable[[], Backend]) -> None:
        self._open_backend = open_backend
        self._idle: list[Backend] = []
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self._open_backend,)

    @contextmanager
    def backend(self) -> Iterator[Backend]:
        """Yield an idle back end, or a new one if all are in use."""
        try:
            backend = self._idle.pop()
        except IndexError:
            backend = self._open_backend()
        try:
            yield backend
        finally:
            self._idle.append(backend)

    def close(self) -> None:
        """Free the idle back ends. A later call opens one again."""
        _close_all(self._idle)

    def map_scene(
        self,
        source: SceneSource,
        read: ReadOptions,
        mapping: MapOptions,
        scores: Sequence[str],
        graph: ProbabilityGraph | None,
        mask: SceneSource | None = None,
        invert_mask: bool = False,
    ) -> dict[str, np.ndarray]:
        """Return a scene's "ids", the named `scores` and, with a `graph`, its "probabilities"."""
        with (
            self.backend() as backend,
            Mapper(backend, mapping) as mapper,
            open_scene(source, read, bands=backend.card.bands.counts) as scene,
        ):
            binding = mapper.bind(scene.meta, read)
            binding.check_scene(scene)
            layers = {name: np.empty(scene.grid.shape, np.float32) for name in scores}
            layers["ids"] = np.empty(scene.grid.shape, mapper.legend.dtype)
            if graph:
                shape = (*scene.grid.shape, len(backend.card.classes))
                layers["probabilities"] = np.empty(shape, np.float32)
            wanted = None if mask is None else read_mask(mask, scene.grid, invert_mask)
            with closing(layered_strips(mapper, scene, binding, scores, wanted, graph)) as strips:
                for strip in strips:
                    rows = slice(strip.top, strip.top + len(strip.ids))
                    for name, values in {"ids": strip.ids, **strip.scores}.items():
                        layers[name][rows] = values
        return layers

    def map_lines(
        self,
        lines: Iterable[Any],
        meta: Metadata | None,
        read: ReadOptions,
        mapping: MapOptions,
        sensor: Sensor,
    ) -> Iterator[np.ndarray]:
        """Yield the ids of each line. Without `meta`, the first line describes them all."""
        with keyword_errors():
            arrays = (GAP if line is GAP else _as_line(line) for line in lines)
            first = next((line for line in arrays if line is not GAP), None)
            if first is None:
                return
            cols, bands = first.shape
            meta = meta or Metadata(Grid(1, cols), bands, first.dtype, (LINES_NAME,))
            with self.backend() as backend, Mapper(backend, mapping) as mapper:
                batch = choose_batch(mapper, cols, sensor)
                yield from classify_lines(mapper, chain([first], arrays), meta, read, batch)


def _as_line(value: object) -> np.ndarray:
    line = as_array(value, "line", "an array of (cols, bands)")
    if line.ndim != 2:
        raise ElnasError(f"A line has the shape {line.shape}; expected (cols, bands).")
    if np.ma.isMaskedArray(line):
        return np.ma.filled(line.astype(np.float32), np.nan)
    return line


def _close_all(backends: list[Backend]) -> None:
    while backends:
        backends.pop().close()
