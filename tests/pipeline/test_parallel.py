"""Tasks shared between this process and helpers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from elnas.errors import ElnasError
from elnas.pipeline import parallel
from elnas.pipeline.parallel import SharedWork
from elnas.pipeline.workers import WorkerOptions

TWO = WorkerOptions(workers=2)
UNGUARDED_SCRIPT = """
import os, time
from elnas.pipeline import parallel
from elnas.pipeline.workers import WorkerOptions

def announce_and_sleep(seconds):
    print("helper", flush=True)
    time.sleep(seconds)

print("script", flush=True)
parallel.PATIENCE_SECONDS = 0
with parallel.SharedWork(announce_and_sleep, [600], WorkerOptions(workers=2)):
    time.sleep(600)
"""


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(parallel, "PATIENCE_SECONDS", 0)


def wait_for(name):
    deadline = time.monotonic() + 120
    while not Path(name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_quick_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(parallel, "PATIENCE_SECONDS", 600)
    with SharedWork(lambda _: os.getpid(), range(3), TWO) as work:
        assert work.results() == [os.getpid()] * 3


def test_a_helper_and_this_process_share_the_tasks(eager):
    def meet(number):
        Path(f"{number}.started").touch()
        wait_for(f"{1 - number}.started")
        return number, os.getpid()

    with SharedWork(meet, [0, 1], TWO) as work:
        numbers, processes = zip(*work.results(), strict=True)
    assert numbers == (0, 1)
    assert len(set(processes)) == 2


def test_the_task_of_a_helper_that_dies_runs_here(eager):
    parent = os.getpid()

    def die_in_helper(number):
        if os.getpid() != parent:
            Path("died").touch()
            os._exit(9)
        return number

    with SharedWork(die_in_helper, [7], TWO) as work:
        wait_for("died")
        assert work.results() == [7]


def test_a_helpers_error_reaches_the_caller(eager):
    def refuse(_):
        Path("started").touch()
        raise ElnasError("Mend this.")

    with SharedWork(refuse, [0], TWO) as work, pytest.raises(ElnasError, match="Mend this"):
        wait_for("started")
        work.results()


def test_a_script_needs_no_guard_and_its_helpers_end_when_it_is_killed():
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True) as run:
        try:
            assert [run.stdout.readline(), run.stdout.readline()] == ["script\n", "helper\n"]
        finally:
            run.kill()
        assert run.communicate(timeout=120)[0] == ""  # the pipe closes once the helper is gone
