"""Locks on output paths, which the kernel holds for a process and drops when it ends.

No lock file is made, so a killed command leaves none. A path is locked by locking one byte, chosen
by the path's hash, of each existing folder above it. Two commands then meet in some folder, even if
the output's own is not made yet, or they see it under different mount points.

These are Linux's open file description locks. Other systems go without.
"""

import hashlib
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from elnas.errors import ElnasError

FLOCK = struct.Struct("hhqqi4x")  # C's `struct flock`: type, whence, start, length, process

_held: ContextVar[frozenset[Path]] = ContextVar("locked_paths", default=frozenset())


@contextmanager
def lock_paths(paths: Iterable[Path]) -> Iterator[None]:
    """Hold these paths during the block, or refuse at once if another process or thread has one.

    A block inside this one may lock the same paths again.
    """
    wanted = {path.parent.resolve() / path.name for path in paths} - _held.get()
    with ExitStack() as stack:
        descriptors: dict[Path, int] = {}
        for folder in {folder for path in wanted for folder in path.parents}:
            with suppress(OSError):  # the folder is not made yet, or may not be listed
                descriptors[folder] = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptors[folder])
        for path in sorted(wanted):
            folders = [folder for folder in path.parents if folder in descriptors]
            if not all(_lock(descriptors[folder], path.relative_to(folder)) for folder in folders):
                raise ElnasError(
                    f"Another elnas command is writing {path}. Wait until it ends, or choose "
                    "another output."
                )
        stack.callback(_held.reset, _held.set(_held.get() | wanted))
        yield


def _lock(folder: int, name: Path) -> bool:
    """Lock the name's byte of an open folder, and return whether nobody else holds it.

    A folder takes only shared locks, so this asks whether an exclusive one would be granted.
    """
    if sys.platform != "linux":
        return True
    import fcntl

    byte = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7], "big")
    try:
        fcntl.fcntl(folder, fcntl.F_OFD_SETLK, FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0))
        question = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
        answer = fcntl.fcntl(folder, fcntl.F_OFD_GETLK, question)
    except OSError:  # a file system without locks; the folders above it still serve
        return True
    return FLOCK.unpack(answer)[0] == fcntl.F_UNLCK
