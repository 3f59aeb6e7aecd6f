"""Passes a stream's objects and status to its files, its broker and its callbacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from elnas.pipeline.output.mqtt.options import MqttOptions
from elnas.pipeline.output.record_files import Records
from elnas.runtime.streaming.live_map import WriteObjects
from elnas.runtime.streaming.status import Monitor

if TYPE_CHECKING:
    from elnas.pipeline.output.mqtt.publisher import Publisher


class Output(Protocol):
    """Takes one kind of record, and counts those that it cannot deliver."""

    @property
    def lost(self) -> int: ...

    def write(self, records: Records) -> None: ...

    def flush(self) -> None: ...


class CallbackOutput(NamedTuple):
    """A user's function, which gets each record at once."""

    callback: Callable[[dict[str, Any]], object]
    lost: int = 0

    def write(self, records: Records) -> None:
        for record in records:
            self.callback(record)

    def flush(self) -> None:
        """Nothing is queued."""


def new_publisher(options: MqttOptions | None) -> "Publisher | None":
    """Return the publisher that the options ask for, if any. It does not connect yet."""
    if options is None or options.mqtt is None:
        return None
    from elnas.pipeline.output.mqtt.publisher import Publisher

    return Publisher(options)


@contextmanager
def side_outputs(
    monitor: Monitor, objects: Output | None, status: Output | None, publisher: "Publisher | None"
) -> Iterator[WriteObjects]:
    """Report the status during the block, and yield the function that takes the objects."""
    outputs = {"objects": objects, "status": status}
    with ExitStack() as stack:
        if publisher:
            stack.enter_context(publisher)
            outputs |= {"mqtt_objects": publisher.objects, "mqtt_status": publisher.status}
        monitor.count_lost = lambda: {
            name: output.lost if output else 0 for name, output in outputs.items()
        }
        # The broker comes first, since a callback may be slow or change the record.
        for_objects = _present(outputs.get("mqtt_objects"), objects)
        for_status = _present(outputs.get("mqtt_status"), status)
        stack.enter_context(monitor.reporting([output.write for output in for_status]))
        for output in for_objects:
            stack.callback(output.flush)  # so that the last status counts all that is lost

        def write_objects(records: Records) -> None:
            for output in for_objects:
                output.write(records)

        yield write_objects


def _present(*outputs: Output | None) -> Sequence[Output]:
    return [output for output in outputs if output]
