"""Races between contenders: functions that do some work, and say how much."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from elnas.pipeline.output.map_files import map_scene
from elnas.runtime.mapper import Mapper

Contender = Callable[[], float]
Key = TypeVar("Key")


def race(entries: Mapping[Key, Contender], rounds: int) -> dict[Key, float]:
    """Return each one's median rate, over rounds in which they take turns after a warm-up."""
    rates: dict[Key, list[float]] = {name: [] for name in entries}
    for _ in range(rounds + 1):
        for name, work in entries.items():
            start = time.perf_counter()
            rates[name].append(work() / (time.perf_counter() - start))
    return {name: float(np.median(values[1:])) for name, values in rates.items()}


def pinned_to(cores: Sequence[int], work: Contender) -> Contender:
    """The work with the whole process on these cores."""

    def pin(allowed: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):  # a stream's reader has just ended
                os.sched_setaffinity(int(thread.name), allowed)

    def pinned() -> float:
        before = os.sched_getaffinity(0)
        pin(cores)
        try:
            return work()
        finally:
            pin(before)

    return pinned


def side_by_side(workers: Sequence[Contender]) -> Contender:
    pool = ThreadPoolExecutor(len(workers))
    return lambda: sum(pool.map(lambda worker: worker(), workers))


def repeated(
    step: Callable[[], object], count: int, amount: float, wait: Callable[[], object] = lambda: None
) -> Contender:
    """So many steps of this amount each, and then a wait for any that were only queued."""

    def work() -> float:
        for _ in range(count):
            step()
        wait()
        return count * amount

    return work


def end_to_end(mapper: Mapper, scene: Path, **options: Any) -> Contender:
    """From a file to a GeoTIFF, with its checks and its summary. `options` are `map_scene`'s."""

    def work() -> float:
        summary = map_scene(mapper, scene, scene.with_name("map.tif"), **options)
        return summary.rows * summary.cols

    return work
