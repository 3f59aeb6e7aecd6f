"""Reads a filled-in sample, as points or a raster, and counts it against the map."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.evaluate.areas.strata import Strata
from elnas.scene.labels.names import match_ids, names_by_id, real_names, resolve_classes
from elnas.scene.labels.raster.id_raster import UNLABELLED, IdRaster
from elnas.scene.labels.raster.stripwise import count_pairs, strips
from elnas.scene.labels.reading import VOID
from elnas.scene.labels.sources import report_placement
from elnas.scene.labels.vector.drawings import Drawing, is_drawing, read_drawing
from elnas.scene.labels.vector.features import Geometry
from elnas.scene.labels.vector.rasterising import locate_points
from elnas.scene.opening import SceneSource, open_map, source_name
from elnas.scene.options import LabelOptions
from elnas.scene.schema import MAX_CLASSES
from elnas.scene.tables import read_class_names

ADVICE = (
    "Draw a random sample with elnas sample, or leave ",
    Option("areas"),
    " out to score these labels.",
)


@dataclass
class Reference:
    """The counts of a reference sample's points."""

    counts: Counter[tuple[int, int]] = field(default_factory=Counter)  # by mapped and true id
    names: dict[int, str] = field(default_factory=dict)  # of the true ids
    blank: int = 0  # points without a class
    off_map: int = 0  # points on nodata, or beyond the map
    adjacent: int = 0  # points whose right-hand neighbour is also a point

    def add(self, mapped: np.ndarray, pixels: np.ndarray, true: np.ndarray) -> None:
        """Count the points at these ascending flat indices of a strip of the map."""
        ids = mapped.ravel()[pixels]
        on_map = ids >= 0
        self.counts += count_pairs(ids[on_map], true[on_map])
        self.off_map += int((~on_map).sum())
        self.adjacent += int((np.diff(pixels[on_map]) == 1).sum())

    @property
    def true_ids(self) -> set[int]:
        return {true for _, true in self.counts}


def read_reference(source: SceneSource, strata: Strata, options: LabelOptions) -> Reference:
    """Return a sample's counts under the map's ids. Classes are matched by name, else by id."""
    table = read_class_names(options.class_names)[0]
    ignored = options.ignored_ids
    if not strata.zero_is_class and options.background != 0:
        ignored.append(0)
    if is_drawing(source):
        reference = _read_points(str(source), strata, options, table, ignored)
    else:
        reference = _read_raster(source, strata, table, ignored)
    name = source_name(source)
    if not reference.counts:
        raise ElnasError(
            f"{name} has no point with a class where {strata.path} has data. Check that it is this "
            "map's sample, and that it was filled in and saved."
        )
    ids = match_ids(
        reference.true_ids, reference.names, strata.names, (name, strata.path), strata.class_ids
    )
    counts: Counter[tuple[int, int]] = Counter()
    for (mapped, true), size in reference.counts.items():
        counts[mapped, ids[true]] += size
    own = real_names(reference.names)
    names = {key: table[key] for key in strata.class_ids if key in table}
    names |= {new: reference.names[old] for old, new in ids.items() if old in own}
    names |= {key: strata.names[key] for key in real_names(strata.names)}
    return replace(reference, counts=counts, names=names)


def _read_points(
    source: str, strata: Strata, options: LabelOptions, table: Mapping[int, str], ignored: list[int]
) -> Reference:
    drawing = read_drawing(source, options, may_be_blank=True)
    _check_design(drawing, strata)
    points = [
        (point, value) for shape, value in drawing.shapes for point in _points(shape, drawing)
    ]
    places = locate_points(replace(drawing, shapes=points), strata.grid)
    known = _known_classes(strata, table)
    ids = resolve_classes({value for _, value in points}, known, drawing.path, strata.path)
    true = np.array([ids[value] for _, value in points])
    has_class = (true >= 0) & ~np.isin(true, ignored)
    is_inside = places[:, 0] >= 0
    reference = Reference(
        names=names_by_id(ids) | known,
        blank=drawing.blanks + int((~has_class).sum()),
        off_map=int((has_class & ~is_inside).sum()),
    )
    order = np.lexsort(places.T[::-1])
    for rows in strips(strata.grid.shape):
        in_strip = has_class & (places[:, 0] >= rows.start) & (places[:, 0] < rows.stop)
        if len(own := order[in_strip[order]]):
            pixels = (places[own, 0] - rows.start) * strata.grid.cols + places[own, 1]
            reference.add(strata[rows], pixels, true[own])
    return reference


def _known_classes(strata: Strata, table: Mapping[int, str]) -> dict[int, str]:
    """Return the classes that a point may be given, under the ids that the sample uses.

    If the map and the table both have names, the table's ids need not be the map's. The map's other
    classes then get spare ids, until they are matched by name.
    """
    named = real_names(strata.names)
    if not (table and named):
        return {key: strata.name(key) for key in strata.class_ids} | dict(table)
    listed = set(real_names(table).values())
    unlisted = [strata.names[key] for key, name in named.items() if name not in listed]
    return dict(enumerate(unlisted, max([*strata.class_ids, *table]) + 1)) | dict(table)


def _read_raster(
    source: SceneSource, strata: Strata, table: Mapping[int, str], ignored: list[int]
) -> Reference:
    grid = strata.grid
    with open_map(source, grid) as raster:
        labels = IdRaster(raster, grid)
        report_placement(raster.meta, grid)
        reference = Reference(names={**raster.meta.names, **table})
        is_class = VOID in strata.class_ids or VOID in real_names(reference.names)
        if raster.meta.dtype == np.uint8 and not is_class:
            ignored = [*ignored, VOID]
        for rows in strips(grid.shape):
            true = labels[rows].ravel()
            pixels = np.flatnonzero((true != UNLABELLED) & ~np.isin(true, ignored))
            reference.add(strata[rows], pixels, true[pixels])
            if len(reference.true_ids) > MAX_CLASSES:
                raise ElnasError(f"{raster.path} holds over {MAX_CLASSES:,} ids. Give class ids.")
    is_full = reference.counts.total() + reference.off_map == grid.rows * grid.cols
    if 0 not in ignored and (raster.meta.nodata == 0 or (is_full and 0 in reference.true_ids)):
        raise ElnasError(
            f"0 is a class here, so {raster.path} must mark the pixels outside the sample "
            "otherwise. Give them another nodata value, give the sample as points, or pass ",
            Option("ignore", 0),
            " if no point is of that class.",
        )
    return reference


def _points(geometry: Geometry, drawing: Drawing) -> Iterator[Geometry]:
    """Yield a geometry's single points, and refuse anything else."""
    if geometry["type"] == "Point":
        yield geometry
    elif geometry["type"] == "MultiPoint":
        for place in geometry["coordinates"]:
            yield {"type": "Point", "coordinates": place}
    else:
        raise ElnasError(
            f"{drawing.path} holds polygons or lines. Their pixels were not drawn at random, so "
            f"they cannot estimate the whole map. ",
            *ADVICE,
        )


def _check_design(drawing: Drawing, strata: Strata) -> None:
    """Refuse points that were sampled from different strata than this map's."""
    drawn_on = {mark.fingerprint for mark in drawing.marks if mark.purpose == "areas"}
    if drawn_on - {strata.fingerprint}:
        raise ElnasError(
            f"{drawing.path} was drawn on another map than {strata.path}, or with another ",
            Option("background"),
            ". A point's weight comes from the class that it was drawn in, so give that map, or "
            "draw a new sample on this one.",
        )
