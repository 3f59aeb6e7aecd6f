"""The user's disk cache for what is slow to make: TensorRT plans, cubins and passed checks."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from elnas.files import write_atomic
from elnas.progress import log


def sha256(content: bytes) -> str:
    """Return the hex digest."""
    return hashlib.sha256(content).hexdigest()


def cache_file(*key: str, suffix: str) -> Path:
    """Return the cache path for this key."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home) / "elnas" / (sha256("\n".join(key).encode())[:32] + suffix)


def write_cache(path: Path, content: str | bytes) -> None:
    """Write a cache file. A read-only home is not an error; it only slows the next start."""
    try:
        write_atomic(path, content)
    except OSError as error:
        log.warning(f"The cache cannot be written ({error}). Set XDG_CACHE_HOME.")


def check_once(check: Callable[[], object], *key: str) -> None:
    """Run a check that raises on failure, unless it has already passed under this key."""
    passed = cache_file(*key, suffix=".checked")
    if not os.path.exists(passed):  # noqa: PTH110 (Path.exists raises without permission)
        check()
        write_cache(passed, b"")
