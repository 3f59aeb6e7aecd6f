"""Maps arrays with a model, on back ends that it keeps open between calls."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from elnas.pipeline.layers import layered_strips
from elnas.pipeline.objects import ObjectSource
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.objects.records import ObjectRecord
from elnas.runtime.options import MapOptions
from elnas.runtime.probabilities import ProbabilityGraph
from elnas.runtime.strips import Strip
from elnas.scene.base import Grid
from elnas.scene.masks import read_mask
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions


class Mask(NamedTuple):
    """The pixels to map, or with `invert` those to leave out."""

    source: SceneSource | None
    invert: bool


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
        mask: Mask,
    ) -> dict[str, np.ndarray]:
        """Return a scene's "ids", the named `scores` and, with a `graph`, its "probabilities"."""
        with self._mapped(source, read, mapping, scores, graph, mask) as (mapper, grid, strips):
            layers = {name: np.empty(grid.shape, np.float32) for name in scores}
            layers["ids"] = np.empty(grid.shape, mapper.legend.dtype)
            if graph:
                shape = (*grid.shape, len(mapper.card.classes))
                layers["probabilities"] = np.empty(shape, np.float32)
            for strip in strips:
                rows = slice(strip.top, strip.top + len(strip.ids))
                for name, values in {"ids": strip.ids, **strip.scores}.items():
                    layers[name][rows] = values
        return layers

    def find_objects(
        self,
        source: SceneSource,
        read: ReadOptions,
        mapping: MapOptions,
        mask: Mask,
        start: Callable[[Mapper, Grid], ObjectSource],
    ) -> list[ObjectRecord]:
        """Return the records that a source of objects, made by `start`, gives for a scene."""
        with self._mapped(source, read, mapping, ["confidence"], None, mask) as mapped:
            mapper, grid, strips = mapped
            objects = start(mapper, grid)
            return [record for strip in strips for record in objects.add(strip)] + objects.end()

    @contextmanager
    def _mapped(
        self,
        source: SceneSource,
        read: ReadOptions,
        mapping: MapOptions,
        scores: Sequence[str],
        graph: ProbabilityGraph | None,
        mask: Mask,
    ) -> Iterator[tuple[Mapper, Grid, Iterator[Strip]]]:
        with (
            self.backend() as backend,
            Mapper(backend, mapping) as mapper,
            open_scene(source, read, bands=backend.card.bands.counts) as scene,
        ):
            binding = mapper.bind(scene.meta, read)
            binding.check_scene(scene)
            wanted = (
                None if mask.source is None else read_mask(mask.source, scene.grid, mask.invert)
            )
            with closing(layered_strips(mapper, scene, binding, scores, wanted, graph)) as strips:
                yield mapper, scene.grid, strips


def _close_all(backends: list[Backend]) -> None:
    while backends:
        backends.pop().close()
