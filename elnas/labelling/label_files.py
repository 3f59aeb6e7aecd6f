"""The files that hold the labels: a GeoTIFF for each scene, and a list if there are several."""

import csv
import io
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from elnas.errors import ElnasError, Option
from elnas.files import write_atomic
from elnas.labelling.scene_list import SceneToLabel
from elnas.labelling.store import LabelStore
from elnas.progress import log
from elnas.scene.formats.writers.create import create_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.opening import open_map
from elnas.scene.tables import read_scene_list

SCENE_KEY = "elnas_labels_of"  # the tag that marks a file of `elnas label`, with its scene's name
BACKGROUND_KEY = "elnas_background"
VERSION_KEY = "elnas_classes_version"
ROLE_NAMES = {None: "", 1: "train", 2: "validation", 3: "test"}


class LabelFiles:
    """Writes the labels under an output name: `labels.tif`, or `labels.csv` with `labels/*.tif`.

    Each file is replaced atomically, so a kill or a full disk leaves its last version whole.
    """

    def __init__(self, output: Path, scenes: Sequence[SceneToLabel]) -> None:
        self.output = output
        self._scenes = scenes
        self.is_list = output.suffix.lower() == ".csv"
        self.rasters = [output]
        if self.is_list:
            self.rasters = [output.with_suffix("") / f"{scene.name}.tif" for scene in scenes]
        self._versions = {path: _version(path) for path in self.rasters}

    @property
    def paths(self) -> list[Path]:
        """Every output."""
        return list(dict.fromkeys([*self.rasters, self.output]))

    def earlier_rasters(self) -> dict[int, Path]:
        """Return, by scene, the rasters that an earlier `elnas label` wrote for these scenes."""
        return {n: path for n, path in enumerate(self.rasters) if _scene_of(path) == self._tag(n)}

    def refuse_others(self, earlier: Collection[Path]) -> None:
        """Refuse outputs that exist, unless they are the earlier rasters or their list."""
        own = {*earlier, self.output} if earlier else set()
        if others := [path for path in self.paths if path.exists() and path not in own]:
            raise ElnasError(
                f"{others[0]} exists, and elnas label did not write it for this scene. To start "
                "from it, give it after the scene and choose another output. To replace it, pass ",
                Option("overwrite", True),
                ".",
            )

    def save(self, store: LabelStore) -> None:
        """Write the scenes that have changed. If one fails, it and the rest stay unsaved."""
        if not store.unsaved:
            return
        store.unsaved |= {n for n, path in enumerate(self.rasters) if not path.exists()}
        for number in sorted(store.unsaved):
            path = self.rasters[number]
            if _version(path) not in (None, self._versions[path]):
                raise ElnasError(
                    f"Another program has changed {path}. Rename or move that file, and these "
                    "labels are saved in its place."
                )
            self.write(store, [number])
            self._versions[path] = _version(path)
            if store.unsaved == {number} and not self.output.exists():
                self.write_list()
            store.unsaved.remove(number)

    def write(self, store: LabelStore, numbers: Iterable[int]) -> None:
        """Write these scenes' rasters, with the class names and colours and the scene's grid."""
        legend = Legend(tuple(store.classes.values()))
        for number in numbers:
            ids = store.scenes[number].ids
            tags = {
                SCENE_KEY: self._tag(number),
                BACKGROUND_KEY: str(store.background or 0),
                VERSION_KEY: str(store.classes_version),
            }
            raster = Raster(self._scenes[number].grid, legend, tags)
            with create_raster(self.rasters[number], raster) as append:
                for rows in strips(ids.shape):
                    append(ids[rows].astype(raster.dtype))

    def update_list(self) -> None:
        """Rewrite an earlier list if its scenes differ. Otherwise the user's edits to it stay."""
        if self.is_list and self.output.exists():
            listed = {row.labels.resolve() for row in read_scene_list(self.output)}
            if listed == {path.resolve() for path in self.rasters}:
                return
            log.info(f"The scenes have changed, so {self.output} is written again.")
        self.write_list()

    def write_list(self) -> None:
        """Write the list that `elnas run` takes, if the output is one."""
        if not self.is_list:
            return
        rows = [
            {
                "scene": self._cell(scene.row.scene),
                "labels": self._cell(raster),
                "role": ROLE_NAMES[scene.row.role],
                "split": self._cell(scene.row.split),
                "dark": self._cell(scene.row.dark),
                "white": self._cell(scene.row.white),
            }
            for scene, raster in zip(self._scenes, self.rasters, strict=True)
        ]
        text = io.StringIO()
        columns = [key for key in rows[0] if any(row[key] for row in rows)]
        writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomic(self.output, text.getvalue())

    def _tag(self, number: int) -> str:
        return quote(os.fsencode(self._scenes[number].row.scene.stem))

    def _cell(self, path: Path | None) -> str:
        if path is None:
            return ""
        absolute = path.parent.resolve() / path.name
        folder = self.output.parent.resolve()
        is_nearby = absolute.parts[:2] == folder.parts[:2]  # so the two can move together
        return Path(os.path.relpath(absolute, folder) if is_nearby else absolute).as_posix()


def check_output_name(output: Path, is_list: bool) -> None:
    """Refuse an output whose suffix does not fit the input."""
    if is_list and output.suffix.lower() != ".csv":
        raise ElnasError(f"The labels of a list are a list too: expected a .csv, got {output}.")
    if not is_list and output.suffix.lower() not in (".tif", ".tiff"):
        raise ElnasError(f"A scene's labels are a GeoTIFF: expected a .tif, got {output}.")


def _scene_of(path: Path) -> str | None:
    """Return the name of the scene that `elnas label` wrote this file for, if it did."""
    try:
        with open_map(path) as raster:
            return raster.meta.tags.get(SCENE_KEY)
    except ElnasError:
        return None


def _version(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size
