"""Per-pixel features for the preview, the wand and the clusters, computed and cached by tile.

They do not depend on the labels: a stroke changes only the small model that reads them.
"""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.features.front import DARKEST, SpectralStatistics
from elnas.features.window import Window
from elnas.labelling.scene_list import OpenScenes
from elnas.report.quicklook import BandReader
from elnas.scene.sampling.patches import CELL, LabelledPixels, read_training_windows
from elnas.scene.subsampling import Cutout, cutout_shape, overlap, read_cutout
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import convert
from elnas.scene.values.recipe import Recipe

COMPONENTS = 20  # of the MNF
BRIGHTNESS_WEIGHT = 1.5  # the standard deviation of that feature; the components' mean is 1
GUIDE_FEATURES = 8  # the first few, which tell the window where the edges are
WINDOW = Window(radius=2, decay=0.3)
EDGE_STOP = 0.15  # in units of the median squared distance between neighbours
TILE = 256
CACHED_TILES = 40  # 220 MB
STRIP_BYTES = 16 << 20
SAMPLE_SCENES = 8
SAMPLE_CELLS = 256
BLOCKED_CELLS = 64  # where a file is stored in blocks, which are read whole
SLOW_CELLS = 8  # where those are large
SAMPLE_PIXELS = 2000
OVERVIEW_PIXELS = 400_000


class Tile(NamedTuple):
    """The features of a window. Channels come first, which makes sums over them fast."""

    features: np.ndarray  # float32 [features, rows, cols]
    valid: np.ndarray  # bool [rows, cols]


