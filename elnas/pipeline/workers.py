"""Runs independent tasks in this process and worker processes, or on a Dask cluster.

The workers are loky's, which never import `__main__`, so a script needs no guard and a notebook
works. Starting one costs seconds of imports, so this process takes tasks too.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from functools import partial
from pickle import PicklingError
from typing import Any

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.network.extensions import with_operations
from elnas.progress import log, log_to_stderr
from elnas.records import Frozen

CONNECT_SECONDS = 10
START_DELAY_SECONDS = 2.0  # a job that ends sooner starts no worker
MAX_DEFAULT_WORKERS = 8  # each holds its own training windows in memory
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerOptions(Frozen):
    """Where independent tasks run."""

    model_config = ConfigDict(title="Several jobs at once")

    workers: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Local processes. Default: one a core, at most 8, to train; one to map.",
    )
    cluster: str | None = Field(
        None, description="A Dask scheduler's address. Its workers need elnas and the same paths."
    )

    @property
    def processes(self) -> int:
        """The number of local processes: as given, else one a core."""
        if self.workers:
            return self.workers
        from joblib import cpu_count

        return min(cpu_count(), MAX_DEFAULT_WORKERS)


class WorkerPool:
    """Runs one set of tasks during a `with` block. Leaving the block stops the workers.

    Between `start` and `results`, the caller is free to do work of its own.

    Args:
        options: The number of processes, or the cluster.
        noun: What the log calls a task. With None, finished tasks are not logged.
        eager: Start the workers without a delay, and let them log to stderr.

    Attributes:
        size: How many tasks can run at once.
    """

    def __init__(
        self, options: WorkerOptions | None = None, noun: str | None = None, eager: bool = False
    ) -> None:
        self._options = options or WorkerOptions()
        self._noun = noun
        self._eager = eager
        self.size = self._options.processes
        self._cluster: Executor | None = None
        self._futures: list[Future[Any]] = []
        self._queue: deque[tuple[partial[Any], Future[Any]]] = deque()
        self._ended = threading.Event()
        self._lock = threading.Lock()  # no worker starts while the others are being stopped
        self._cleanup = ExitStack()

    def __enter__(self) -> "WorkerPool":
        if self._options.cluster:
            self._connect(self._options.cluster)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._ended.set()
            self._cleanup.close()

    def start(self, tasks: Iterable["partial[Any]"]) -> None:
        """Hand the tasks to the cluster, or queue them for the local processes."""
        for task in map(with_operations, tasks):
            future = self._cluster.submit(task) if self._cluster else Future()
            self._futures.append(future)
            if not self._cluster:
                self._queue.append((task, future))
        for future in self._futures:
            future.add_done_callback(self._log_progress)
        for _ in range(min(self.size - 1, len(self._queue))):
            threading.Thread(target=self._feed_worker, daemon=True).start()

    def results(self) -> list[Any]:
        """Run the tasks that no worker has taken, and return all results in the tasks' order."""
        while not all(future.done() for future in self._futures):
            if taken := self._take():
                task, future = taken
                future.set_result(task())
            else:
                wait(self._futures, timeout=0.2)  # the task of a worker that dies is queued again
        return [future.result() for future in self._futures]

    def _connect(self, address: str) -> None:
        import distributed

        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ElnasError(f"No Dask scheduler answers at {address}: {error}") from error
        self._cleanup.enter_context(client)
        self.size = len(client.nthreads())
        if not self.size:
            self._cleanup.close()
            raise ElnasError(f"The Dask cluster at {address} has no workers.")
        self._cluster = client.get_executor(pure=False)

    def _log_progress(self, _: object) -> None:
        if self._noun and not self._ended.is_set():
            done = sum(future.done() for future in self._futures)
            log.info(f"Finished {self._noun} {done} of {len(self._futures)}.")

    def _take(self) -> "tuple[partial[Any], Future[Any]] | None":
        try:
            return self._queue.popleft()
        except IndexError:
            return None

    def _feed_worker(self) -> None:
        """Give one worker a task at a time, until none is left or the worker fails."""
        delay = 0 if self._eager else START_DELAY_SECONDS
        if self._ended.wait(delay) or not (worker := self._start_worker()):
            return
        while not self._ended.is_set() and (taken := self._take()):
            task, future = taken
            try:
                future.set_result(worker.submit(task).result())
            except (BrokenExecutor, PicklingError) as error:
                log.debug(f"A worker process failed, so its task runs here: {error}")
                self._queue.appendleft(taken)
                return
            except Exception as error:
                future.set_exception(error)

    def _start_worker(self) -> Executor | None:
        """Return a process that has imported the tasks' code; None if none is needed or starts."""
        from joblib.externals import loky

        # loky replaces a worker that a fit has grown by 300 MB. No work is lost, but it warns.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
        try:
            with self._lock:
                if self._ended.is_set() or not self._queue:
                    return None
                worker = loky.ProcessPoolExecutor(
                    1, initializer=_init_worker, initargs=(os.getpid(), self._eager), env=ONE_THREAD
                )
                self._cleanup.callback(worker.shutdown, kill_workers=True)
                imported = worker.submit(callable, self._queue[0][0].func)
            imported.result()
        except Exception as error:  # a daemon may not have children; this process then does it all
            log.debug(f"No worker process starts: {error}")
            return None
        return worker


def _init_worker(parent: int, logs: bool) -> None:
    """Leave Ctrl-C to the parent, and exit when the parent does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if logs:
        log_to_stderr()
    else:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115, PTH123  (for the life of the process)

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
