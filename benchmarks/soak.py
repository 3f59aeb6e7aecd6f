"""Ten million lines through `elnas-infer`, with objects, status, faults, reloads and MQTT.

The lines are narrow, so that it takes minutes. Each episode has one fault and one SIGHUP, of which
every third finds a damaged model. Every line that leaves is compared with the true belt.

The broker is a Mosquitto on loopback. It is killed in mid-stream, and started again a minute later.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import elnas
from benchmarks import belts
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.mosquitto import Mosquitto, Subscriber, wait_until
from elnas.closing import Closing
from elnas.files import write_atomic

COLS = 24
BANDS = 20
EPISODE = 48_000  # lines
FAULT_LINES = 100
FAULTS = ("dropped bytes", "inserted bytes", "frozen", "blank", "lamp")
SILENCE_EVERY = 50  # episodes
LAST_ID = len(belts.MATERIALS) - 1  # the second model adds 1 to it, so that the classes change
NODATA = 255


class Outage(Closing):
    """Kills a broker early in the stream, and starts it again after so many seconds."""

    def __init__(self, broker: Mosquitto, subscriber: Subscriber, seconds: float) -> None:
        self._broker = broker
        self._subscriber = subscriber
        self._restart = threading.Timer(seconds, broker.start)
        broker.save_sessions()

    def before_episode(self, episode: int, episodes: int) -> None:
        """On a fast machine, hold the last episode back until elnas has reconnected."""
        if episode == max(episodes // 8, 1):
            self._broker.close()
            self._restart.start()
        if episode == episodes - 1:
            self._restart.join()
            self.wait_for_states(b"online", 2)

    def wait_for_states(self, state: bytes, count: int) -> None:
        states = self._subscriber.payloads["elnas/state"]
        wait_until(lambda: len(states) >= count and states[-1] == state, f"the state {state!r}")

    def close(self) -> None:
        self._restart.cancel()


def model_contents() -> list[bytes]:
    """Return two small models of the belt, and a damaged file."""
    kinds = belts.scatter(belts.TRAINING_SIDE, belts.TRAINING_SIDE, 16)
    cube = belts.capture(kinds, BANDS).swapaxes(1, 2)
    contents = []
    for index, labels in enumerate([kinds, kinds + (kinds == LAST_ID)]):
        path = RUNS / "soak" / f"{index}.onnx"
        if not path.exists():
            elnas.fit(cube, labels, background=0, radius=1, effort=0.2, width=16).save(path)
        contents.append(path.read_bytes())
    return [*contents, contents[0][:1000]]


def faulty_lines(episode: int) -> slice:
    """Return the lines of an episode that its fault spoils."""
    first = int(np.random.default_rng(episode).integers(EPISODE // 4, EPISODE // 2))
    is_slip = FAULTS[episode % len(FAULTS)].endswith("bytes")
    return slice(first + 1, first + 2) if is_slip else slice(first, first + FAULT_LINES)


def spoiled(lines: np.ndarray, kinds: np.ndarray, episode: int) -> list[Any]:
    """Return the bytes of an episode, in parts."""
    rows = faulty_lines(episode)
    rng = np.random.default_rng(episode)
    data = lines.ravel().view(np.uint8)
    size = lines[0].nbytes
    at = (rows.start - 1) * size + int(rng.integers(size // 2))
    count = int(rng.integers(1, size // 2))  # more would leave it open how many lines there were
    fault = FAULTS[episode % len(FAULTS)]
    if fault == "dropped bytes":
        return [data[:at], data[at + count :]]
    if fault == "inserted bytes":
        return [data[:at], rng.bytes(count), data[at:]]
    replacement = {
        "frozen": lines[[rows.start - 1] * FAULT_LINES],
        "blank": 0 * lines[rows],
        "lamp": belts.capture(kinds[rows], BANDS, light=rng.uniform(0, 0.3)),
    }[fault]
    return [lines[: rows.start], replacement, lines[rows.stop :]]


def feed(
    process: Any,
    folder: Path,
    kinds: np.ndarray,
    models: list[bytes],
    episodes: int,
    outage: Outage,
) -> None:
    """Be the camera and the operator."""
    lines = belts.capture(kinds, BANDS)
    with process.stdin as camera:
        for episode in range(episodes):
            outage.before_episode(episode, episodes)
            for index, part in enumerate(spoiled(lines, kinds, episode)):
                camera.write(part)
                if index == 0 and episode:
                    write_atomic(folder / "model.onnx", models[episode % len(models)])
                    process.send_signal(signal.SIGHUP)
            if episode % SILENCE_EVERY == 1:
                camera.flush()
                wait_for_silence(folder / "status.jsonl")


def wait_for_silence(status: Path) -> None:
    before = status.read_text().count('"silent"')
    while status.read_text().count('"silent"') == before:
        time.sleep(0.1)


def megabytes(pid: int) -> float:
    """Return a process's resident memory."""
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1.024e-3


