"""Maps arrays with a model, on back ends that it keeps open between calls."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from elnas.pipeline.output.object_files import ObjectSource
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.descriptions import ObjectRecord
from elnas.runtime.options import MapOptions
from elnas.scene.base import Grid
from elnas.scene.masks import read_mask
from elnas.scene.opening import SceneSource, count_values, open_scene
from elnas.scene.options import ReadOptions


class Mask(NamedTuple):
    """The pixels to map, or with `invert` those to leave out."""

    source: SceneSource | None
    invert: bool


class Runner:
    """Lends each call a back end of its own, so that threads and streams can share a model.

    Args:
        open_backend: Opens one more back end, for a job of so many stored values. It must be
            picklable, as the runner then is.
    """

    def __init__(self, open_backend: Callable[[float], Backend]) -> None:
        self._open_backend = open_backend
        self._idle: list[Backend] = []
        self._largest_job = 0.0  # that a back end has been chosen for
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self._open_backend,)

    @contextmanager
    def backend(self, values: float = math.inf) -> Iterator[Backend]:
        """Yield an idle back end, or a new one if all are in use.

        For a job much larger than any before it, the CPU's give way to a new choice.
        """
        if values > 2 * self._largest_job:
            self._largest_job = values
            if all(backend.device == "CPU" for backend in self._idle):
                self.close()
        try:
            backend = self._idle.pop()
        except IndexError:
            backend = self._open_backend(self._largest_job)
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
        mask: Mask,
    ) -> dict[str, np.ndarray]:
        """Return a scene's "ids", and the named `scores`."""
        with self._mapped(source, read, mapping, scores, mask) as (_, grid, strips):
            layers: dict[str, np.ndarray] = {}
            for strip in strips:
                rows = slice(strip.top, strip.top + len(strip.ids))
                for name, values in {"ids": strip.ids, **strip.scores}.items():
                    if name not in layers:
                        layers[name] = np.empty((grid.rows, *values.shape[1:]), values.dtype)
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
        with self._mapped(source, read, mapping, ["confidence"], mask) as mapped:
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
        mask: Mask,
    ) -> Iterator[tuple[Mapper, Grid, Iterator[Strip]]]:
        with (
            self.backend(count_values(source)) as backend,
            Mapper(backend, mapping) as mapper,
            open_scene(source, read, bands=backend.card.bands.counts) as scene,
        ):
            binding = mapper.bind(scene.meta, read)
            binding.check_scene(scene)
            wanted = (
                None if mask.source is None else read_mask(mask.source, scene.grid, mask.invert)
            )
            with closing(mapper.strips(scene, binding, tuple(scores), wanted)) as strips:
                yield mapper, scene.grid, strips


def _close_all(backends: list[Backend]) -> None:
    while backends:
        backends.pop().close()
