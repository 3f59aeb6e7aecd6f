"""A real MQTT broker on loopback, and a subscriber to it. The soak and the tests use them."""

import shutil
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from elnas.closing import Closing

PROGRAM = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
HOST = "127.0.0.1"
PATIENCE_SECONDS = 60


def wait_until(condition: Callable[[], object], what: str) -> None:
    """Poll until the condition holds, or raise."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS} s in vain for {what}.")
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


class Mosquitto(Closing):
    """A broker that keeps its files in `folder`. `settings` are lines for the listener at `port`.

    Subscribers have a second listener, which needs no login.
    """

    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        self.open_port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self._folder = folder.absolute()
        self._log = self._folder / "mosquitto.log"
        self._config = self._folder / "mosquitto.conf"
        self._config.write_text(
            "per_listener_settings true\n"
            "user root\n"  # or else root's broker becomes a user who cannot read the folder
            f"persistence true\npersistence_location {self._folder}/\n"
            "max_queued_messages 10000000\n"  # with 0, a denied message ends the connection
            "max_inflight_messages 0\n"
            f"listener {self.open_port} {HOST}\nallow_anonymous true\n"
            f"listener {self.port} {HOST}\n{settings}\n"
        )
        self.start()

    def start(self) -> None:
        """Start the broker, again on the same ports if it was killed."""
        if PROGRAM is None:
            raise FileNotFoundError("This needs Mosquitto. On Debian: apt-get install mosquitto")
        with self._log.open("w") as log:
            self.process = subprocess.Popen([PROGRAM, "-c", self._config], stderr=log)
        wait_until(lambda: " running" in self._log.read_text(), f"the broker of {self._log}")

    def save_sessions(self) -> None:
        """Let the subscriptions outlast a kill, so that a subscriber misses nothing after it."""
        self.process.send_signal(signal.SIGUSR1)
        wait_until((self._folder / "mosquitto.db").exists, "the broker's database")

    def close(self) -> None:
        """Kill the broker."""
        self.process.kill()
        self.process.wait()


class Subscriber(Closing):
    """Collects the payloads of every topic, in a session that the broker keeps while it is away."""

    def __init__(self, broker: Mosquitto, name: str = "subscriber") -> None:
        self.payloads: dict[str, list[bytes]] = defaultdict(list)
        self._is_subscribed = False
        client = self._client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.on_message = self._on_message
        client.on_subscribe = lambda *_: setattr(self, "_is_subscribed", True)
        client.reconnect_delay_set(0.1, 0.1)  # type: ignore[arg-type]  # before records expire
        client.connect(HOST, broker.open_port)
        client.subscribe("#", qos=1)
        client.loop_start()
        wait_until(lambda: self._is_subscribed, "the subscription")

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self.payloads[message.topic].append(bytes(message.payload))
