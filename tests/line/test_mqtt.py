"""Publishing to a real Mosquitto, which each test starts on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import elnas
from benchmarks.mosquitto import HOST, PROGRAM, Mosquitto, Subscriber, wait_until
from elnas.errors import ElnasError
from elnas.pipeline.output.mqtt import publisher as publishing
from elnas.pipeline.output.mqtt.options import PASSWORD_VARIABLE, MqttOptions, parse_url
from elnas.pipeline.output.mqtt.publisher import Publisher
from tests.belts import records_of
from tests.helpers import refused, write_envi
from tests.runtime.test_live import CUBE, TRUTH, Running, write_model

PATIENT = 60  # seconds of expiry, so that a busy machine loses no record
SECRET = "s3cret/with@signs"


@pytest.fixture
def start(monkeypatch):
    """A function that starts a broker with these settings, and a subscriber to all its topics."""
    if not (PROGRAM or os.environ.get("ELNAS_REQUIRE_BROKER")):
        pytest.skip("Mosquitto is not installed")
    monkeypatch.setattr(publishing, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(publishing, "PATIENCE_SECONDS", PATIENT)
    with ExitStack() as stack:

        def started(*settings):
            broker = stack.enter_context(Mosquitto(Path(), *settings))
            return broker, stack.enter_context(Subscriber(broker))

        yield started


def received(subscriber, topic="elnas/objects"):
    return [json.loads(payload) for payload in subscriber.payloads[topic]]


def wait_for_state(subscriber, state, topic="elnas/state"):
    wait_until(lambda: subscriber.payloads[topic][-1:] == [state.encode()], f"the state {state}")


def stream_to(url, **options):
    """Stream the belt, which must leave whole; gives its records and its last status."""
    records = []
    statuses = []
    stream = elnas.load(write_model(), threads=1).stream(
        CUBE,
        mqtt=url,
        mqtt_expiry=PATIENT,
        objects=records.append,
        status=statuses.append,
        **options,
    )
    assert np.array_equal(list(stream), TRUTH)
    return records, statuses[-1]


def test_the_command_publishes_what_it_writes_and_leaves_its_status_and_state_retained(start):
    broker, subscriber = start()
    write_model()
    options = f"--mqtt {broker.url}/hall/1 --mqtt-expiry {PATIENT} --objects o.jsonl --pitch 2"
    with Running(*options.split(), "--status", "s.jsonl", "--spectrum") as command:
        wait_for_state(subscriber, "online", "hall/1/state")
        command.send(CUBE)
        assert np.array_equal(command.lines(60), TRUTH)
    wait_for_state(subscriber, "offline", "hall/1/state")
    assert received(subscriber, "hall/1/objects") == records_of("o.jsonl")
    assert received(subscriber, "hall/1/status") == records_of("s.jsonl")
    assert not any(records_of("s.jsonl")[-1]["lost_records"].values())
    with Subscriber(broker, "late") as late:
        wait_until(lambda: len(late.payloads) == 2, "the retained messages")
    assert late.payloads["hall/1/state"] == [b"offline"]
    assert received(late, "hall/1/status") == records_of("s.jsonl")[-1:]


def test_a_killed_command_leaves_its_last_will(start):
    broker, subscriber = start()
    write_model()
    command = Running("--mqtt", broker.url, "--status-seconds", "0.1", "--min-pixels", "2")
    try:
        wait_until(lambda: received(subscriber, "elnas/status"), "a status")
    finally:
        command.process.kill()
        command.process.communicate()
    wait_for_state(subscriber, "offline")
    assert "lines_in" not in command.errors.read_text()


def test_python_publishes_without_callbacks(start):
    broker, subscriber = start()
    model = elnas.load(write_model())
    list(model.stream(CUBE, mqtt=broker.url, mqtt_expiry=PATIENT, reject="PVC>10%"))
    wait_for_state(subscriber, "offline")
    records = received(subscriber)
    assert all(record.pop("time") for record in records)
    assert records == model.objects(CUBE, reject="PVC>10%")
    assert received(subscriber, "elnas/status")[-1]["objects"] == len(records)


def test_a_failing_status_callback_does_not_silence_the_broker(start):
    broker, subscriber = start()
    options = {"mqtt": broker.url, "mqtt_expiry": PATIENT, "status_seconds": 0.01}
    stream = elnas.load(write_model()).stream(CUBE, status=lambda record: 1 / 0, **options)
    next(stream)
    wait_until(lambda: len(received(subscriber, "elnas/status")) > 2, "further status records")
    stream.close()
    wait_for_state(subscriber, "offline")


def test_an_absent_broker_costs_no_line_and_every_record_is_counted(start, caplog):
    broker, _ = start()
    broker.close()
    records, status = stream_to(broker.url)
    assert status["lost_records"]["mqtt_objects"] == len(records) > 0
    assert status["lost_records"]["objects"] == 0
    assert f"{broker.port} is offline: Connection refused" in caplog.text


def test_a_broker_that_hangs_holds_up_neither_the_lines_nor_the_end(start, monkeypatch):
    monkeypatch.setattr(publishing, "PATIENCE_SECONDS", 0.1)
    broker, _ = start()
    broker.process.send_signal(signal.SIGSTOP)
    records, status = stream_to(broker.url)
    assert status["lost_records"]["mqtt_objects"] == len(records)


def test_after_a_kill_it_reconnects_and_sends_nothing_stale(start, caplog):
    broker, subscriber = start()
    broker.save_sessions()
    with Publisher(MqttOptions(mqtt=broker.url, mqtt_expiry=PATIENT)) as publisher:
        objects = publisher.objects
        objects.write({"n": number} for number in range(1, 51))
        objects.flush()
        wait_until(lambda: len(received(subscriber)) == 50, "the first records")
        broker.process.send_signal(signal.SIGSTOP)
        objects.write({"n": number} for number in range(51, 101))
        wait_until(lambda: len(objects.queue) < 50, "records in flight")
        broker.close()
        wait_until(lambda: objects.outage, "the outage")
        objects.write({"n": number} for number in range(101, 151))
        broker.start()
        wait_until(lambda: not objects.outage, "a new connection")
        objects.write({"n": number} for number in range(151, 201))
    wait_for_state(subscriber, "offline")
    assert [record["n"] for record in received(subscriber)] == [*range(1, 51), *range(151, 201)]
    assert objects.lost == 100
    assert "has lost 100 of the objects: no. 51 to 150." in caplog.text


def test_a_stalled_broker_is_given_up_and_the_queue_is_bounded(start, monkeypatch, caplog):
    monkeypatch.setattr(publishing, "QUEUED_BYTES", 1000)
    broker, subscriber = start()
    with Publisher(MqttOptions(mqtt=broker.url)) as publisher:
        objects = publisher.objects
        wait_for_state(subscriber, "online")
        broker.process.send_signal(signal.SIGSTOP)
        objects.write({"n": number} for number in range(1000, 2000))
        assert len(objects.queue) <= 101
        wait_until(lambda: objects.outage, "the outage")
    assert objects.lost == 1000
    assert "has not answered for 1 s" in caplog.text


def test_a_record_that_has_waited_too_long_is_dropped(start):
    broker, subscriber = start()
    publisher = Publisher(MqttOptions(mqtt=broker.url))
    publisher.objects.write([{"n": 1}])
    time.sleep(1.1)
    with publisher:
        wait_for_state(subscriber, "online")
        publisher.objects.write([{"n": 2}])
    wait_for_state(subscriber, "offline")
    assert (received(subscriber), publisher.objects.lost) == ([{"n": 2}], 1)


def test_the_broker_does_not_keep_an_old_record_for_an_absent_subscriber(start):
    broker, subscriber = start()
    subscriber.close()
    with Publisher(MqttOptions(mqtt=broker.url)) as publisher:
        publisher.objects.write([{"n": 1}])
    time.sleep(2.1)  # Mosquitto counts whole seconds
    with Subscriber(broker) as returned:
        wait_for_state(returned, "offline")
    assert (received(returned), publisher.objects.lost) == ([], 0)


def test_a_login_takes_its_password_from_the_environment(start, monkeypatch, caplog):
    subprocess.run(["mosquitto_passwd", "-b", "-c", "users", "a@plant", SECRET], check=True)
    broker, subscriber = start("password_file users")
    url = f"mqtt://a%40plant@{HOST}:{broker.port}"
    monkeypatch.setenv(PASSWORD_VARIABLE, f"{SECRET}?")
    records, status = stream_to(url)
    assert status["lost_records"]["mqtt_objects"] == len(records)
    assert f"refuses the login. Check the user in the URL, and {PASSWORD_VARIABLE}" in caplog.text
    monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    records, _ = stream_to(url)
    wait_for_state(subscriber, "offline")
    assert received(subscriber) == records
    assert SECRET not in caplog.text + str(subscriber.payloads)


def test_records_that_the_brokers_rules_forbid_are_lost(start, caplog):
    Path("rules").write_text("topic write elnas/status\ntopic write elnas/state\n")
    broker, _ = start("allow_anonymous true\nacl_file rules")
    records, status = stream_to(broker.url)
    assert status["lost_records"]["mqtt_objects"] == len(records)
    assert "it refuses them (Not authorized)" in caplog.text


def start_with_tls(start, name):
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        f"-out ca.pem -subj /CN=broker -addext subjectAltName={name}"
    )
    subprocess.run(request.split(), check=True, capture_output=True)
    return start("allow_anonymous true\ncertfile ca.pem\nkeyfile key.pem")


def test_records_go_through_tls(start):
    broker, subscriber = start_with_tls(start, f"IP:{HOST}")
    records, _ = stream_to(f"mqtts://{HOST}:{broker.port}", mqtt_ca="ca.pem")
    wait_for_state(subscriber, "offline")
    assert received(subscriber) == records


@pytest.mark.parametrize(("name", "trusted"), [(f"IP:{HOST}", None), ("DNS:other", "ca.pem")])
def test_a_certificate_must_be_trusted_and_name_the_host(start, caplog, name, trusted):
    broker, _ = start_with_tls(start, name)
    records, status = stream_to(f"mqtts://{HOST}:{broker.port}", mqtt_ca=trusted)
    assert status["lost_records"]["mqtt_objects"] == len(records)
    assert "its certificate is not trusted" in caplog.text


def test_a_scheme_that_does_not_suit_the_port_is_pointed_out(start, caplog):
    broker, _ = start_with_tls(start, f"IP:{HOST}")
    stream_to(broker.url)
    assert "whether it takes mqtt:// or mqtts://" in caplog.text
    stream_to(f"mqtts://{HOST}:{broker.open_port}")
    assert "the TLS handshake fails" in caplog.text


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("mqtt://plc", ("plc", 1883, False, None, "elnas")),
        ("mqtts://me@PLC/a/line%201/", ("plc", 8883, True, "me", "a/line 1")),
        ("mqtt://[::1]:99/x", ("::1", 99, False, None, "x")),
    ],
)
def test_a_url_names_the_broker_and_the_topic(url, parts):
    assert parse_url(url) == parts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"--mqtt mqtt://me:{SECRET}@{HOST}", PASSWORD_VARIABLE),
        (f"--mqtt mqtt://me@plant:{SECRET}@{HOST}", PASSWORD_VARIABLE),
        (f"--mqtt me:{SECRET}@{HOST}", "Expected a URL such as"),
        (f"--mqtt {HOST}:1883", "does not begin with mqtt://"),
        ("--mqtt mqtt:///line", "has no host"),
        (f"--mqtt mqtt://{HOST}:port", "malformed host or port"),
        ("--mqtt mqtt://a..b", "malformed host or port"),
        (f"--mqtt mqtt://{HOST}/line/#", "has a topic with"),
        (f"--mqtt mqtt://{HOST}/+/x", "has a topic with"),
        (f"--mqtt mqtt://{HOST} --mqtt-ca x.hdr", "mqtts://"),
        (f"--mqtt mqtts://{HOST} --mqtt-ca x.hdr", "no PEM certificate"),
        (f"--mqtt mqtts://{HOST} --mqtt-ca none.pem", "No such file"),
        ("--mqtt-expiry 5", "without --mqtt"),
    ],
)
def test_bad_options_are_refused_without_showing_a_password(arguments, message):
    write_model()
    write_envi("x.img", CUBE)
    shown = refused(f"infer - --header x.hdr --engine model.onnx {arguments}")
    assert message in shown
    assert "s3cret" not in shown


def test_files_are_not_published(toy):
    assert "for a stream" in refused(f"infer scene.npy --engine model.onnx --mqtt mqtt://{HOST}")


def test_a_missing_extra_is_named(monkeypatch):
    for name in ("connection", "publisher"):
        monkeypatch.delitem(sys.modules, f"elnas.pipeline.output.mqtt.{name}")
    monkeypatch.setitem(sys.modules, "paho.mqtt.client", None)
    with pytest.raises(ElnasError, match=r'pip install "\.\[mqtt\]"'):
        elnas.load(write_model()).stream(CUBE, mqtt=f"mqtt://{HOST}")
