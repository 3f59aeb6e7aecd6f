"""Locks on output paths, so that two commands never write the same file.

A command lists its outputs in a hidden file in their own folder, and holds a file lock for that
list. So the lock holds for all users and containers that share the folder, and a thousand outputs
take one file descriptor. The files go when the command ends. If it is killed, the system releases
its lock, and the next command in that folder deletes them.
"""

import os
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from elnas.errors import ElnasError

PREFIX = ".elnas-"

_held: ContextVar[frozenset[Path]] = ContextVar("locked_paths", default=frozenset())


@contextmanager
def lock_paths(paths: Iterable[Path]) -> Iterator[None]:
    """Hold these paths during the block, or refuse at once if another process or thread has one.

    A nested block may lock the same paths again.
    """
    wanted = {path.parent.resolve() / path.name for path in paths} - _held.get()
    names = defaultdict(set)
    for path in wanted:
        names[path.parent].add(os.path.normcase(path.name))
    with ExitStack() as stack:
        for folder in sorted(names):
            with suppress(OSError, NotImplementedError):  # not writable, or it has no locks
                _claim(folder, names[folder], stack)
        stack.callback(_held.reset, _held.set(_held.get() | wanted))
        yield


def _claim(folder: Path, names: set[str], stack: ExitStack) -> None:
    """List the names until the stack closes. The list comes first, so no race has two winners."""
    from filelock import FileLock, Timeout

    for parent in reversed((folder, *folder.parents)):
        if not parent.exists():
            parent.mkdir(exist_ok=True)
            stack.callback(_remove, parent.rmdir)  # unless it has got an output
    own = folder / f"{PREFIX}{secrets.token_hex(8)}.paths"
    stack.callback(_remove, own.unlink, own.with_suffix(".lock").unlink)
    stack.enter_context(FileLock(own.with_suffix(".lock"), mode=0o666))
    own.write_bytes(os.fsencode("/".join(names)))
    with suppress(OSError):  # a file system without modes
        own.chmod(0o644)
    for other in set(folder.glob(f"{PREFIX}*.paths")) - {own}:
        lock = other.with_suffix(".lock")
        with suppress(OSError):  # its command has just ended
            try:
                with FileLock(lock, timeout=0):
                    _remove(other.unlink)  # its command was killed
                _remove(lock.unlink)
            except Timeout:
                if taken := names.intersection(os.fsdecode(other.read_bytes()).split("/")):
                    raise ElnasError(
                        f"Another elnas command is writing {folder / min(taken)}. Wait until it "
                        "ends, or choose another output."
                    ) from None


def _remove(*removals: Callable[[], None]) -> None:
    for remove in removals:
        with suppress(OSError):
            remove()
