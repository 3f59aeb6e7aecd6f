"""Independent jobs: in this process, in several, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.progress import log_to_stderr
from elnas.records import Frozen

Job = TypeVar("Job")
Result = TypeVar("Result")
CONNECT_SECONDS = 10


class WorkerOptions(Frozen):
    """Where independent jobs run."""

    model_config = ConfigDict(title="Several jobs at once")

    workers: int = Field(1, ge=1, le=256, description="Local processes.")
    cluster: str | None = Field(
        None, description="A Dask scheduler's address. Its workers need elnas and the same paths."
    )


class Pool(NamedTuple):
    """Workers and their number. Without an executor, jobs run in this process."""

    executor: Executor | None
    size: int

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        """Return the jobs' results in the jobs' order."""
        return self.executor.map(function, jobs) if self.executor else map(function, jobs)


@contextmanager
def open_pool(options: WorkerOptions) -> Iterator[Pool]:
    """Start the local processes or connect to the cluster, for the length of the block."""
    if options.cluster:
        import distributed

        try:
            client = distributed.Client(options.cluster, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ElnasError(f"No Dask scheduler answers at {options.cluster}: {error}") from error
        with client:
            if not (size := len(client.nthreads())):
                raise ElnasError(f"The Dask cluster at {options.cluster} has no workers.")
            yield Pool(client.get_executor(pure=False), size)
    elif options.workers > 1:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with ProcessPoolExecutor(options.workers, get_context("spawn"), log_to_stderr) as executor:
            yield Pool(executor, options.workers)
    else:
        yield Pool(None, 1)
