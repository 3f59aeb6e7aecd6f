"""Queues records for a broker, and sends them from a thread that also reconnects."""

import secrets
import threading
import time
from collections import deque
from functools import partial
from typing import NamedTuple

from elnas.closing import Closing
from elnas.pipeline.output.mqtt.connection import Connection, tls_context
from elnas.pipeline.output.mqtt.options import MqttOptions, parse_url
from elnas.pipeline.output.record_files import QUEUED_BYTES, Losses, Records, json_lines
from elnas.progress import log

RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 1.0  # for each topic, once the stream has ended
BUSY_POLL_SECONDS = 0.002  # the longest that a new record waits for an earlier one's answer
IDLE_POLL_SECONDS = 0.2


class Queued(NamedTuple):
    """A record that waits to be sent."""

    number: int
    payload: bytes
    since: float


class Topic:
    """The records of one topic. Each is either acknowledged by the broker or counted as lost.

    Attributes:
        outage: Why the broker cannot be reached. Records are not kept for its return.
    """

    def __init__(
        self, name: str, is_retained: bool, losses: Losses, changed: threading.Condition
    ) -> None:
        self.name = name
        self.is_retained = is_retained
        self.losses = losses
        self.outage: str | None = None
        self.queue: deque[Queued] = deque()
        self._changed = changed
        self._unsettled: set[int] = set()  # queued or in flight
        self._queued_bytes = self._count = 0

    @property
    def lost(self) -> int:
        """How many records the broker has not acknowledged, and never will."""
        return self.losses.count

    def write(self, records: Records) -> None:
        """Queue the records, as far as there is room."""
        with self._changed:
            for record in records:
                self._count += 1
                if self.outage or self._queued_bytes > QUEUED_BYTES:
                    self.losses.add([self._count], self.outage or "it is too slow")
                    continue
                payload = json_lines([record]).rstrip()
                self.queue.append(Queued(self._count, payload, time.monotonic()))
                self._queued_bytes += len(payload)
                self._unsettled.add(self._count)
                self._changed.notify_all()

    def flush(self) -> None:
        """Wait briefly for the broker's answers, and count the rest as lost."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._unsettled, PATIENCE_SECONDS):
                self.abandon("it has not answered in time")

    def take(self, expiry: float) -> Queued | None:
        """Remove and return the next record that is still fresh."""
        with self._changed:
            while self.queue:
                record = self.queue.popleft()
                self._queued_bytes -= len(record.payload)
                if time.monotonic() - record.since <= expiry:
                    return record
                self.settle(record.number, "it is too slow")
        return None

    def settle(self, number: int, failure: str | None) -> None:
        """Note that a record has reached the broker, or why it has not."""
        with self._changed:
            if failure and number in self._unsettled:
                self.losses.add([number], failure)
            self._unsettled.discard(number)
            self._changed.notify_all()

    def abandon(self, reason: str) -> None:
        """Count all that is queued or in flight as lost."""
        with self._changed:
            self.losses.add(sorted(self._unsettled), reason)
            self._unsettled.clear()
            self.queue.clear()
            self._queued_bytes = 0
            self._changed.notify_all()


class Publisher(Closing):
    """Publishes while its `with` block lasts. Writing to its topics never waits for the broker."""

    def __init__(self, options: MqttOptions) -> None:
        assert options.mqtt is not None
        broker = parse_url(options.mqtt)
        tls = tls_context(options.mqtt_ca) if broker.uses_tls else None
        client_id = f"elnas{secrets.token_hex(8)}"
        self._new_connection = partial(Connection, broker, client_id, tls, options.mqtt_expiry)
        self._expiry = options.mqtt_expiry
        self._name = f"The broker {broker}"
        self._changed = threading.Condition()
        self.objects = Topic("objects", False, Losses(self._name, "objects"), self._changed)
        self.status = Topic("status", True, Losses(self._name, "status records"), self._changed)
        self._topics = self.status, self.objects  # a status never waits behind objects
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> "Publisher":
        self._thread.start()
        return self

    def close(self) -> None:
        """Send what is left, disconnect, and report all that was lost."""
        for topic in self._topics:
            topic.flush()
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(IDLE_POLL_SECONDS)  # it may be stuck in a name lookup or a handshake
        for topic in self._topics:
            topic.losses.report()

    def _serve(self) -> None:
        while not self._is_closed:
            try:
                with self._new_connection() as connection:
                    connection.open()
                    self._set_outage(None)
                    self._send(connection)
            except OSError as error:
                self._set_outage(error.strerror or str(error))
            except Exception as error:  # whatever paho makes of a peer, reconnecting must go on
                self._set_outage(f"the connection fails ({type(error).__name__})")
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed, RETRY_SECONDS)

    def _send(self, connection: Connection) -> None:
        while not self._is_closed:
            for topic in self._topics:
                while connection.has_room and (record := topic.take(self._expiry)):
                    settle = partial(topic.settle, record.number)
                    connection.publish(topic.name, record.payload, topic.is_retained, settle)
            if connection.in_flight:
                connection.poll(BUSY_POLL_SECONDS)
                continue
            with self._changed:
                self._changed.wait_for(self._has_work, IDLE_POLL_SECONDS)
            connection.poll(0)

    def _has_work(self) -> bool:
        return self._is_closed or any(topic.queue for topic in self._topics)

    def _set_outage(self, reason: str | None) -> None:
        """Report a change, and give up the records that a failed connection leaves."""
        if reason != self.status.outage and not self._is_closed:
            if reason:
                log.warning(f"{self._name} is offline: {reason}. Trying again every second.")
            else:
                log.warning(f"{self._name} is online.")
        with self._changed:
            for topic in self._topics:
                topic.outage = reason
                if reason:
                    topic.abandon(reason)
