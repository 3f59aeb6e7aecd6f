"""Runs a step in a process of its own, so that a crash in a driver ends only that step."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Literal

from elnas.errors import ElnasError, optional_imports
from elnas.progress import log
from elnas.records import Frozen

Work = Callable[[], dict[str, Any]]
STDOUT = 1
STDERR = 2


class NotApplicable(Exception):
    """The step cannot be tried on this machine, for the reason in the message."""


class Step(Frozen):
    """How one step went."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    seconds: float = 0.0
    reason: str | None = None  # why it failed or was skipped
    traceback: str | None = None  # where the cause is a bug
    result: dict[str, Any] | None = None


def run_isolated(name: str, work: Work) -> Step:
    """Return the outcome of `work`, however that ends.

    On Linux the child is forked, and so cannot use a GPU if the caller has already done so.
    """
    log.info(f"Trying the step {name}.")
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(name, work, sender), daemon=True)  # type: ignore[attr-defined]
    start = time.perf_counter()
    child.start()
    sender.close()
    with receiver:
        try:
            step = receiver.recv()
        except EOFError:
            child.join()
            step = Step(name=name, status="failed", reason=_cause_of_death(child.exitcode))
    child.join()
    return step.model_copy(update={"seconds": round(time.perf_counter() - start, 2)})


def _report(name: str, work: Work, sender: Connection) -> None:
    os.dup2(STDERR, STDOUT)  # what a library prints must not end up in the report's JSON
    faulthandler.enable(STDERR)
    try:
        with optional_imports():
            step = Step(name=name, status="passed", result=work())
    except NotApplicable as reason:
        step = Step(name=name, status="skipped", reason=str(reason))
    except ElnasError as error:
        step = Step(name=name, status="failed", reason=str(error))
    except Exception as error:
        calls = traceback.format_exc()
        step = Step(name=name, status="failed", reason=repr(error), traceback=calls)
    sender.send(step)


def _cause_of_death(code: int) -> str:
    cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    return f"Its process died ({cause}). Add what it printed on stderr to a bug report."
