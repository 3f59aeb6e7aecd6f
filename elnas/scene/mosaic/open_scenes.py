"""A cache of open scenes, since a batch reads each tile again for every neighbour."""

import math
from collections.abc import Callable
from pathlib import Path

from elnas.closing import Closing
from elnas.scene.base import Scene

MAX_OPEN = 128  # well below the usual limit of 1,024 file descriptors
MAX_VALUES = 64 << 20  # since some formats are held in memory


class OpenScenes(Closing):
    """Opens each file on its first use. Only `trim` and `close` close any."""

    def __init__(self, open_file: Callable[[Path], Scene]) -> None:
        self._open_file = open_file
        self._scenes: dict[Path, Scene] = {}  # the least recently used first
        self._values = 0

    def __getitem__(self, path: Path) -> Scene:
        if (scene := self._scenes.pop(path, None)) is None:
            scene = self._open_file(path)
            self._values += math.prod(scene.shape)
        self._scenes[path] = scene
        return scene

    def trim(self) -> None:
        """Close the least recently used scenes, until the rest are within the limits."""
        while len(self._scenes) > MAX_OPEN or self._values > MAX_VALUES:
            self._close_oldest()

    def close(self) -> None:
        while self._scenes:
            self._close_oldest()

    def _close_oldest(self) -> None:
        scene = self._scenes.pop(next(iter(self._scenes)))
        self._values -= math.prod(scene.shape)
        scene.close()
