"""The Train button: runs `elnas run` in a subprocess, and reads its progress and results."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from elnas.errors import Option
from elnas.progress import PROGRESS_VARIABLE
from elnas.records import Frozen

# A run's files. They are named here because importing `pipeline.run` loads torch.
METRICS, REPORT, MODEL = "metrics.json", "report.html", "model.onnx"
PROGRESS_LINE = re.compile(r"(.+): (\d+)%")
PADDING = " \r\n─│╭╮╰╯"  # with the frame that Typer draws around a usage error
LOG_LINES = 200
STOP_SECONDS = 5  # between asking a run to stop and killing it
NICENESS = 10  # so that painting stays quick during a run

Status = Literal["idle", "running", "finished", "failed", "cancelled"]


def as_arguments(options: Frozen) -> list[str]:
    """Return the options that the user set, as arguments of a command."""
    arguments = []
    for name, value in options.model_dump(exclude_defaults=True).items():
        flag = Option(name).as_flag()
        arguments.append(flag if value is True else f"{flag}={value}")
    return arguments


class RunProcess:
    """At most one `elnas run` at a time, into one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._status: Status = "idle"
        self._process: subprocess.Popen[str] | None = None
        self._follower = threading.Thread()
        self._log: deque[str] = deque(maxlen=LOG_LINES)
        self._stage: tuple[str, int | None] = ("", None)  # with its percentage, if it has one
        self._started = 0.0
        self.result = self._read_result(revision=0)

    @property
    def is_running(self) -> bool:
        return self._follower.is_alive()

    def start(self, inputs: Sequence[Path], options: Sequence[str], revision: int) -> None:
        """Start `elnas run`. It replaces an earlier run in the folder when it finishes.

        `revision` is that of the labels, which the result will name.
        """
        names = [f"./{path}" if str(path).startswith("-") else str(path) for path in inputs]
        arguments = ["run", *names, *options, f"--output={self.folder}", "--overwrite"]
        self._process = process = subprocess.Popen(
            [sys.executable, "-m", "elnas", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ
            | {PROGRESS_VARIABLE: "1", "PYTHONIOENCODING": "utf-8", "COLUMNS": "999"},
            start_new_session=True,  # so that its workers can be stopped with it
        )
        with suppress(OSError, AttributeError):  # Windows has no such call
            os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
        self._log.clear()
        self._log.append(f"$ {shlex.join(['elnas', *arguments])}")
        self._status, self._stage, self._started = "running", ("Starting", None), time.monotonic()
        self._follower = threading.Thread(
            target=self._follow, args=[process, revision], daemon=True
        )
        self._follower.start()

    def cancel(self) -> None:
        """Stop the run and its workers, and wait for that. The last finished run stays."""
        process = self._process
        if process is None or not self.is_running:
            return
        self._status = "cancelled"
        for is_forced in (False, True):
            if not self.is_running:
                break
            with suppress(ProcessLookupError):
                if hasattr(os, "killpg"):
                    os.killpg(process.pid, signal.SIGKILL if is_forced else signal.SIGTERM)
                else:
                    process.kill()
            self._follower.join(STOP_SECONDS)

    def state(self) -> dict[str, Any]:
        """Return what the page shows of the current run and of the last finished one."""
        stage, percent = self._stage
        return {
            "status": self._status,
            "stage": stage,
            "percent": percent,
            "seconds": round(time.monotonic() - self._started) if self.is_running else None,
            "log": list(self._log),
            "result": self.result,
        }

    def _follow(self, process: "subprocess.Popen[str]", revision: int) -> None:
        with process:
            for line in filter(None, (text.strip(PADDING) for text in process.stderr or ())):
                if progress := PROGRESS_LINE.fullmatch(line):
                    self._stage = progress[1], int(progress[2])
                else:
                    self._stage = line, None
                    self._log.append(line)
        if process.returncode == 0:
            self.result = self._read_result(revision)
            self._status = "finished"
        elif self._status != "cancelled":
            if process.returncode < 0:
                self._stage = f"It was killed by signal {-process.returncode}.", None
            self._status = "failed"

    def _read_result(self, revision: int) -> dict[str, Any] | None:
        try:
            metrics = json.loads((self.folder / METRICS).read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(metrics, dict) or "model" not in metrics:
            return None
        return {
            "version": str((self.folder / METRICS).stat().st_mtime_ns),
            "revision": revision,
            "macroF1": metrics.get("macro_f1"),
            "interval": metrics.get("intervals", {}).get("macro_f1"),
            "verdict": metrics.get("leakage", {}).get("verdict"),
            "unscored": metrics.get("unscored"),
        }
