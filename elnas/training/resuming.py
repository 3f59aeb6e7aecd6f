"""The state of an unfinished search or training, so that a killed one can go on."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from elnas import __version__
from elnas.files import atomic
from elnas.progress import log

SAVE_SECONDS = 5.0


class ResumeFile:
    """Named entries in one file. Without a path, finished entries are kept in memory.

    `inputs` is all that the result depends on; a file from other inputs is ignored.
    """

    def __init__(self, path: Path | None = None, *inputs: object) -> None:
        self._path = path
        self._saved = time.monotonic()
        digest = hashlib.sha256(__version__.encode())
        for item in inputs if path else ():
            is_array = isinstance(item, np.ndarray)
            digest.update(np.ascontiguousarray(item).data if is_array else repr(item).encode())
        self._entries: dict[str, Any] = {"inputs": digest.hexdigest()}
        if path and path.is_file():
            try:
                stored = torch.load(path, "cpu", weights_only=True)
            except Exception:  # only time is lost
                stored = {}
            if stored.get("inputs") == self._entries["inputs"]:
                log.info(f"Resuming from {path}.")
                self._entries = stored

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def put(self, key: str, value: Callable[[], Any], is_last: bool) -> None:
        """Save a last value, and any other only if the last save is a while ago."""
        is_due = self._path and time.monotonic() - self._saved > SAVE_SECONDS
        if not (is_last or is_due):
            return
        self._entries[key] = value()
        if self._path:
            with atomic(self._path) as draft:
                torch.save(self._entries, draft)
            self._saved = time.monotonic()

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
