"""Scenes that a Python caller passes in: arrays and open scenes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.scene.base import Scene
from elnas.scene.formats.array_files import array_scene
from elnas.scene.formats.arrays import OpenHints

ARRAY_NAME = "array"  # replaces the file name in messages and summaries


class BorrowedScene(Scene):
    """Reads through the caller's open scene, without closing it."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.meta = scene.meta
        self.block = scene.block

    def _read(self, rows: slice, cols: slice) -> np.ndarray:
        return self._scene.read(rows, cols)


def open_array(array: np.ndarray, hints: OpenHints) -> Scene:
    """Return a scene over an array without copying it. Masked values become NaN.

    A cube is `(rows, cols, bands)`, unless the options say otherwise or only bands-first fits the
    known band count and grid.
    """
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    array = np.asarray(array)
    fits_bands_last = array.ndim == 3 and hints.fit(*array.shape)
    if fits_bands_last and hints.options.layout is None:
        hints = replace(hints, options=hints.options.model_copy(update={"layout": "bands-last"}))
    return array_scene(Path(ARRAY_NAME), array, hints)
