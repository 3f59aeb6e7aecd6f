"""PNG images for the page: tiles of the scene, and layers of classes or scores."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from elnas.labelling.scene_list import OpenScenes
from elnas.report.false_colour import contrast_limits, to_rgba
from elnas.scene.labels.raster.stripwise import class_index
from elnas.scene.schema import ClassInfo
from elnas.scene.subsampling import Cutout

if TYPE_CHECKING:
    from elnas.labelling.feature_tiles import FeatureTiles

CONTRAST_SIDE = 256  # pixels along the sample that sets the contrast
CACHED_TILES = 96
CLEAR = (0, 0, 0, 0)

# From low to high, as RGBA. Low values are transparent, so that the scene shows through.
RAMPS = {
    "doubt": ((255, 214, 10, 0), (255, 214, 10, 20), (255, 190, 0, 200), (255, 30, 20, 255)),
    "novelty": ((255, 150, 255, 110), (255, 0, 255, 230), (150, 0, 220, 255)),
}


class SceneImages:
    """Draws tiles of one or three bands. The contrast is the same all over a scene."""

    def __init__(self, scenes: OpenScenes) -> None:
        self._scenes = scenes
        self._limits = lru_cache(64)(self._find_limits)
        self._values = lru_cache(CACHED_TILES)(self._read)

    def tile(self, scene: int, cutout: Cutout, bands: Sequence[int], gamma: float) -> bytes:
        """Return a cutout as a PNG."""
        rows, cols = ((part.start, part.stop, part.step) for part in cutout)
        values = self._values(scene, rows, cols, tuple(bands))
        return png(to_rgba(values, self._limits(scene, tuple(bands)), gamma))

    def _read(
        self, scene: int, rows: tuple[int, ...], cols: tuple[int, ...], bands: tuple[int, ...]
    ) -> np.ndarray:
        return self._scenes[scene].values((slice(*rows), slice(*cols)), list(bands))

    def _find_limits(self, scene: int, bands: tuple[int, ...]) -> np.ndarray:
        reader = self._scenes[scene]
        return contrast_limits(reader.values(reader.quick_sample(CONTRAST_SIDE), list(bands)))


def component_tile(tiles: "FeatureTiles", scene: int, cutout: Cutout, gamma: float) -> bytes:
    """Return a PNG of the first three MNF components as red, green and blue."""
    channels = np.resize(np.arange(1, tiles.sample.shape[1])[:3], 3)  # feature 0 is brightness
    values = tiles.map(scene, cutout, lambda t: np.where(t.valid, t.features[channels], np.nan))
    limits = contrast_limits(tiles.sample[None, :, channels])
    return png(to_rgba(values.transpose(1, 2, 0), limits, gamma))


def class_layer(ids: np.ndarray, classes: Sequence[ClassInfo]) -> bytes:
    """Return a PNG of class ids. Other values are transparent."""
    classes = sorted(classes, key=lambda item: item.id)
    indices = class_index(ids.astype(np.int32, copy=False), np.array([item.id for item in classes]))
    return indexed_png(indices, [*((*item.color, 255) for item in classes), CLEAR])


def score_layer(levels: np.ndarray, name: Literal["doubt", "novelty"]) -> bytes:
    """Return a PNG of scores from 1 to 255 in the layer's colour ramp. 0 is transparent."""
    ramp = np.array(RAMPS[name])
    stops = np.linspace(1, 255, len(ramp))
    colors = [np.interp(np.arange(256), stops, channel, left=0) for channel in ramp.T]
    return indexed_png(levels, np.column_stack(colors).tolist())


def indexed_png(indices: np.ndarray, colors: Sequence[Sequence[float]]) -> bytes:
    """Return a PNG of indices into RGBA colours, with a palette if they fit into one."""
    palette = np.array(colors).astype(np.uint8)
    if len(palette) > 256:
        return png(palette[indices])
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette.tobytes(), "RGBA")
    return png(image)


def png(image: np.ndarray | Image.Image) -> bytes:
    """Encode an image, quickly rather than tightly."""
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, "png", compress_level=1)
    return file.getvalue()
