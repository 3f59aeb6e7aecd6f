"""What `--objects` costs a stream, on a belt that brings 1,000 pieces a second at full speed.

Each stream runs with and without objects in turn, on one core. Rates are lines for each second of
processor time, and the cost is the median over the rounds.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import elnas
from benchmarks import belts
from benchmarks.common import RUNS, print_table, remembered
from elnas.pipeline.engines import open_backend
from elnas.pipeline.live import infer_stream
from elnas.runtime.mapper import Mapper
from elnas.runtime.options import EngineOptions, Sensor

COLS = 1024
ROWS = {200: 1200, 20: 4800}  # by the number of bands
PIECES_A_SECOND = 1000
WAYS = {"Command": 32, "Command, `--batch 1`": 1, "Python": 32, "Python, `batch=1`": 1}

Contender = Callable[[bool], int]  # streams with or without objects, and says how many it found


def command(model: Path, lines: np.ndarray, batch: int, folder: Path) -> Contender:
    """From a cached file to bytes, and to records that are flushed as they come."""
    mapper = Mapper(open_backend(model, EngineOptions(threads=1)))
    header = belts.write_header(folder / "belt.hdr", COLS, lines.shape[1])
    lines.tofile(folder / "belt.raw")

    def stream(has_objects: bool) -> int:
        records = folder / "objects.jsonl" if has_objects else None
        with (folder / "belt.raw").open("rb") as source, Path(os.devnull).open("wb") as sink:
            pipes = header, source, sink
            infer_stream(
                mapper, *pipes, sensor=Sensor(batch=batch), overwrite=True, objects=records
            )
        return records.read_bytes().count(b"\n") if records else 0

    return stream


def python(model: Path, lines: np.ndarray, batch: int) -> Contender:
    """Through `Model.stream`, which never takes more lines at once than its batch."""
    loaded = elnas.load(model, threads=1)

    def stream(has_objects: bool) -> int:
        records: list[object] = []
        receiver = records.append if has_objects else None
        for _ in loaded.stream(lines.swapaxes(1, 2), batch=batch, objects=receiver):
            pass
        return len(records)

    return stream


def seconds_of(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(bands: int, way: str, rounds: int) -> dict[str, float]:
    """Return both rates, the cost, and the pieces a second that the stream with objects had."""
    model = belts.model_file(bands)
    rows = ROWS[bands]
    with tempfile.TemporaryDirectory() as folder:

        def contender(pieces: int) -> Contender:
            lines = belts.capture(belts.scatter(rows, COLS, pieces), bands)
            if way.startswith("Python"):
                return python(model, lines, WAYS[way])
            return command(model, lines, WAYS[way], Path(folder))

        trial = partial(contender(rows // 4), True)
        stream = contender(round(1.1 * PIECES_A_SECOND * min(seconds_of(trial) for _ in range(2))))
        found = stream(True)
        turns = [
            [seconds_of(partial(stream, flag)) for flag in (False, True)] for _ in range(rounds)
        ]
    plain, with_objects = np.array(turns).T
    return {
        "plain": rows / float(np.median(plain)),
        "with_objects": rows / float(np.median(with_objects)),
        "pieces": found / float(np.median(with_objects)),
        "cost": 1 - float(np.median(plain / with_objects)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    table = []
    for bands in ROWS:
        for index, way in enumerate(WAYS):
            path = RUNS / "objects" / f"{bands}-{index}-{rounds}.json"
            found = remembered(path, measure, bands, way, rounds)
            rates = (f"{found[key]:,.0f}" for key in ("plain", "with_objects", "pieces"))
            table.append([way, bands, *rates, f"{found['cost']:.1%}"])
    print_table(
        ["Stream", "Bands", "Lines a second", "With objects", "Pieces a second", "Cost"], table
    )


if __name__ == "__main__":
    main()
