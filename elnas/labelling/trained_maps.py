"""Reads the maps of the last finished run, to show them over the scenes."""

from collections.abc import Sequence

import numpy as np

from elnas.labelling.run_process import RunProcess
from elnas.labelling.scene_list import SceneToLabel
from elnas.labelling.store import Classes
from elnas.scene.labels.colors import default_color
from elnas.scene.opening import open_map
from elnas.scene.schema import ClassInfo
from elnas.scene.subsampling import Cutout, read_cutout


class TrainedMaps:
    """A map is opened for each read, since the next run replaces it."""

    def __init__(self, run: RunProcess, scenes: Sequence[SceneToLabel]) -> None:
        self._run = run
        self._scenes = scenes

    def read(
        self, scene: int, cutout: Cutout, current: Classes
    ) -> tuple[np.ndarray, list[ClassInfo]] | None:
        """Return a cutout's ids and the map's classes, or None if the scene has no map.

        A class that the labels still have gets its current name and colour.
        """
        name = "map.tif" if len(self._scenes) == 1 else f"maps/{self._scenes[scene].name}.tif"
        path = self._run.folder / name
        if not (self._run.result and path.is_file()):
            return None
        with open_map(path) as raster:
            meta = raster.meta
            if meta.grid.shape != self._scenes[scene].grid.shape:
                return None
            ids = read_cutout(raster, cutout)[:, :, 0]
        return ids, [
            current.get(key)
            or ClassInfo(id=key, name=title, color=meta.colors.get(key) or default_color(key))
            for key, title in meta.names.items()
        ]