class FeatureTiles:
    """The MNF components and brightness of all scenes, smoothed within edges.

    The projection is fitted on a sample of pixels, read as `elnas run` reads its training windows.
    """

    def __init__(self, scenes: OpenScenes, sensor: Path | None = None) -> None:
        self._scenes = scenes
        numbers = range(0, len(scenes), math.ceil(len(scenes) / SAMPLE_SCENES))
        readers = [scenes[number] for number in numbers]
        picks = [_sample(reader, len(readers)) for reader in readers]
        windows, self.bands = read_training_windows(picks, 1, sensor)
        self._front = SpectralStatistics(windows).front_end("mnf", COMPONENTS)
        spread = np.log(self._front.brightness(windows.centres)).std()
        self._brightness_scale = BRIGHTNESS_WEIGHT / spread if spread > 1e-6 else 0.0
        sample = self._project(windows.values)
        steps = ((sample[:GUIDE_FEATURES, :, 1, 1] - sample[:GUIDE_FEATURES, :, 1, 2]) ** 2).sum(0)
        self._edge_stop = EDGE_STOP / (float(np.median(steps)) + 1e-6)
        self.sample = sample[:, :, 1, 1].T  # [pixels, features]
        self._recipe = lru_cache(len(scenes))(self._bind)
        self._tile = lru_cache(CACHED_TILES)(self._compute_tile)
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))

    def map(self, scene: int, cutout: Cutout, function: Callable[[Tile], np.ndarray]) -> np.ndarray:
        """Apply a function to a cutout's tiles in parallel, and join its `[..., rows, cols]`.

        The cutout must start at a multiple of its step.
        """
        step = cutout[0].step
        side = TILE * step
        starts = [range(part.start // side * side, part.stop, side) for part in cutout]

        def apply(corner: tuple[int, ...]) -> np.ndarray:
            tile = self._tile(scene, *corner, step)
            rows, cols = (
                overlap(slice(start, start + side, step), part)[1]
                for start, part in zip(corner, cutout, strict=True)
            )
            return function(Tile(tile.features[:, rows, cols], tile.valid[rows, cols]))

        with self._lock:  # so that two requests never compute one tile twice
            parts = list(self._pool.map(apply, product(*starts)))
        across = len(starts[1])
        return np.block([parts[first : first + across] for first in range(0, len(parts), across)])

    def features(self, scene: int, cutout: Cutout) -> Tile:
        """Return the features of a cutout, from the cached tiles."""
        return Tile(
            self.map(scene, cutout, lambda tile: tile.features),
            self.map(scene, cutout, lambda tile: tile.valid),
        )

    def overview(self, scene: int) -> Cutout:
        """Return the cutout of a whole scene, subsampled if it is large."""
        rows, cols = self._scenes[scene].scene.grid.shape
        step = 2 ** max(math.ceil(math.log2(rows * cols / OVERVIEW_PIXELS) / 2), 0)
        return slice(0, rows, step), slice(0, cols, step)

    def at(self, scene: int, rows: np.ndarray, cols: np.ndarray) -> tuple[Tile, np.ndarray]:
        """Return the features and the spectra of a few nearby pixels, without reading a tile."""
        shape = self._scenes[scene].scene.grid.shape
        down, across = (
            slice(max(at.min() - WINDOW.radius, 0), min(at.max() + WINDOW.radius + 1, size), 1)
            for at, size in zip((rows, cols), shape, strict=True)
        )
        spectra, valid = self._convert(scene, (down, across))
        features = smooth(self._project(spectra), valid, WINDOW.radius, self._edge_stop)
        places = rows - down.start, cols - across.start
        return Tile(features[:, places[0], places[1]], valid[places]), spectra[places]

    def _compute_tile(self, scene: int, top: int, left: int, step: int) -> Tile:
        """A tile is smoothed on its own, since a halo would decode eight more blocks of a file."""
        rows, cols, bands = self._scenes[scene].scene.shape
        down = slice(top, min(top + TILE * step, rows), step)
        across = slice(left, min(left + TILE * step, cols), step)
        width = across.stop - across.start if self._scenes[scene].is_calibrated else TILE
        lines = max(STRIP_BYTES // (4 * bands * width), 1) * step
        features, masks = [], []
        for first in range(down.start, down.stop, lines):
            strip = slice(first, min(first + lines, down.stop), step)
            spectra, valid = self._convert(scene, (strip, across))
            features.append(self._project(spectra))
            masks.append(valid)
        valid = np.concatenate(masks)
        radius = WINDOW.radius // step
        return Tile(smooth(np.concatenate(features, 1), valid, radius, self._edge_stop), valid)

    def _convert(self, scene: int, cutout: Cutout) -> tuple[np.ndarray, np.ndarray]:
        """Return a cutout's spectra as a model gets them, and which pixels are valid."""
        reader = self._scenes[scene]
        recipe = self._recipe(scene)
        bands = len(recipe.model_means)
        rows, cols = cutout
        if not reader.is_calibrated:  # all columns are converted alike
            stored = read_cutout(reader.scene, cutout)
            spectra = np.empty((*cutout_shape(cutout), bands), np.float32)
            return spectra, ~convert(recipe, stored, slice(0, stored.shape[1]), spectra)
        span = slice(cols.start, cols.stop)
        wide = recipe.support(span)
        stored = read_cutout(reader.scene, (rows, slice(wide.start, wide.stop, 1)))
        spectra = np.empty((len(stored), span.stop - span.start, bands), np.float32)
        valid = ~convert(recipe, stored, span, spectra)
        return spectra[:, :: cols.step], valid[:, :: cols.step]

    def _bind(self, scene: int) -> Recipe:
        reader = self._scenes[scene]
        binding = Binding(self.bands, reader.scene.meta, reader.read, fill=True)
        binding.check_scene(reader.scene, is_training_scene=True)
        return binding.recipe

    def _project(self, spectra: np.ndarray) -> np.ndarray:
        """Turn `[..., bands]` into `[features, ...]`, with the logarithm of brightness first."""
        front = self._front
        centred = (spectra - front.mean).reshape(-1, spectra.shape[-1])
        features = np.column_stack([front.gauge, front.matrix]).T @ centred.T
        brightness = np.maximum(1 + features[0], DARKEST)
        features /= brightness
        features[0] = np.log(brightness) * self._brightness_scale
        return features.reshape(-1, *spectra.shape[:-1])


def smooth(features: np.ndarray, valid: np.ndarray, radius: int, edge_stop: float) -> np.ndarray:
    """Average `[features, rows, cols]` over a `Window`: down the columns, then along the rows."""
    for axis in (0, 1) if radius else ():
        sums = features.copy()
        totals = np.ones(valid.shape, np.float32)
        for distance in range(1, radius + 1):
            first, second = (
                (part, slice(None)) if axis == 0 else (slice(None), part)
                for part in (slice(None, -distance), slice(distance, None))
            )
            guide = features[:GUIDE_FEATURES]
            gaps = guide[:, first[0], first[1]] - guide[:, second[0], second[1]]
            weights = np.exp(-WINDOW.decay * distance - edge_stop * (gaps**2).sum(0))
            weights *= valid[first] & valid[second]
            for own, other in ((first, second), (second, first)):
                sums[:, own[0], own[1]] += weights * features[:, other[0], other[1]]
                totals[own] += weights
        features = sums / totals
    return features


def _sample(reader: BandReader, scene_count: int) -> LabelledPixels:
    """Return random pixels of a scene, within few enough cells to read quickly."""
    scene = reader.scene
    shape = scene.grid.shape
    rng = np.random.default_rng(0)
    cells = BLOCKED_CELLS if scene.block else SAMPLE_CELLS
    cells = max((SLOW_CELLS if reader.has_slow_overview else cells) // scene_count, 1)
    corners = rng.integers(shape, size=(cells, 1, 2)) // CELL * CELL
    extents = np.minimum(np.subtract(shape, corners), CELL)
    places = corners + rng.integers(extents, size=(cells, SAMPLE_PIXELS // scene_count // cells, 2))
    places = np.unique(places.reshape(-1, 2), axis=0)
    arbitrary_classes = np.arange(len(places)) % 4  # several, so that fill never counts as a class
    return LabelledPixels(scene, reader.read, shape, places, arbitrary_classes)
