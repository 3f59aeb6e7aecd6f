"""Reads each label file on its own: rasters, colour masks, drawings and spectra."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.scene.base import Grid, Metadata, Scene, check_whole
from elnas.scene.class_tables import Color
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.names import number_names
from elnas.scene.labels.raster.color_masks import decode_colors
from elnas.scene.labels.raster.id_raster import UNLABELLED, PackedColors
from elnas.scene.labels.raster.legends import read_legend
from elnas.scene.labels.raster.nearest import ids_on
from elnas.scene.labels.raster.soft_edges import refuse_soft_edges
from elnas.scene.labels.raster.stripwise import strips, translate_in_place
from elnas.scene.labels.spectrum_labels import classes_of_spectra, is_spectra
from elnas.scene.labels.vector.attributes import ClassKey
from elnas.scene.labels.vector.drawings import Drawing, classified, is_drawing, read_scene_features
from elnas.scene.labels.vector.rasterising import rasterise
from elnas.scene.opening import SceneSource, open_raster
from elnas.scene.options import LabelOptions


@dataclass(frozen=True)
class Labels:
    """Class ids as int32, `UNLABELLED` elsewhere, with their names and colours."""

    ids: np.ndarray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)
    colors: Mapping[int, Color] = field(default_factory=dict)
    own_ids: Mapping[int, int] = field(default_factory=dict)  # each id if the file is read alone
    by_alphabet: bool = False  # whether some ids come from sorting a drawing's names
    background: int | None = None


@dataclass(frozen=True)
class LabelFile(Labels):
    """One file's labels, before they are matched with any others."""

    has_ids: bool = True  # False if the file has only class names, which the ids enumerate
    is_bytes: bool = False  # whether it is an 8-bit raster
    is_decoded: bool = False  # whether a table of colours gave the ids


def read_label_files(
    sources: Sequence[tuple[SceneSource, Grid | None]],
    options: LabelOptions,
    legend: Mapping[int, Color],
) -> list[LabelFile]:
    """Return each source's labels. A drawing that serves several scenes is read once.

    `legend` gives each id's colour in colour masks that have no table of their own.
    """
    found = {}
    grids_of: dict[str, dict[int, Grid]] = defaultdict(dict)
    for number, (source, grid) in enumerate(sources):
        if is_spectra(source):
            found[number] = _read_spectra(Path(str(source)), options)
        elif not is_drawing(source):
            found[number] = _read_raster(source, grid, options, legend)
        elif grid is None:
            raise ElnasError(
                f"{source} has no grid of its own. Give the scene with ", Option("scene"), "."
            )
        else:
            grids_of[str(source)][number] = grid
    for name, grids in grids_of.items():
        found.update(zip(grids, _read_drawn(name, list(grids.values()), options), strict=True))
    return [found[number] for number in range(len(sources))]


def open_labels(source: SceneSource, shape: tuple[int, int] | None = None) -> Scene:
    """Open a raster of ids, or a colour mask as one band of 0xRRGGBB."""
    raster = open_raster(source, OpenHints("map", grid=shape), allow_colors=True)
    return raster if raster.meta.bands == 1 else PackedColors(raster)


def read_whole(raster: Scene, grid: Grid, keep_zero: bool = False) -> np.ndarray:
    """Return an open raster's ids on the grid; see `IdRaster` and `ids_on`."""
    check_whole(raster.path, 4 * grid.rows * grid.cols, "a label map")
    reader = ids_on(raster, grid, keep_zero)
    ids = np.empty(grid.shape, np.int32)
    for rows in strips(grid.shape):
        ids[rows] = reader[rows]
    return ids


def report_placement(meta: Metadata, grid: Grid) -> None:
    """Warn if aligning a raster with the grid of a scene or a map needs an assumption."""
    path = meta.files[0]
    if (meta.grid.transform is None) != (grid.transform is None):
        placed = f"Only {path} is" if grid.transform is None else f"{path} is not"
        log.warning(
            f"{placed} georeferenced, so it is laid over the scene pixel by pixel, with its first "
            "row at the top. Check that they agree."
        )
    elif (meta.grid.crs is None) != (grid.crs is None):
        lacking = "The scene" if grid.crs is None else path
        log.warning(f"{lacking} has no CRS, so {path} and the scene are taken to share one.")


