"""Label maps, from rasters or drawings, on a scene's grid."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import Grid, Metadata, check_whole
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.names import BACKGROUND, match_ids, number_names, real_names
from elnas.scene.labels.rasters import UNLABELLED, IdRaster
from elnas.scene.labels.strips import count_ids, strips, translate
from elnas.scene.labels.vectors import Drawing, is_drawing, rasterise, read_drawing
from elnas.scene.opening import SceneSource, open_raster, source_name
from elnas.scene.options import LabelOptions, parse_ranges
from elnas.scene.schema import MAX_CLASSES, ClassInfo
from elnas.scene.tables import Color, read_class_names


@dataclass(frozen=True)
class Labels:
    """Class ids as int32, `UNLABELLED` elsewhere, with the names and colours that came along."""

    ids: np.ndarray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)
    colors: Mapping[int, Color] = field(default_factory=dict)
    own_ids: Mapping[int, int] = field(
        default_factory=dict
    )  # each id's when the file is read alone
    by_alphabet: bool = False  # whether some ids only count a drawing's names


def read_labels(
    source: SceneSource, grid: Grid | None = None, options: LabelOptions | None = None
) -> Labels:
    """Return one label map. A drawing needs the grid; a raster has its own by default."""
    return read_label_maps([(source, grid)], options or LabelOptions())[0]


def read_label_maps(
    sources: Sequence[tuple[SceneSource, Grid | None]],
    options: LabelOptions,
    known: Mapping[int, str] | None = None,
    known_by: str = "the model",
) -> list[Labels]:
    """Return the labels of several scenes, in which a named class has the same id everywhere.

    That id is the one in `known`, else in `--class-names`, else in the first raster that has the
    name. A name that is only drawn gets the next free id, by alphabet.

    Args:
        sources: Each label raster or drawing, with the grid to put it on.
        options: What the labels mean.
        known: A model's or a map's class names by id.
        known_by: What messages call the owner of `known`.
    """
    table, colors = read_class_names(options.class_names) if options.class_names else ({}, {})
    with_ids: dict[int, Labels] = {}
    with_names: dict[int, Drawing] = {}
    for number, (source, grid) in enumerate(sources):
        if not is_drawing(source):
            labels = _read_raster(source, grid, options)
        elif (drawing := read_drawing(Path(str(source)), options.class_field)).names:
            with_names[number] = drawing
            continue
        else:
            labels = Labels(*_rasterised(drawing, grid, {}, options))
        if table:
            labels = _matched(labels, table, (source_name(source), options.class_names))
        with_ids[number] = replace(
            labels, names={**labels.names, **table}, colors={**labels.colors, **colors}
        )

    reference = dict(known or {})
    if reference or len(sources) > 1:
        other_side = known_by if known else "another label file"
        taken = set(count_ids(*(labels.ids for labels in with_ids.values())))
        for number, labels in with_ids.items():
            sides = (source_name(sources[number][0]), other_side)
            with_ids[number] = _join(labels, reference, sides, taken)

    drawn = {name for drawing in with_names.values() for name in drawing.names}
    ids = number_names(drawn, reference, table)
    given_names = table | {key: reference[key] for key in real_names(reference)}
    for number, drawing in with_names.items():
        own_ids = {ids[name]: key for name, key in number_names(drawing.names, {}, table).items()}
        with_ids[number] = Labels(
            *_rasterised(drawing, sources[number][1], ids, options),
            names={ids[name]: name for name in sorted(drawing.names)} | given_names,
            colors={new: colors[old] for new, old in own_ids.items() if old in colors},
            own_ids=own_ids,
            by_alphabet=not own_ids.keys() <= {*reference, *table},
        )
    return [with_ids[number] for number in range(len(sources))]


def read_ids(
    source: SceneSource, grid: Grid | None = None, keep_zero: bool = False
) -> tuple[np.ndarray, Metadata]:
    """Return a one-band raster of whole numbers as int32, and its metadata.

    Nodata, NaN and negative values become -1. With `keep_zero`, 0 is a value even where the file
    calls it nodata.
    """
    with open_raster(source, OpenHints("map", grid=grid.shape if grid else None)) as raster:
        grid = grid or raster.grid
        check_whole(raster.path, 4 * grid.rows * grid.cols, "a label map")
        reader = IdRaster(raster, grid, keep_zero)
        ids = np.empty(grid.shape, np.int32)
        for rows in strips(grid.shape):
            ids[rows] = reader[rows]
        return ids, raster.meta


def describe_classes(maps: Sequence[Labels], background: int | None) -> tuple[ClassInfo, ...]:
    """Return the classes of maps that were read together, by id, with a name and a colour each."""
    present = count_ids(*(labels.ids for labels in maps))
    if len(present) > MAX_CLASSES:
        raise ElnasError(
            f"The labels hold {len(present):,} ids; the limit is {MAX_CLASSES} classes."
        )
    placeholders: dict[int, str] = {}
    names: dict[int, str] = {}
    colors: dict[int, Color] = {}
    for labels in reversed(maps):  # so that the first file's name and colour win
        own = labels.names.keys() & (count_ids(labels.ids) if len(maps) > 1 else present)
        placeholders |= {key: labels.names[key] for key in own}
        names |= {key: labels.names[key] for key in own & real_names(labels.names).keys()}
        colors |= labels.colors
    names = placeholders | names
    return tuple(
        ClassInfo(
            id=key,
            name=names.get(key) or (BACKGROUND if key == background else f"class {key}"),
            color=colors.get(key) or default_color(key),
        )
        for key in present
    )


def default_color(class_id: int) -> Color:
    """Return a colour for a class. Hues lie a golden angle apart, so that near ids differ most."""
    shade = ((0.75, 0.9), (0.45, 0.95), (0.85, 0.62))[class_id % 3]
    red, green, blue = colorsys.hsv_to_rgb(class_id * 0.381966 % 1, *shade)
    return round(255 * red), round(255 * green), round(255 * blue)


def _read_raster(source: SceneSource, grid: Grid | None, options: LabelOptions) -> Labels:
    ids, meta = read_ids(source, grid, keep_zero=options.background == 0)
    _clear_ignored(ids, options)
    return Labels(ids, grid or meta.grid, meta.names, meta.colors)


def _rasterised(
    drawing: Drawing, grid: Grid | None, ids: Mapping[str, int], options: LabelOptions
) -> tuple[np.ndarray, Grid]:
    if grid is None:
        raise ElnasError(f"{drawing.path} has no grid of its own. Give the scene with --scene.")
    values = rasterise(drawing, grid, ids)
    if options.background == 0 and not (values == 0).any():
        values[values == UNLABELLED] = 0
    _clear_ignored(values, options)
    return values, grid


def _clear_ignored(ids: np.ndarray, options: LabelOptions) -> None:
    ignored = parse_ranges(options.ignore, 2**31)
    if options.background != 0:
        ignored.append(0)
    for rows in strips(ids.shape):
        ids[rows][(ids[rows] < 0) | np.isin(ids[rows], ignored)] = UNLABELLED


def _join(
    labels: Labels, reference: dict[int, str], sides: tuple[str, object], taken: set[int]
) -> Labels:
    """Return the labels under the reference's ids, and add their classes to it and to `taken`."""
    labels = _matched(labels, reference, sides, taken)
    present = count_ids(labels.ids).keys()
    taken.update(present)
    newly_named = (present & real_names(labels.names).keys()) - real_names(reference).keys()
    reference.update({key: labels.names[key] for key in newly_named})
    return labels


def _matched(
    labels: Labels,
    reference: Mapping[int, str],
    sides: tuple[str, object],
    taken: set[int] | None = None,
) -> Labels:
    """Return the labels under the reference's ids. Their array is changed in place."""
    matched = match_ids(count_ids(labels.ids), labels.names, reference, sides, taken or ())
    moved = {old: new for old, new in matched.items() if old != new}
    if not moved:
        return labels
    listing = ", ".join(f"{labels.names.get(old, old)} {old} → {new}" for old, new in moved.items())
    log.info(f"The classes of {sides[0]} are matched by name to those of {sides[1]}: {listing}.")
    for rows in strips(labels.ids.shape):
        labels.ids[rows] = translate(labels.ids[rows], moved)
    return Labels(
        labels.ids,
        labels.grid,
        names={new: labels.names[old] for old, new in matched.items() if old in labels.names},
        colors={new: labels.colors[old] for old, new in matched.items() if old in labels.colors},
        own_ids={new: labels.own_ids.get(old, old) for old, new in matched.items()},
    )
