"""Encodes the report's map for `templates/layers.js`.

Classes are stored as compressed indices, not colours, so that the page can name the class under
the pointer exactly.
"""

import base64
import io
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from elnas.report.false_colour import band_titles, false_colour, false_colour_bands, read_cutouts
from elnas.scene.base import Grid
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.raster.stripwise import class_index
from elnas.scene.opening import SceneSource, open_raster, open_scene, source_name
from elnas.scene.options import ReadOptions
from elnas.scene.schema import ClassInfo
from elnas.scene.subsampling import Cutout, whole

CLOSE_UP = 96  # side of the squares that a downsampled scene keeps at full resolution
WHITE = np.uint8(255)  # where a scene has no data
JPEG_QUALITY = 85


class MappedScene(NamedTuple):
    """A scene with the data for each layer of the map."""

    source: SceneSource
    read: ReadOptions
    grid: Grid
    map: Path  # with its confidence beside it
    labels: np.ndarray
    roles: np.ndarray  # the fold or the role in the split, and 0 for none
    held_out: np.ndarray | None  # class ids from models that did not train on them, else -1


def scene_data(
    scene: MappedScene,
    classes: Sequence[ClassInfo],
    steps: tuple[int, int],
    places: Sequence[tuple[int, int]],
    lossless: bool,
) -> dict[str, Any]:
    """Return one scene's part of the map.

    Args:
        scene: The scene and its layers.
        classes: The classes of the labels, by ascending id.
        steps: The row and column steps for subsampling.
        places: Rows and columns around which full resolution is kept.
        lossless: Whether the picture of the scene is a PNG, and not a JPEG.
    """
    cutouts = [whole(scene.grid.shape, steps)]
    if steps != (1, 1):
        cutouts += [_close_up(place, scene.grid.shape) for place in places]
    mapped = _read_map(scene.map, cutouts)
    with open_raster(scene.map.with_suffix(".confidence.tif"), OpenHints("map")) as raster:
        confidence = read_cutouts(raster, cutouts)
    with open_scene(scene.source, scene.read, grid=scene.grid.shape) as opened:
        pictures = false_colour(opened, scene.read, cutouts, [ids >= 0 for ids in mapped])
        colour_bands = band_titles(opened.meta, false_colour_bands(opened.meta, scene.read))
    parts = []
    for number, cutout in enumerate(cutouts):
        values = {
            "map": _class_numbers(mapped[number], classes),
            "confidence": np.rint(100 * np.nan_to_num(confidence[number])).astype(np.uint8),
            "labels": _class_numbers(scene.labels[cutout], classes),
            "roles": scene.roles[cutout].astype(np.uint8),
        }
        if scene.held_out is not None:
            values["heldOut"] = _class_numbers(scene.held_out[cutout], classes)
        parts.append(_cutout_data(cutout, pictures[number], values, lossless))
    return {
        "name": source_name(scene.source),
        **grid_data(scene.grid),
        "colourBands": colour_bands,
        "cutouts": parts,
    }


def grid_data(grid: Grid) -> dict[str, Any]:
    """Return a scene's size and georeferencing, as `templates/viewer.js` reads them."""
    return {
        "rows": grid.rows,
        "cols": grid.cols,
        "transform": grid.transform and list(grid.transform)[:6],
        "decimals": coordinate_decimals(grid),
    }


def coordinate_decimals(grid: Grid) -> int:
    """Return how many decimals a coordinate needs to lie well inside its pixel."""
    if grid.transform is None:
        return 0
    pixel_size = math.hypot(grid.transform.a, grid.transform.d)
    return max(1 - math.floor(math.log10(pixel_size or 1)), 0)


def data_url(content: bytes, kind: str) -> str:
    """Return a data URL for an image of this format, such as `png`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _close_up(place: tuple[int, int], shape: tuple[int, int]) -> Cutout:
    rows, cols = (
        slice(max(middle - CLOSE_UP // 2, 0), min(middle + CLOSE_UP // 2, size), 1)
        for middle, size in zip(place, shape, strict=True)
    )
    return rows, cols


def _read_map(path: Path, cutouts: Sequence[Cutout]) -> list[np.ndarray]:
    """Return each cutout's class ids, and -1 where the scene has no data."""
    with open_raster(path, OpenHints("map")) as raster:
        parts = [values[:, :, 0] for values in read_cutouts(raster, cutouts)]
        return [np.where(ids == raster.meta.nodata, -1, ids.astype(np.int64)) for ids in parts]


def _class_numbers(ids: np.ndarray, classes: Sequence[ClassInfo]) -> np.ndarray:
    """Return 1-based class indices, with 0 for no class, as uint8 or uint16."""
    index = class_index(ids, np.array([item.id for item in classes]))
    return np.where(index < len(classes), index + 1, 0).astype(np.min_scalar_type(len(classes)))


def _cutout_data(
    cutout: Cutout, picture: np.ndarray, values: dict[str, np.ndarray], lossless: bool
) -> dict[str, Any]:
    rows, cols = cutout
    return {
        "top": rows.start,
        "left": cols.start,
        "rowStep": rows.step,
        "colStep": cols.step,
        "isReduced": rows.step * cols.step > 1,
        "height": picture.shape[0],
        "width": picture.shape[1],
        "picture": _image_url(picture, lossless),
        "packed": {name: _packed(array) for name, array in values.items()},
    }


def _image_url(picture: np.ndarray, lossless: bool) -> str:
    opaque = np.where(picture[:, :, 3:] > 0, picture[:, :, :3], WHITE)
    kind = "png" if lossless else "jpeg"
    file = io.BytesIO()
    Image.fromarray(opaque).save(file, kind, quality=JPEG_QUALITY, subsampling="4:4:4")
    return data_url(file.getvalue(), kind)


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()
