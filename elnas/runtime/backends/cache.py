"""The user's cache of what is slow to make on a device: plans, cubins and passed checks."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from elnas.files import write_atomic
from elnas.progress import log


def sha256(content: bytes) -> str:
    """Return the hash in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def cache_file(*key: str, suffix: str) -> Path:
    """Return the file in the user's cache that belongs to this key."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home) / "elnas" / (sha256("\n".join(key).encode())[:32] + suffix)


def remember(path: Path, content: str | bytes) -> None:
    """Write to the cache. A read-only home only costs time at the next start."""
    try:
        write_atomic(path, content)
    except OSError as error:
        log.warning(f"The cache cannot be written ({error}). Set XDG_CACHE_HOME.")


def check_once(check: Callable[[], object], *key: str) -> None:
    """Run a check that raises, unless it has passed before under this key."""
    passed = cache_file(*key, suffix=".checked")
    if not os.path.exists(passed):  # noqa: PTH110 (Path's own raises in a closed folder)
        check()
        remember(passed, b"")
