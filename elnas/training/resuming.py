"""The state of an unfinished search or training, so that a killed one can go on."""

import hashlib
import threading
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
    """Named entries in one file. Without a path it keeps nothing.

    `inputs` is all that the result depends on; a file from other inputs is ignored.
    """

    def __init__(self, path: Path | None = None, *inputs: object) -> None:
        self._path, self._lock, self._saved = path, threading.Lock(), time.monotonic()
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
        if self._path and (is_last or time.monotonic() - self._saved > SAVE_SECONDS):
            with self._lock, atomic(self._path) as draft:
                self._entries[key] = value()
                torch.save(self._entries, draft)
                self._saved = time.monotonic()

    def remove(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
