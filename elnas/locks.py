"""Locks on output paths, so that two commands never write the same file.

A command lists its paths in one file in the temp folder, and holds a file lock for that list. So
nothing is left among the outputs, and a thousand outputs take one file descriptor. The system
releases the lock of a command that is killed, and the next command deletes its list.
"""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from elnas.errors import ElnasError

_held: ContextVar[frozenset[str]] = ContextVar("locked_paths", default=frozenset())


@contextmanager
def lock_paths(paths: Iterable[Path]) -> Iterator[None]:
    """Hold these paths during the block, or refuse at once if another process or thread has one.

    A nested block may lock the same paths again.
    """
    wanted = {os.path.normcase(path.parent.resolve() / path.name) for path in paths} - _held.get()
    with ExitStack() as stack:
        if wanted:
            with suppress(OSError, NotImplementedError):  # no usable temp folder: go without locks
                _claim(wanted, stack)
        stack.callback(_held.reset, _held.set(_held.get() | wanted))
        yield


def _claim(wanted: set[str], stack: ExitStack) -> None:
    """List the paths as this command's until the stack closes, unless another has listed one."""
    from filelock import FileLock, Timeout

    user = os.getuid() if hasattr(os, "getuid") else "user"  # Windows has a temp folder for each
    folder = Path(tempfile.gettempdir(), f"elnas-locks-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "lists.lock"):
        for listing in folder.glob("*.paths"):
            try:
                with FileLock(listing.with_suffix(".lock"), timeout=0):
                    listing.unlink()  # its command has ended
                listing.with_suffix(".lock").unlink(missing_ok=True)
            except Timeout:
                if taken := wanted.intersection(os.fsdecode(listing.read_bytes()).split("\0")):
                    raise ElnasError(
                        f"Another elnas command is writing {min(taken)}. Wait until it ends, or "
                        "choose another output."
                    ) from None
        own = folder / f"{secrets.token_hex(8)}.paths"
        stack.enter_context(FileLock(own.with_suffix(".lock")))
        own.write_bytes(os.fsencode("\0".join(wanted)))
