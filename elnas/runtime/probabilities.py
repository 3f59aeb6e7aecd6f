"""The probability of every class, which an ONNX file gives only on request.

The native engine writes them when it is asked to. For ONNX Runtime, the file's metadata holds
bytes that add one more output to its graph when they are appended.
"""

import base64
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from elnas.errors import ElnasError
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.backends.native.reading import WindowFiller
from elnas.runtime.backends.onnx_runtime import start_session
from elnas.runtime.card import INPUT
from elnas.runtime.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions
from elnas.runtime.tiling import spans, tile_size
from elnas.scene.base import Scene
from elnas.scene.regions import regions
from elnas.scene.values.conversion import Converter

PROBABILITIES_KEY = "elnas.probabilities"  # in the ONNX metadata
PROBABILITIES = "probabilities"  # the added output, float32 [N, classes, H, W]
SPECTRA_AT_ONCE = 1024


class ProbabilityGraph:
    """Runs an ONNX file's content on the CPU for its probabilities. `source` names it in errors."""

    def __init__(self, onnx: bytes, source: object, running: EngineOptions | None = None) -> None:
        on_one_core = EngineOptions(backend=running.backend if running else "auto", threads=1)
        with open_onnx(onnx, source, on_one_core) as backend:
            self._card = backend.card
            self._tile = tile_size(backend, None)
        self._run: Callable[[np.ndarray], np.ndarray]
        if isinstance(backend, NativeBackend):
            self._run = backend.probabilities
        else:
            self._run = _extended(OnnxFile(onnx, source))

    def of_scene(self, scene: Scene, converter: Converter) -> np.ndarray:
        """Return float32 `[rows, cols, classes]`. Pixels without data get meaningless values."""
        radius = self._card.radius
        result = np.empty((*scene.grid.shape, len(self._card.classes)), np.float32)
        fill_window = WindowFiller()
        for source, rows, cols in self._tiles(scene):
            height = rows.stop - rows.start + 2 * radius
            width = cols.stop - cols.start + 2 * radius
            pixels = np.empty((height, width, len(self._card.bands.used)), np.float32)
            fill_window(source, converter, rows.start - radius, cols.start - radius, pixels)
            result[rows, cols] = self._of_tile(pixels)
        return result

    def of_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return float32 `[n, classes]` for `[n, bands]`, from a model of radius 0.

        The spectra are taken as they are: none counts as nodata, and their range is not checked.
        """
        used = spectra[:, list(self._card.bands.used)].astype(np.float32)
        chunks = spans(slice(0, len(used)), SPECTRA_AT_ONCE)
        return np.concatenate([self._of_tile(used[None, chunk])[0] for chunk in chunks])

    def of_windows(self, windows: np.ndarray) -> np.ndarray:
        """Return float32 `[n, classes]` for converted windows `[n, 2r+1, 2r+1, used bands]`."""
        return self._run(windows)[:, 0, 0]

    def _tiles(self, scene: Scene) -> Iterator[tuple[Scene, slice, slice]]:
        """Yield the rows and columns of each tile, after the scene to read it from."""
        for region in regions(scene, self._card.radius, self._tile):
            for rows in spans(region.rows, self._tile):
                for cols in spans(region.cols, self._tile):
                    yield region.source, rows, cols

    def _of_tile(self, pixels: np.ndarray) -> np.ndarray:
        """Return `[rows, cols, classes]` for the input `[rows + 2r, cols + 2r, used bands]`."""
        if self._card.mode == "dense":
            return self._run(pixels[None])[0]
        size = 2 * self._card.radius + 1
        patches = np.moveaxis(sliding_window_view(pixels, (size, size), (0, 1)), 2, 4)
        return np.stack([self._run(row)[:, 0, 0] for row in patches])


def _extended(file: OnnxFile) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from the graph's input to `[N, H, W, classes]`, through ONNX Runtime."""
    if PROBABILITIES_KEY not in file.metadata:
        raise ElnasError(
            f"{file.source} was exported by elnas 0.1, and gives only the winning class's "
            "probability, as confidence. For all of them, load its .pt file, or export or "
            "train it again."
        )
    content = file.content + base64.b64decode(file.metadata[PROBABILITIES_KEY])
    session = start_session(content, file.source)

    def run(pixels: np.ndarray) -> np.ndarray:
        (planes,) = session.run([PROBABILITIES], {INPUT: np.ascontiguousarray(pixels)})
        return np.moveaxis(planes, 1, 3)

    return run