def _read_raster(
    source: SceneSource, grid: Grid | None, options: LabelOptions, legend: Mapping[int, Color]
) -> LabelFile:
    with open_labels(source, grid.shape if grid else None) as raster:
        meta = raster.meta
        grid = grid or meta.grid
        ids = read_whole(raster, grid, keep_zero=options.background == 0)
        report_placement(meta, grid)
        names, colors, is_guessed = read_legend(raster.path)
        if not isinstance(raster, PackedColors):
            named = {
                key: name
                for key, name in names.items()
                if (colors[key] == meta.colors.get(key) if key in colors else not is_guessed)
            }
            is_bytes = meta.dtype == np.uint8
            if not (named or meta.names or options.class_names):
                refuse_soft_edges(raster.path, ids)
            return LabelFile(ids, grid, {**named, **meta.names}, meta.colors, is_bytes=is_bytes)
        codes, own_colors = decode_colors(raster, ids, colors or legend)
    translate_in_place(ids, codes)
    if not own_colors:
        refuse_soft_edges(meta.files[0], ids)
    if colors or legend or not own_colors:
        is_decoded = bool(colors or legend)
        return LabelFile(ids, grid, names, own_colors, is_bytes=True, is_decoded=is_decoded)
    names = {key: f"#{bytes(color).hex()}" for key, color in own_colors.items()}
    return LabelFile(ids, grid, names, own_colors, has_ids=False)


def _read_drawn(source: str, grids: list[Grid], options: LabelOptions) -> list[LabelFile]:
    path, found = read_scene_features(source, options.layer, [grid.source for grid in grids])
    groups = [grids] if len(found) == 1 else [[grid] for grid in grids]
    return [
        file
        for features, group in zip(found, groups, strict=True)
        for file in _painted(classified(path, features, options), group, options)
    ]


def _painted(drawing: Drawing, grids: list[Grid], options: LabelOptions) -> list[LabelFile]:
    names = dict(drawing.legend)
    colors = {key: drawing.colors[name] for key, name in names.items() if name in drawing.colors}
    is_listed = bool(names) and drawing.names <= set(names.values())
    if drawing.is_layered:  # so that LabelMe's file and the masks made from it have the same ids
        names, colors, _ = read_legend(drawing.path)
        is_listed = bool(drawing.names) and drawing.names <= {names[key] for key in names if key}
    ids = number_names(drawing.names, {}, names if is_listed else {})
    if drawing.shapes:
        maps = rasterise(drawing, grids, ids)
    else:
        log.warning(f"{drawing.path} has no annotation for {grids[0].source or 'the scene'}.")
        maps = [np.full(grid.shape, UNLABELLED, np.int32) for grid in grids]
    files = []
    for grid, values in zip(grids, maps, strict=True):
        if options.background == 0 and (drawing.image_shape or not (values == 0).any()):
            values[values == UNLABELLED] = 0
        if is_listed:
            files.append(LabelFile(values, grid, names, colors))
        else:
            files.append(_described(LabelFile(values, grid), ids, drawing.colors))
    return files


def _read_spectra(path: Path, options: LabelOptions) -> LabelFile:
    classes = classes_of_spectra(path, options)
    ids = number_names({value for value in classes.values if isinstance(value, str)}, {}, {})
    codes: dict[ClassKey | None, int] = {None: UNLABELLED, **ids}  # type: ignore[dict-item]
    column = np.array([codes.get(value, value) for value in classes.values], np.int32)[:, None]
    return _described(LabelFile(column, Grid(*column.shape)), ids, classes.colors)


def _described(
    labels: LabelFile, ids: Mapping[str, int], colors: Mapping[ClassKey, Color]
) -> LabelFile:
    """Return the labels with the names that `ids` numbers, and with these colours."""
    return replace(
        labels,
        names={ids[name]: name for name in sorted(ids)},
        colors={ids[key] if isinstance(key, str) else key: color for key, color in colors.items()},
        has_ids=not ids,
    )
