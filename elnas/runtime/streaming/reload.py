"""A model that takes over a running stream, and the checks that it must pass first."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from queue import SimpleQueue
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

PROBE_PIXELS = 1024  # as many as settle most files; checking them holds the stream up
RETRY_LINES = 32  # between checks of a model on lines that have a fault


class BoundModel(NamedTuple):
    """A model with its link to a stream's lines, and what frees it when it has served."""

    mapper: Mapper
    binding: Binding
    close: Callable[[], object] = lambda: None

    def check(self, lines: list[np.ndarray]) -> np.ndarray:
        """Let the binding check the last few of these lines, and return those."""
        cols = len(lines[0])
        newest = np.stack(lines[-min(-(-PROBE_PIXELS // cols), PROBE_ROWS) :])
        self.binding.check([SampleWindow(newest, slice(0, cols))])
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
        with closing(Sweeps(self.mapper.backend)) as sweeps:
            trial = self.mapper.map_lines(scene, rows, binding.recipe, sweeps)
        binding.checked |= bool(trial.valid.any())
        return binding.checked


class PendingReload:
    """The model that waits to take over. It is true while there is one.

    Attributes:
        refusals: How many reloads have failed.
    """

    def __init__(self) -> None:
        self.refusals = 0
        self._new: SimpleQueue[BoundModel] = SimpleQueue()
        self._waiting: BoundModel | None = None
        self._next_check = 0

    def __bool__(self) -> bool:
        return self._waiting is not None or not self._new.empty()

    def put(self, model: BoundModel) -> None:
        """Offer a model in place of any earlier one. Any thread may call this."""
        self._new.put(model)
        log.info("The reload is ready, and waits for the next line.")

    def refuse(self, error: Exception) -> None:
        """Count and report a reload that has failed."""
        self.refusals += 1
        log.warning(f"The reload is refused, and the old model and references go on. {error}")

    def suitable(self, lines: list[np.ndarray], number: int, is_healthy: bool) -> BoundModel | None:
        """Hand the model over if it suits these lines, which come at this number of the stream."""
        self._keep_newest()
        model = self._waiting
        if model is None or number < self._next_check:
            return None
        self._next_check = number + RETRY_LINES
        try:
            if not model.suits(lines, is_healthy):
                return None
        except ElnasError as error:
            self.refuse(error)
            self._drop()
            return None
        self._waiting = None
        return model

    def close(self) -> None:
        """Free the models that never took over."""
        self._keep_newest()
        self._drop()

    def _keep_newest(self) -> None:
        while not self._new.empty():
            self._drop()
            self._waiting = self._new.get()
            self._next_check = 0

    def _drop(self) -> None:
        if self._waiting:
            self._waiting.close()
        self._waiting = None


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
