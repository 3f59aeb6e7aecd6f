"""The scenes to label: one file or the rows of a list, opened on demand."""

import threading
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.pipeline.batch.listing import distinct_names
from elnas.pipeline.fitting.label_loading import scene_grid
from elnas.report.quicklook import BandReader
from elnas.scene.base import Grid
from elnas.scene.labels.spectrum_labels import is_spectra
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.tables import Entry, is_list, read_scene_list

MAX_OPEN_SCENES = 8
NO_LABELS = Path()  # stands in for a row's missing labels


class SceneToLabel(NamedTuple):
    """A scene, with the labels that it starts from."""

    name: str  # distinct within the list, and usable as a file name
    row: Entry
    read: ReadOptions
    grid: Grid

    @property
    def labels(self) -> Path | None:
        return None if self.row.labels == NO_LABELS else self.row.labels


def list_scenes(source: Path, labels: Path | None, read: ReadOptions) -> list[SceneToLabel]:
    """Return the one scene or the rows of a list. Each is opened once, to get its grid."""
    rows = [Entry(source, labels or NO_LABELS)]
    if is_list(source):
        rows = read_scene_list(source, labels, default_labels=NO_LABELS)
    scenes = []
    for name, row in zip(distinct_names([row.scene for row in rows]), rows, strict=True):
        if is_spectra(row.scene):
            raise ElnasError(
                f"{row.scene} is a table of spectra, which has no image to paint on. Give an "
                "image cube, or put the classes in a column and use elnas run."
            )
        own = row.read_options(read)
        if row.labels == NO_LABELS:
            with open_scene(row.scene, own) as scene:
                grid = scene.grid
        else:
            grid = scene_grid(row.scene, row.labels, own)
        scenes.append(SceneToLabel(name, row, own, grid))
    return scenes


class OpenScenes:
    """Keeps the most recently used scenes open. One is closed when its last user lets it go."""

    def __init__(self, scenes: Sequence[SceneToLabel]) -> None:
        self.scenes = scenes
        self._lock = threading.Lock()
        self._cached = lru_cache(MAX_OPEN_SCENES)(self._open)
        self._cached(0)  # so that bad references are reported before the page opens

    def __getitem__(self, number: int) -> BandReader:
        with self._lock:
            return self._cached(number)

    def __len__(self) -> int:
        return len(self.scenes)

    def _open(self, number: int) -> BandReader:
        item = self.scenes[number]
        scene = open_scene(item.row.scene, item.read, grid=item.grid.shape)
        reader = BandReader(scene, item.read)
        weakref.finalize(reader, scene.close)
        return reader
