"""A model that takes over a running stream, and the checks that it must pass first."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import MapOptions
from elnas.runtime.sweeps import Sweeps
from elnas.scene.base import Metadata
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.values.binding import PROBE_ROWS, Binding, Probe

PROBE_PIXELS = 1024  # as many as settle most files; checking them holds the stream up


class BoundModel(NamedTuple):
    """A model with its link to a stream's lines, and what frees it when it has served."""

    mapper: Mapper
    binding: Binding
    close: Callable[[], object] = lambda: None

    def check(self, lines: list[np.ndarray]) -> np.ndarray:
        """Let the binding check the last few of these lines, and return those."""
        cols = len(lines[0])
        newest = np.stack(lines[-min(-(-PROBE_PIXELS // cols), PROBE_ROWS) :])
        self.binding.check([Probe(newest, slice(0, cols))])
        return newest

    def suits(self, lines: list[np.ndarray], is_healthy: bool) -> bool:
        """Return whether it can map these lines, or False if they cannot tell; or refuse it."""
        newest = self.check(lines)
        binding = self.binding
        if not (binding.checked or is_healthy):
            return False
        if binding.doubt:
            raise binding.doubt
        scene = Excerpt.of_lines(binding.meta, newest)
        rows = slice(0, len(newest))
        trial = self.mapper.map_lines(scene, rows, binding.converter, Sweeps(self.mapper.backend))
        binding.checked |= bool(trial.valid.any())
        return binding.checked


def open_bound(
    backend: AbstractContextManager[Backend], options: MapOptions, meta: Metadata, read: ReadOptions
) -> BoundModel:
    """Return a model that holds this back end until it is closed, or refuse its bands."""
    with ExitStack() as stack:
        mapper = stack.enter_context(Mapper(stack.enter_context(backend), options))
        binding = mapper.bind(meta, read)
        return BoundModel(mapper, binding, stack.pop_all().close)


def check_same_bytes(old: Legend, new: Legend) -> None:
    """Refuse a model whose ids the receiver of a stream would misread."""
    if (new.dtype, new.nodata) != (old.dtype, old.nodata):
        raise ElnasError(
            f"Its ids are {new.dtype} with nodata {new.nodata}, and the stream's are {old.dtype} "
            f"with nodata {old.nodata}. Restart the stream and its receiver to use it."
        )
