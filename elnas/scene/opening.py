"""One way to open every raster format."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Scene, reading_errors
from elnas.scene.folders import folder_files, open_folder
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.envi.reader import NAMES_KEY, exact_names, find_data, find_header
from elnas.scene.formats.gdal.vrt import source_files
from elnas.scene.formats.hdf.products import enmap_metadata, with_enmap_bands
from elnas.scene.formats.in_memory import ARRAY_NAME, BorrowedScene, open_array
from elnas.scene.formats.registry import open_file
from elnas.scene.options import ReadOptions
from elnas.scene.schema import MAX_COLS

COMPANIONS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tif": (".tfw", ".tifw", ".wld"),  # world files
    ".tiff": (".tfw", ".tiffw", ".wld"),
    ".png": (".pgw", ".pngw", ".wld"),
    ".bmp": (".bpw", ".bmpw", ".wld"),
    ".jp2": (".j2w", ".jp2w", ".wld"),
}
SIDECARS = ("-wal", ".aux.xml", ".msk")  # the first holds the edits of an open GeoPackage

SceneSource = Path | str | np.ndarray | Scene  # an open scene is borrowed, and stays open


def open_scene(
    source: SceneSource,
    options: ReadOptions | None = None,
    *,
    bands: int | tuple[int, ...] | None = None,
    grid: tuple[int, int] | None = None,
) -> Scene:
    """Open a cube.

    `source` is a path (`file.mat:name` picks a variable), an array or an open scene. `bands` (one
    count or several) and `grid` are the expected sizes, which determine a plain array's axes.
    """
    counts = bands if isinstance(bands, tuple) or bands is None else (bands,)
    hints = OpenHints("cube", None, options or ReadOptions(), counts or (), grid)
    return open_raster(source, hints)


def open_raster(source: SceneSource, hints: OpenHints, allow_colors: bool = False) -> Scene:
    """Open a cube or a one-band map, as `hints.kind` asks. A map may be allowed to be RGB."""
    scene: Scene
    if isinstance(source, Scene):
        scene = BorrowedScene(source)
    elif isinstance(source, np.ndarray):
        scene = open_array(source, hints)
    elif isinstance(source, str | os.PathLike):
        scene = _open_named(source, hints)
    else:
        raise ElnasError(
            f"Expected a path, a NumPy array or an open scene, and got {type(source).__name__}."
        )
    is_picture = scene.meta.bands in (3, 4) and scene.meta.dtype == np.uint8
    if hints.kind == "map" and scene.meta.bands != 1 and not (allow_colors and is_picture):
        scene.close()
        raise ElnasError(
            f"{scene.path} has {scene.meta.bands} bands; expected one band of class ids."
        )
    if hints.kind == "cube" and scene.grid.cols > MAX_COLS:
        scene.close()
        raise ElnasError(
            f"{scene.path} has {scene.grid.cols:,} columns; the limit is {MAX_COLS:,}."
        )
    return scene


def open_map(source: SceneSource, grid: Grid | None = None) -> Scene:
    """Open a one-band raster. `grid` picks the array in a file that has several."""
    return open_raster(source, OpenHints("map", grid=grid.shape if grid else None))


def source_name(source: SceneSource) -> str:
    """Return the name that messages, summaries and model cards use: no folder, or `array`."""
    if isinstance(source, Scene):
        return source.path.name
    if isinstance(source, np.ndarray):
        return ARRAY_NAME
    return Path(source).name


def _open_named(source: Path | str, hints: OpenHints) -> Scene:
    path, variable = locate(source)
    with reading_errors(path):
        opener = open_folder if path.is_dir() else open_file
        scene = opener(path, replace(hints, variable=variable))
        scene.meta = replace(with_enmap_bands(scene.meta), grid=replace(scene.grid, source=path))
        if names := scene.meta.tags.get(NAMES_KEY):
            scene.meta = replace(scene.meta, names=exact_names(names))
    return scene


def locate(source: Path | str) -> tuple[Path, str | None]:
    """Split `file:name` into an existing file and a variable name."""
    if Path(source).is_file() or Path(source).is_dir():
        return Path(source), None
    name, _, variable = str(source).rpartition(":")
    if name and Path(name).is_file():
        return Path(name), variable
    raise ElnasError(f"{source} {'is not a file' if Path(source).exists() else 'does not exist'}.")


def count_values(source: SceneSource) -> int:
    """Return about how many values a scene holds, without opening it: a file's are two bytes."""
    if isinstance(source, Scene | np.ndarray):
        return math.prod(source.shape)
    return sum(file.stat().st_size for file in input_files(source)) // 2


def input_files(source: SceneSource) -> list[Path]:
    """Return every file that reading `source` may touch, so that no output replaces one."""
    if isinstance(source, np.ndarray):
        return []
    if isinstance(source, Scene):
        return [file for file in source.meta.files if file.is_file()]
    path = Path(source)
    if not path.exists():
        path = Path(str(source).rpartition(":")[0] or source)
    if path.is_dir():
        with suppress(ElnasError):  # opening it reports the error
            return [file for part in folder_files(path) for file in input_files(part)]
    if not path.is_file():
        return []
    if path.suffix.lower() == ".vrt":
        with suppress(ElnasError):
            return [path, *(file for source in source_files(path) for file in input_files(source))]
    if path.suffix.lower() == ".hdr":
        with suppress(ElnasError):
            return [path, find_data(path)]
    beside = [path.with_suffix(suffix) for suffix in COMPANIONS.get(path.suffix.lower(), ())]
    beside += filter(None, [find_header(path), enmap_metadata(path)])
    beside += [Path(f"{path}{suffix}") for suffix in SIDECARS]
    return [path, *(file for file in beside if file.is_file() and file.stat().st_size)]
