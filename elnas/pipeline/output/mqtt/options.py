"""The broker's address and login, and how long a record may wait for it."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import ConfigDict, Field, model_validator

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.records import Frozen

PASSWORD_VARIABLE = "ELNAS_MQTT_PASSWORD"
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_TOPIC = "elnas"
NOT_IN_TOPICS = re.compile(r"^\$|[+#\x00-\x1f]")


class Broker(NamedTuple):
    """The parts of an MQTT URL."""

    host: str
    port: int
    uses_tls: bool
    user: str | None
    topic: str  # the records go to topics below it

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class MqttOptions(Frozen):
    """Where a stream's objects and status are published."""

    model_config = ConfigDict(title="MQTT")

    mqtt: str | None = Field(
        None,
        description="Publish objects and status under mqtt://USER@HOST:PORT/TOPIC, or mqtts:// "
        f"for TLS. Only HOST is needed. A password goes in {PASSWORD_VARIABLE}.",
    )
    mqtt_ca: Path | None = Field(
        None, description="Trust the certificates in this PEM file, and not the system's."
    )
    mqtt_expiry: int = Field(
        1, ge=1, le=3600, description="Drop a record that has waited for this many seconds."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> "MqttOptions":
        if self.mqtt is None:
            refuse_unused(self.model_fields_set - {"mqtt"}, "without ", Option("mqtt"))
        elif not parse_url(self.mqtt).uses_tls and self.mqtt_ca:
            raise ElnasError(Option("mqtt_ca"), " is for TLS. Begin the URL with mqtts://.")
        return self


def parse_url(url: str) -> Broker:
    """Return the broker that a URL names. No error quotes the URL, which may hold a password."""
    if re.match(r"[^/]*//[^:]*:.*@", url):
        raise ElnasError(
            Option("mqtt"),
            " has a password in it, which process lists and logs would show. Give only the user, "
            f"and set the environment variable {PASSWORD_VARIABLE}.",
        )
    try:
        parts = urlsplit(url)
        port = parts.port or DEFAULT_PORTS.get(parts.scheme)
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError:
        raise _bad_url("has a malformed host or port") from None
    if parts.scheme not in DEFAULT_PORTS:
        raise _bad_url("does not begin with mqtt:// or mqtts://")
    if not (host and port):
        raise _bad_url("has no host")
    topic = unquote(parts.path).strip("/") or DEFAULT_TOPIC
    if "?" in url or "#" in url or NOT_IN_TOPICS.search(topic):
        raise _bad_url("has a topic with +, #, ? or a leading $")
    user = unquote(parts.username) if parts.username else None
    return Broker(host, port, parts.scheme == "mqtts", user, topic)


def _bad_url(fault: str) -> ElnasError:
    return ElnasError(Option("mqtt"), f" {fault}. Expected a URL such as mqtt://broker:1883/line1.")
