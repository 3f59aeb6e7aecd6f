"""A stream of lines, as `Model.stream` returns it."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from elnas.api.arguments import (
    as_array,
    keyword_errors,
    public,
)
from elnas.errors import ElnasError, refuse_unused
from elnas.pipeline.live import start_stream
from elnas.pipeline.output.mqtt.options import MqttOptions
from elnas.pipeline.output.object_files import check_object_options
from elnas.pipeline.output.side_outputs import CallbackOutput, new_publisher, side_outputs
from elnas.records import Frozen
from elnas.runtime.mapping.strips import Strip
from elnas.runtime.objects.options import ObjectOptions
from elnas.runtime.options import Fault, MapOptions, Sensor, WatchOptions
from elnas.runtime.streaming import GAP
from elnas.runtime.streaming.live_map import LiveMap, WriteObjects
from elnas.runtime.streaming.reload import open_bound
from elnas.scene.base import Grid, Metadata
from elnas.scene.lines import LineReader
from elnas.scene.options import ReadOptions

if TYPE_CHECKING:
    from elnas.api.model import Model

LINES_NAME = Path("lines")  # stands for a file name in messages

Item = TypeVar("Item")
Callback = Callable[[dict[str, Any]], object]


@dataclass(frozen=True, eq=False)
class Line:
    """One line of a stream's map. Unpacking gives `number`, `ids` and `confidence`, as asked for.

    Attributes:
        number: The line's place in the stream, from 0. Gaps do not count.
        ids: The class ids, `(cols,)`.
        confidence: The winning class's probability, with NaN at nodata; or None.
        fault: Why the line is nodata: "slip", "frozen", "blank" or "lamp"; or None.
    """

    number: int
    ids: np.ndarray
    confidence: np.ndarray | None
    fault: Fault | None
    unpacks_number: bool = field(default=True, repr=False)

    def __iter__(self) -> Iterator[Any]:
        if self.unpacks_number:
            yield self.number
        yield self.ids
        if self.confidence is not None:
            yield self.confidence


class StreamOptions(Frozen):
    """The settings that `Model.stream` takes as keywords."""

    read: ReadOptions
    mapping: MapOptions
    sensor: Sensor
    watching: WatchOptions
    joining: ObjectOptions
    publishing: MqttOptions


@dataclass
class StreamRun:
    """A stream's arguments and state, separate so that an unused `Stream` is closed at once."""

    model: "Model"
    options: StreamOptions
    header: Path | None
    line_numbers: bool
    confidence: bool
    objects: Callback | None
    status: Callback | None

    def __post_init__(self) -> None:
        for name, callback in (("objects", self.objects), ("status", self.status)):
            if not (callback is None or callable(callback)):
                raise ElnasError(
                    f"`{name}` must be a function that takes each record, such as print or a "
                    f"list's append; got {callback!r}."
                )
        options = self.options
        self._publisher = new_publisher(options.publishing)
        self._has_objects = bool(self.objects or self._publisher)
        if not (self.status or self._publisher):
            refuse_unused(
                options.watching.model_fields_set & {"status_seconds"}, "without `status`"
            )
        layout = options.read.model_fields_set & {"layout", "shape"}
        refuse_unused(layout, "on lines, which are (cols, bands)")
        check_object_options(options.joining, self._has_objects, has_zones=False, is_stream=True)
        self.read = options.read
        self._meta = LineReader(self.header).meta if self.header else None
        self._live: LiveMap | None = None

    def reload(self, model: "Model", read: ReadOptions) -> None:
        if live := self._live:
            meta = live.stream.model.binding.meta
            live.offer(open_bound(model.backend(), self.options.mapping, meta, read))
        self.model = model
        self.read = read

    def items(self, lines: Iterable[Any]) -> Generator[Any, None, None]:
        with keyword_errors(), ExitStack() as stack:
            arrays = (GAP if line is GAP else _as_line(line) for line in lines)
            first = next((line for line in arrays if line is not GAP), None)
            if first is None:
                return
            live = self._live = self._start(first, stack)
            stack.callback(setattr, self, "_live", None)
            strips = live.strips(chain([first], arrays), self._open_outputs(live, stack))
            for strip in stack.enter_context(closing(strips)):
                yield from self._lines_of(strip)

    def _start(self, first: np.ndarray, stack: ExitStack) -> LiveMap:
        options = self.options
        cols, bands = first.shape
        meta = self._meta or Metadata(Grid(1, cols), bands, first.dtype, (LINES_NAME,))
        bound = open_bound(self.model.backend(), options.mapping, meta, self.read)
        stack.callback(bound.close)
        joining = options.joining if self._has_objects else None
        return start_stream(bound, options.sensor, options.watching, joining, self.confidence)[0]

    def _open_outputs(self, live: LiveMap, stack: ExitStack) -> WriteObjects:
        objects = CallbackOutput(self.objects) if self.objects else None
        status = CallbackOutput(self.status) if self.status else None
        if not (status or self._publisher):  # no thread is needed
            return objects.write if objects else lambda records: None
        return stack.enter_context(side_outputs(live.monitor, objects, status, self._publisher))

    def _lines_of(self, strip: Strip) -> Iterable[Any]:
        if not (self.line_numbers or self.confidence):
            return strip.ids
        layer = strip.scores["confidence"] if self.confidence else [None] * len(strip.ids)
        return [
            Line(number, ids, confidence, strip.fault, self.line_numbers)
            for number, (ids, confidence) in enumerate(
                zip(strip.ids, layer, strict=True), strip.top
            )
        ]


class Stream(Generic[Item]):
    """An iterator over the lines of a live map, whose model can be replaced while it runs."""

    def __init__(self, run: StreamRun, lines: Iterable[Any]) -> None:
        self._run = run
        self._items = run.items(lines)

    def __iter__(self) -> "Stream[Item]":
        return self

    def __next__(self) -> Item:
        return next(self._items)

    def close(self) -> None:
        """End the stream here, without the lines that it still holds."""
        self._items.close()

    @public(ReadOptions)
    def reload(self, model: "Model | None" = None, **options: Any) -> None:
        """Switch to another model or other references at the next lines, without losing any.

        Any thread may call this. A model that turns out not to suit the lines' units is refused
        then, with a warning.

        Args:
            model: The new model; by default the current one.
            **options: Those of `elnas.open` that change, such as `dark` and `white`. References
                are read again in any case.

        Raises:
            ElnasError: If the model or a reference does not fit. The old ones stay in use.
        """
        from elnas.api.model import check_model

        model = self._run.model if model is None else check_model(model)
        current = self._run.read.model_dump(exclude_unset=True)
        self._run.reload(model, ReadOptions.from_options(current | options))


def _as_line(value: object) -> np.ndarray:
    line = as_array(value, "line", "an array of (cols, bands)")
    if line.ndim != 2:
        raise ElnasError(f"A line has the shape {line.shape}; expected (cols, bands).")
    if np.ma.isMaskedArray(line):
        return np.ma.filled(line.astype(np.float32), np.nan)
    return line
