"""One connection to a broker, on a paho client of its own.

A client that reconnects sends its unacknowledged messages again, however old they are, and a late
reject order hits the wrong piece. So a client ends with its connection, and takes them with it.
"""

import os
import socket
import ssl
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from elnas.closing import Closing
from elnas.errors import ElnasError, Option
from elnas.pipeline.output.mqtt.options import PASSWORD_VARIABLE, Broker

QOS = 1  # the broker acknowledges each message, so that losses can be counted
KEEPALIVE_SECONDS = 5
MAX_IN_FLIGHT = 20  # messages; only these can be late, or in doubt when the connection breaks
REFUSED_LOGINS = ("Not authorized", "Bad user name or password")
NO_ANSWER = "it does not answer the login. Check the port, and whether it takes mqtt:// or mqtts://"

Settle = Callable[[str | None], object]  # gets the reason why a message is lost, or None


class InFlight(NamedTuple):
    """A message that the broker has not acknowledged yet."""

    deadline: float
    settle: Settle


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Return a context that checks the broker's certificate and name."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        reason = "it holds no PEM certificate" if ca_file and ca_file.is_file() else error.strerror
        raise ElnasError(Option("mqtt_ca", str(ca_file)), f" cannot be read: {reason}.") from error


class Connection(Closing):
    """Not thread-safe. `open` and `poll` raise `OSError` with the reason when it fails.

    The retained topic `state` is "online" while it lasts. Its last will makes that "offline".

    Args:
        expiry: The seconds that the broker has to acknowledge a message, and to deliver it.
    """

    def __init__(
        self, broker: Broker, client_id: str, tls: ssl.SSLContext | None, expiry: int
    ) -> None:
        self.in_flight: dict[int, InFlight] = {}  # by message id, oldest first
        self._broker = broker
        self._expiry = expiry
        self._window = 0  # until the broker has accepted the login
        self._reason = NO_ANSWER  # what a failure means at this point
        self._expiring = Properties(PacketTypes.PUBLISH)
        self._expiring.MessageExpiryInterval = expiry
        client = self._client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTProtocolVersion.MQTTv5
        )
        client.will_set(f"{broker.topic}/state", "offline", QOS, retain=True)
        client.max_inflight_messages_set(MAX_IN_FLIGHT)
        if broker.user:
            client.username_pw_set(broker.user, os.environ.get(PASSWORD_VARIABLE))
        if tls:
            client.tls_set_context(tls)
        client.on_socket_open = _tune_socket
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish

    @property
    def has_room(self) -> bool:
        """Whether a message may be published now."""
        return len(self.in_flight) < self._window

    def open(self) -> None:
        """Connect, and wait until the broker has accepted the login."""
        try:
            self._client.connect(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
            ) from error
        except (ssl.SSLError, ConnectionResetError) as error:
            raise ConnectionError(f"the TLS handshake fails ({error}). Check the port") from error
        while not self._window:
            self.poll(1)
        self.publish("state", b"online", True, lambda reason: None)

    def publish(self, name: str, payload: bytes, is_retained: bool, settle: Settle) -> None:
        """Send a message to a topic below the broker's. One that is not retained expires."""
        properties = None if is_retained else self._expiring
        topic = f"{self._broker.topic}/{name}"
        message = self._client.publish(topic, payload, QOS, is_retained, properties)
        self.in_flight[message.mid] = InFlight(time.monotonic() + self._expiry, settle)

    def poll(self, seconds: float) -> None:
        """Read and write what is due, waiting at most this long for the broker."""
        now = time.monotonic()
        waiting = len(self.in_flight)
        if self._client.loop(seconds) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise ConnectionError(self._reason)
        oldest = next(iter(self.in_flight.values()), None)
        if oldest and oldest.deadline < now and len(self.in_flight) == waiting:
            raise TimeoutError(f"it has not answered for {self._expiry} s")

    def close(self) -> None:
        """Disconnect without waiting."""
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
        if stuck := self._client.socket():
            stuck.close()

    def _on_connect(
        self, _client: Client, _data: Any, _flags: Any, code: ReasonCode, offer: Properties | None
    ) -> None:
        if not code.is_failure:
            self._window = min(getattr(offer, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT)
            self._reason = "the connection is lost"
        elif str(code) in REFUSED_LOGINS:
            self._reason = (
                f"it refuses the login. Check the user in the URL, and {PASSWORD_VARIABLE}"
            )
        else:
            self._reason = f"it refuses the MQTT 5 connection ({code})"

    def _on_disconnect(
        self, _client: Client, _data: Any, flags: Any, code: ReasonCode, _more: Any
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._reason = f"it has ended the connection ({code})"

    def _on_publish(
        self, _client: Client, _data: Any, mid: int, code: ReasonCode, _more: Any
    ) -> None:
        self.in_flight.pop(mid).settle(f"it refuses them ({code})" if code.is_failure else None)


def _tune_socket(_client: Client, _data: Any, connected: Any) -> None:
    """Send each message at once. On closing, discard what the kernel would go on retransmitting."""
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