def soak(episodes: int, outage_seconds: float) -> dict[str, Any]:
    """Return the counts of one run, and the memory after each episode but the last."""
    kinds = belts.scatter(EPISODE, COLS, EPISODE // 48)
    models = model_contents()
    counts: Counter[str] = Counter()
    memory = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(folder))
        subscriber = stack.enter_context(Subscriber(broker))
        outage = stack.enter_context(Outage(broker, subscriber, outage_seconds))
        pool = stack.enter_context(ThreadPoolExecutor(1))
        belts.write_header(folder / "belt.hdr", COLS, BANDS)
        (folder / "model.onnx").write_bytes(models[0])
        options = "--engine model.onnx --objects objects.jsonl --status status.jsonl --batch 256"
        options += f" --mqtt {broker.url}"
        command = [sys.executable, "-m", "elnas", "infer", "-", "--header", "belt.hdr"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        start = time.perf_counter()
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([*command, *options.split()], cwd=folder, stderr=log, **pipes) as run,
        ):
            feeding = pool.submit(feed, run, folder, kinds, models, episodes, outage)
            assert run.stdout is not None
            for episode in range(episodes):
                ids = np.frombuffer(run.stdout.read(kinds.size), np.uint8).reshape(-1, COLS)
                counts += compared(ids, kinds[: len(ids)], faulty_lines(episode))
                if episode < episodes - 1:
                    memory.append(megabytes(run.pid))
            counts["out"] += len(run.stdout.read()) // COLS
            feeding.result()
        if run.returncode:
            raise SystemExit((folder / "log").read_text()[-2000:])
        seconds = time.perf_counter() - start
        outage.wait_for_states(b"offline", 3)
        statuses = (folder / "status.jsonl").read_text().splitlines()
        counts["statuses"] = len(statuses)
        for topic in ("objects", "status"):
            counts[f"received_{topic}"] = len(subscriber.payloads[f"elnas/{topic}"])
    return {**counts, "status": json.loads(statuses[-1]), "memory": memory, "seconds": seconds}


def balance(sent: int, received: int, lost: int) -> str:
    """Return whether a topic's records add up. Those in flight at the kill may count twice."""
    twice = received + lost - sent
    remainder = f" - {twice} in both" if twice > 0 else f" + {-twice} MISSING" if twice else ""
    return f"{sent:,} = {received:,} + {lost:,}{remainder}"


def compared(ids: np.ndarray, truth: np.ndarray, faulty: slice) -> Counter[str]:
    """Count an episode's lines by how they left."""
    is_nodata = (ids == NODATA).all(1)
    is_right = (np.minimum(ids, LAST_ID) == truth).all(1) & ~is_nodata
    return Counter(
        out=len(ids),
        right=int(is_right.sum()),
        nodata=int(is_nodata.sum()),
        wrong=int((~is_right & ~is_nodata).sum()),
        noticed=int(is_nodata[faulty].all()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--outage", type=float, default=60, help="seconds without the broker")
    arguments = parser.parse_args()
    episodes = max(-(-arguments.lines // EPISODE), 3)
    path = RUNS / "soak" / f"{episodes}-{arguments.outage:g}.json"
    found = Counter(remembered(path, soak, episodes, arguments.outage))
    status: Any = found["status"]
    lost = status["lost_records"]
    tenths = np.array_split(np.array(found["memory"]), min(10, episodes - 1))
    rows = [
        ("Lines sent", f"{episodes * EPISODE:,}"),
        ("Lines received", f"{found['out']:,}"),
        ("Of those, equal to the true belt", f"{found['right']:,}"),
        ("Nodata", f"{found['nodata']:,}"),
        ("With a wrong pixel", f"{found['wrong']:,}"),
        ("Faults whose lines all left as nodata", f"{found['noticed']} of {episodes}"),
        ("Reloads taken, and refused", f"{status['reloads']}, {status['refused_reloads']}"),
        ("Objects", f"{status['objects']:,}"),
        ("Seconds without the broker", f"{arguments.outage:g}"),
        (
            "Objects published = received + lost",
            balance(status["objects"], found["received_objects"], lost["mqtt_objects"]),
        ),
        (
            "Status records, likewise",
            balance(found["statuses"], found["received_status"], lost["mqtt_status"]),
        ),
        ("Most memory in each tenth, MB", ", ".join(f"{part.max():.0f}" for part in tenths)),
        ("Seconds", f"{found['seconds']:.0f}"),
    ]
    print_table(["Soak", "Measured"], rows)


if __name__ == "__main__":
    main()
