"""Hot reloading: a model that replaces a running stream's, and the checks it must pass first."""

from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.options import MapOptions
from elnas.scene.base import Metadata
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.values.binding import PROBE_ROWS, Binding, SampleWindow

PROBE_PIXELS = 1024  # enough for most data; checking more would stall the stream
RETRY_LINES = 32  # between checks of a model on lines that have a fault


class BoundModel(NamedTuple):
    """A model bound to a stream's lines, and the callback that frees it."""

    mapper: Mapper
    binding: Binding
    close: Callable[[], object] = lambda: None

    def check(self, lines: list[np.ndarray]) -> np.ndarray:
        """Check the units of the last few of these lines, and return those lines."""
        cols = len(lines[0])
        newest = np.stack(lines[-min(-(-PROBE_PIXELS // cols), PROBE_ROWS) :])
        self.binding.check([SampleWindow(newest, slice(0, cols))])
        return newest

    def suits(self, lines: list[np.ndarray], is_healthy: bool) -> bool:
        """Return True if it can map these lines, or False if they are inconclusive; else raise."""
        newest = self.check(lines)
        binding = self.binding
        if not (binding.checked or is_healthy):
            return False
        if binding.deferred_error:
            raise binding.deferred_error
        scene = Excerpt.of_lines(binding.meta, newest)
        rows = slice(0, len(newest))
        with closing(Sweeps(self.mapper.backend)) as sweeps:
            trial = self.mapper.map_lines(scene, rows, binding.recipe, sweeps)
        binding.checked |= bool(trial.valid.any())
        return binding.checked


class PendingReload:
    """Holds the model that waits to take over, and is truthy while there is one.

    `refusals` counts the failed reloads.
    """

    def __init__(self) -> None:
        self.refusals = 0
        self._models: deque[BoundModel] = deque()  # only the newest counts
        self._next_check = 0

    def __bool__(self) -> bool:
        return bool(self._models)

    def put(self, model: BoundModel) -> None:
        """Queue a model, replacing any earlier one. Thread-safe."""
        self._models.append(model)
        log.info("The reload is ready, and waits for the next line.")

    def refuse(self, error: Exception) -> None:
        """Count and report a reload that has failed."""
        self.refusals += 1
        log.warning(f"The reload is refused, and the old model and references go on. {error}")

    def suitable(self, lines: list[np.ndarray], number: int, is_healthy: bool) -> BoundModel | None:
        """Hand over the model if it can map these lines, which start at this line number."""
        while len(self._models) > 1:
            self._pop().close()
        if number < self._next_check:
            return None
        self._next_check = number + RETRY_LINES
        try:
            return self._pop() if self._models[0].suits(lines, is_healthy) else None
        except ElnasError as error:
            self.refuse(error)
            self._pop().close()
            return None

    def close(self) -> None:
        """Free the models that never took over."""
        while self._models:
            self._pop().close()

    def _pop(self) -> BoundModel:
        self._next_check = 0
        return self._models.popleft()


def open_bound(
    backend: AbstractContextManager[Backend], options: MapOptions, meta: Metadata, read: ReadOptions
) -> BoundModel:
    """Return a model that owns this back end until it is closed. Raises if the bands differ."""
    with ExitStack() as stack:
        mapper = stack.enter_context(Mapper(stack.enter_context(backend), options))
        binding = mapper.bind(meta, read)
        return BoundModel(mapper, binding, stack.pop_all().close)


def check_same_bytes(old: Legend, new: Legend) -> None:
    """Raise if the stream's receiver would misread the new model's ids."""
    if (new.dtype, new.nodata) != (old.dtype, old.nodata):
        raise ElnasError(
            f"Its ids are {new.dtype} with nodata {new.nodata}, and the stream's are {old.dtype} "
            f"with nodata {old.nodata}. Restart the stream and its receiver to use it."
        )
