"""Closing what holds files, threads or device memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Closing:
    """A context manager that calls its own `close` on exit."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self: Any, *_: object) -> None:
        self.close()


@contextmanager
def closing_on_error(resource: Any) -> Iterator[None]:
    """Close the resource if the block raises."""
    try:
        yield
    except BaseException:
        resource.close()
        raise
