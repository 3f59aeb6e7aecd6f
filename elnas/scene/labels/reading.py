"""Label maps, from rasters or drawings, on a scene's grid."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Grid, Metadata, Scene, check_whole
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.vectors import is_drawing, rasterise, read_drawing
from elnas.scene.opening import open_raster
from elnas.scene.options import LabelOptions, parse_ranges
from elnas.scene.schema import MAX_CLASSES, ClassInfo
from elnas.scene.tables import Color, read_class_names

UNLABELLED = -1
MAX_ID = 2**31 - 3  # leaves room for a map's nodata and "unknown"


@dataclass(frozen=True)
class Labels:
    """Class ids as int32, `UNLABELLED` elsewhere, with the names and colours that came along."""

    ids: np.ndarray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)
    colors: Mapping[int, Color] = field(default_factory=dict)


def read_labels(
    source: Path | str, grid: Grid | None = None, options: LabelOptions | None = None
) -> Labels:
    return read_label_maps([(source, grid)], options or LabelOptions())[0]


def read_label_maps(
    sources: Sequence[tuple[Path | str, Grid | None]],
    options: LabelOptions,
    known: Mapping[int, str] | None = None,
) -> list[Labels]:
    """The labels of several scenes. A drawn class name gets the same id in all of them.

    That id is the one in `--class-names` or in `known`, else the next free one by alphabet.
    """
    names, colors = read_class_names(options.class_names) if options.class_names else ({}, {})
    drawings = {
        source: read_drawing(Path(source), options.class_field)
        for source, _ in sources
        if is_drawing(source)
    }
    ids = {name: key for key, name in {**(known or {}), **names}.items()}
    drawn = sorted({name for drawing in drawings.values() for name in drawing.names})
    for name in drawn:
        ids.setdefault(name, max(ids.values(), default=0) + 1)
    maps = []
    for source, grid in sources:
        if source in drawings:
            if grid is None:
                raise ElnasError(f"{source} has no grid of its own. Give the scene with --scene.")
            values = rasterise(drawings[source], grid, ids)
            labels = Labels(values, grid, {ids[name]: name for name in drawings[source].names})
            if options.background == 0 and not (values == 0).any():
                values[values == UNLABELLED] = 0
        else:
            values, meta = read_ids(source, grid, keep_zero=options.background == 0)
            labels = Labels(values, grid or meta.grid, meta.names, meta.colors)
        ignored = parse_ranges(options.ignore, 2**31) + ([] if options.background == 0 else [0])
        values[(values < 0) | np.isin(values, ignored)] = UNLABELLED
        maps.append(
            Labels(values, labels.grid, {**labels.names, **names}, {**labels.colors, **colors})
        )
    return maps


def read_ids(
    source: Path | str, grid: Grid | None = None, keep_zero: bool = False
) -> tuple[np.ndarray, Metadata]:
    """A one-band raster of whole numbers as int32, with -1 for nodata, NaN and negative values.

    With `keep_zero`, 0 is a value even where the file calls it nodata.
    """
    with open_raster(source, OpenHints("map", grid=grid.shape if grid else None)) as raster:
        meta = raster.meta
        values, place = _on_grid(raster, grid or meta.grid)
    blank = ~(values >= 0) | np.isinf(values)
    if meta.nodata is not None and not (keep_zero and meta.nodata == 0):
        blank |= values == meta.nodata
    kept = values[~blank].astype(np.float64)
    if len(wrong := kept[(kept != np.floor(kept)) | (kept > MAX_ID)]):
        raise ElnasError(f"{source} holds the value {wrong[0]}; ids are whole numbers below 2^31.")
    ids = np.full((grid or meta.grid).shape, UNLABELLED, np.int32)
    ids[place][~blank] = kept
    return ids, meta


def describe_classes(maps: Sequence[Labels], background: int | None) -> tuple[ClassInfo, ...]:
    """The classes of these maps, by id, with a name and a colour each."""
    names: dict[int, str] = {}
    colors: dict[int, Color] = {}
    present: set[int] = set()
    for labels in maps:
        ids = np.unique(labels.ids[labels.ids >= 0]).tolist()
        present.update(ids)
        for key in set(ids) & set(labels.names):
            if names.setdefault(key, labels.names[key]) != labels.names[key]:
                raise ElnasError(
                    f"Id {key} is '{names[key]}' in one label file and '{labels.names[key]}' in "
                    "another. Give the same class the same id everywhere."
                )
        colors = {**labels.colors, **colors}
    if len(present) > MAX_CLASSES:
        raise ElnasError(
            f"The labels hold {len(present):,} ids; the limit is {MAX_CLASSES} classes."
        )
    return tuple(
        ClassInfo(
            id=key,
            name=names.get(key) or ("background" if key == background else f"class {key}"),
            color=colors.get(key) or default_color(key),
        )
        for key in sorted(present)
    )


def default_color(class_id: int) -> Color:
    """Hues a golden angle apart, so that near ids differ most."""
    shade = ((0.75, 0.9), (0.45, 0.95), (0.85, 0.62))[class_id % 3]
    red, green, blue = colorsys.hsv_to_rgb(class_id * 0.381966 % 1, *shade)
    return round(255 * red), round(255 * green), round(255 * blue)


def _on_grid(raster: Scene, grid: Grid) -> tuple[np.ndarray, tuple[slice, slice]]:
    """The part of a raster that lies on the grid, and where."""
    check_whole(raster.path, 4 * grid.rows * grid.cols, "a label map")
    own = raster.grid
    if own.transform is None or grid.transform is None:
        if own.shape == grid.shape:
            return raster.read()[:, :, 0], (slice(None), slice(None))
        reason = "they are not both georeferenced"
    elif own.crs and grid.crs and not _same_crs(own, grid):
        reason = f"its CRS is {own.crs}, not {grid.crs}"
    else:
        shift = ~own.transform * grid.transform
        top, left = round(shift.f), round(shift.c)
        corners = [(x, y) for x in (0, grid.cols) for y in (0, grid.rows)]
        drift = np.array([shift * corner for corner in corners]) - corners - [left, top]
        rows = slice(max(top, 0), min(top + grid.rows, own.rows))
        cols = slice(max(left, 0), min(left + grid.cols, own.cols))
        if np.abs(drift).max() < 0.1 and rows.start < rows.stop and cols.start < cols.stop:
            place = (
                slice(rows.start - top, rows.stop - top),
                slice(cols.start - left, cols.stop - left),
            )
            return raster.read(rows, cols)[:, :, 0], place
        reason = "their pixels are not aligned, or do not overlap"
    raise ElnasError(
        f"{raster.path} has the shape {own.shape} and should lie on a grid of {grid.shape}, but "
        f"{reason}. Resample it to that grid."
    )


def _same_crs(first: Grid, second: Grid) -> bool:
    """Whether both CRSs put a corner in one place; ENVI and GeoTIFF spell one CRS differently."""
    from rasterio.warp import transform

    if first.crs == second.crs or first.transform is None:
        return True
    x, y = first.transform * (0, 0)
    (moved_x,), (moved_y,) = transform(first.crs, second.crs, [x], [y])
    return bool(np.abs(~first.transform * (moved_x, moved_y)).max() < 0.1)
