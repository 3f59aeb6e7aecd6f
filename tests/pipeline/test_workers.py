"""Tasks shared between this process and workers."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from elnas.errors import ElnasError
from elnas.pipeline import workers
from elnas.pipeline.workers import WorkerOptions, WorkerPool

TWO = WorkerOptions(workers=2)
UNGUARDED_SCRIPT = """
import functools, os, time
from elnas.pipeline import workers
from elnas.pipeline.workers import WorkerOptions

def announce_and_sleep(seconds):
    print("worker", flush=True)
    time.sleep(seconds)

print("script", flush=True)
workers.START_DELAY_SECONDS = 0
with workers.WorkerPool(WorkerOptions(workers=2)) as pool:
    pool.start([functools.partial(announce_and_sleep, 600)])
    time.sleep(600)
"""


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "START_DELAY_SECONDS", 0)


@contextmanager
def started(function, arguments):
    with WorkerPool(TWO) as pool:
        pool.start(partial(function, argument) for argument in arguments)
        yield pool


def wait_for(name):
    deadline = time.monotonic() + 120
    while not Path(name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_quick_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(workers, "START_DELAY_SECONDS", 600)
    with started(lambda _: os.getpid(), range(3)) as work:
        assert work.results() == [os.getpid()] * 3


def test_a_worker_and_this_process_share_the_tasks(eager):
    def meet(number):
        Path(f"{number}.started").touch()
        wait_for(f"{1 - number}.started")
        return number, os.getpid()

    with started(meet, [0, 1]) as work:
        numbers, processes = zip(*work.results(), strict=True)
    assert numbers == (0, 1)
    assert len(set(processes)) == 2


def test_the_task_of_a_worker_that_dies_runs_here(eager):
    parent = os.getpid()

    def die_in_worker(number):
        if os.getpid() != parent:
            Path("died").touch()
            os._exit(9)
        return number

    with started(die_in_worker, [7]) as work:
        wait_for("died")
        assert work.results() == [7]


def test_a_workers_error_reaches_the_caller(eager):
    def refuse(_):
        Path("started").touch()
        raise ElnasError("Fix this.")

    with started(refuse, [0]) as work, pytest.raises(ElnasError, match="Fix this"):
        wait_for("started")
        work.results()


def test_a_script_needs_no_guard_and_its_workers_end_when_it_is_killed():
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True) as run:
        try:
            assert [run.stdout.readline(), run.stdout.readline()] == ["script\n", "worker\n"]
        finally:
            run.kill()
        assert run.communicate(timeout=120)[0] == ""  # the pipe closes once the worker is gone
