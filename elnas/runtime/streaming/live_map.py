"""Combines a stream with its side outputs: objects, status and reloads."""

from collections.abc import Callable, Generator, Iterable

import numpy as np

from elnas.closing import closing_on_error
from elnas.runtime.mapping.counts import merged, positions
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.descriptions import ObjectRecord
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.objects.tracker import ObjectTracker
from elnas.runtime.options import WatchOptions
from elnas.runtime.streaming import GAP, LineStream
from elnas.runtime.streaming.reload import BoundModel, check_same_bytes
from elnas.runtime.streaming.status import Monitor

WriteObjects = Callable[[list[ObjectRecord]], object]


class LiveMap:
    """Handles a stream's events, for both the command line and the Python API.

    Args:
        stream: For objects, it must keep the confidence.
        silence: The seconds without a line after which a camera counts as silent.
        joining: The options for objects, or None for no objects.

    Attributes:
        legend: The classes of all models so far. Each strip's counts follow it.
    """

    def __init__(
        self,
        stream: LineStream,
        watching: WatchOptions,
        silence: float,
        joining: ObjectOptions | None,
    ) -> None:
        mapper = stream.model.mapper
        self.stream = stream
        self.legend = mapper.legend
        self.monitor = Monitor(stream, watching, silence)
        self._tracker = (
            ObjectTracker(mapper.backend, mapper.legend, joining, is_live=True) if joining else None
        )
        self._columns: np.ndarray | None = None  # of the current model's values, after a reload

    def offer(self, model: BoundModel) -> None:
        """Queue a model to take over, or close it and raise if it does not fit. Thread-safe."""
        with closing_on_error(model):
            check_same_bytes(self.legend, model.mapper.legend)
            if self._tracker:
                self._tracker.check_model(model.mapper.backend, model.mapper.legend)
        self.stream.offers.put(model)

    def strips(
        self, lines: Iterable[np.ndarray | None], write_objects: WriteObjects
    ) -> Generator[Strip, None, None]:
        """Yield the map. The objects that end in a strip are written before it is yielded."""
        tracker = self._tracker

        def write(records: list[ObjectRecord]) -> None:
            write_objects(records)
            self.monitor.objects = tracker.count if tracker else None

        try:
            for event in self.stream.events(lines):
                if isinstance(event, Strip):
                    if tracker:
                        write(tracker.add(event))
                    if self._columns is not None:
                        counts = np.zeros(len(self.legend.values), np.int64)
                        counts[self._columns] = event.counts
                        event.counts = counts
                    yield event
                    self.monitor.add(event)
                elif event is not GAP:
                    self._take_over(event)
                elif tracker and tracker.options.cut_at_gaps:
                    write(tracker.end())
        finally:
            self.stream.close()
            if tracker and (records := tracker.end()):
                write(records)

    def _take_over(self, model: BoundModel) -> None:
        self.legend = merged(self.legend, model.mapper.legend)
        self._columns = positions(self.legend, model.mapper.legend.values)
        self.monitor.note_reload(self.legend)
        if self._tracker:
            self._tracker.set_model(model.mapper.backend, self.legend)
