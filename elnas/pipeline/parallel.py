"""Shares long, independent tasks between this process and helper processes.

The helpers are loky's, which never import `__main__`, so a script needs no guard and a notebook
works. Starting one costs seconds of imports, so this process works too, and a job that is over
quickly starts none.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import ExitStack
from pickle import PicklingError
from typing import Generic, TypeVar

from joblib import cpu_count
from joblib.externals import loky

from elnas.pipeline.workers import WorkerOptions, open_pool
from elnas.progress import log

Task = TypeVar("Task")
Result = TypeVar("Result")

PATIENCE_SECONDS = 2.0  # that this process works alone before helpers start
MOST_DEFAULT_WORKERS = 8  # each holds its own training windows in memory
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def process_count(workers: WorkerOptions | None) -> int:
    """Return how many local processes may work at once: as given, else one a core."""
    if workers and "workers" in workers.model_fields_set:
        return workers.workers
    return min(cpu_count(), MOST_DEFAULT_WORKERS)


class SharedWork(Generic[Task, Result]):
    """Tasks that helpers work on during a `with` block. Leaving the block stops the helpers.

    The caller may do work of its own first, and joins in when it asks for the `results`. The
    `noun` names a task in the log.
    """

    def __init__(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        workers: WorkerOptions | None = None,
        noun: str = "task",
    ) -> None:
        self._function = function
        self._tasks = tasks
        self._workers = workers
        self._noun = noun
        self._futures: list[Future[Result]] = [Future() for _ in tasks]
        self._waiting = deque(range(len(tasks)))
        self._ended = threading.Event()
        self._lock = threading.Lock()  # no helper starts while the others are being stopped
        self._cleanup = ExitStack()

    def __enter__(self) -> "SharedWork[Task, Result]":
        if self._workers and self._workers.cluster:
            cluster = self._cleanup.enter_context(open_pool(self._workers)).executor
            assert cluster is not None
            self._futures = [cluster.submit(self._function, task) for task in self._tasks]
            self._waiting.clear()
        for future in self._futures:
            future.add_done_callback(self._log_progress)
        for _ in range(min(process_count(self._workers) - 1, len(self._waiting))):
            threading.Thread(target=self._feed_helper, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._ended.set()
            self._cleanup.close()

    def results(self) -> list[Result]:
        """Do the tasks that no helper has taken, and return all results in the tasks' order."""
        while not all(future.done() for future in self._futures):
            index = self._take()
            if index is None:
                wait(self._futures, timeout=0.2)  # a helper that dies hands its task back
            else:
                self._futures[index].set_result(self._function(self._tasks[index]))
        return [future.result() for future in self._futures]

    def _log_progress(self, _: object) -> None:
        if not self._ended.is_set():
            done = sum(future.done() for future in self._futures)
            log.info(f"Finished {self._noun} {done} of {len(self._futures)}.")

    def _take(self) -> int | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _feed_helper(self) -> None:
        """Hand one helper a task at a time, until none is left or the helper fails."""
        if self._ended.wait(PATIENCE_SECONDS) or not (helper := self._start_helper()):
            return
        while not self._ended.is_set() and (index := self._take()) is not None:
            try:
                result = helper.submit(self._function, self._tasks[index]).result()
            except (BrokenExecutor, PicklingError) as error:
                log.debug(f"A helper process failed, so its task runs here: {error}")
                self._waiting.appendleft(index)
                return
            except Exception as error:
                self._futures[index].set_exception(error)
            else:
                self._futures[index].set_result(result)

    def _start_helper(self) -> loky.ProcessPoolExecutor | None:
        """Return a process that has imported the function, or None if none is needed or starts."""
        # loky replaces a helper that a fit has grown by 300 MB. No work is lost, but it warns.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        try:
            with self._lock:
                if self._ended.is_set() or not self._waiting:
                    return None
                helper = loky.ProcessPoolExecutor(
                    1, initializer=_become_helper, initargs=(os.getpid(),), env=ONE_THREAD
                )
                self._cleanup.callback(helper.shutdown, kill_workers=True)
                imported = helper.submit(callable, self._function)
            imported.result()
        except Exception as error:  # a daemon may have no children; this process then does all
            log.debug(f"No helper process starts: {error}")
            return None
        return helper


def _become_helper(parent: int) -> None:
    """Leave the terminal and Ctrl-C to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115, PTH123  (for the life of the process)

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
