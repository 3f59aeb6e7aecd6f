"""The labels of several scenes, with one id for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.progress import log, quiet
from elnas.scene.base import Grid, Metadata
from elnas.scene.class_tables import NO_CLASS, Color, check_numbering, read_class_table
from elnas.scene.labels.colors import choose_colors
from elnas.scene.labels.names import BACKGROUND, folded, match_ids, number_names, real_names
from elnas.scene.labels.raster.id_raster import UNLABELLED
from elnas.scene.labels.raster.legends import find_legend
from elnas.scene.labels.raster.stripwise import count_ids, strips, translate_in_place
from elnas.scene.labels.sources import LabelFile, Labels, read_label_files, read_whole
from elnas.scene.labels.spectrum_labels import library_table
from elnas.scene.labels.vector.additions import paint_over
from elnas.scene.opening import SceneSource, input_files, open_map, source_name
from elnas.scene.options import LabelOptions
from elnas.scene.schema import MAX_CLASSES, ClassInfo

VOID = 255  # what annotation tools write for pixels to ignore
VOID_DISTANCE = 50  # its minimum distance from the next id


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

    That id is the one in `known`, else in `class_names`, else in the first raster that has the
    name. A name that is only drawn gets the next free id, by alphabet. `more_labels` are painted
    over the result, so they do not change these ids.

    `sources` pairs each raster or drawing with its target grid. `known` holds a model's or a map's
    class names by id, and messages call its owner `known_by`.
    """
    options = _with_background_id(sources, options, known)
    listed = read_class_table(options.class_names)
    table, colors = listed.names, listed.colors
    table_name = options.class_names if isinstance(options.class_names, Path) else "class_names"
    files = read_label_files(sources, options, colors)
    ignored = options.ignored_ids
    if _marks_void(files, [table, known or {}], options):
        ignored.append(VOID)
    if listed.is_guessed:
        bare = [file for file in files if file.has_ids and not file.is_decoded]
        bare_ids = count_ids(*(file.ids for file in bare if not real_names(file.names)))
        check_numbering(table_name, listed, bare_ids.keys() - set(ignored))
    if options.background != 0:
        if 0 not in ignored:
            _report_named_zero(files, table, table_name)
        ignored.append(0)
    with_ids: dict[int, Labels] = {}
    for number, file in enumerate(files):
        if not file.has_ids:
            continue
        _clear(file.ids, ignored)
        labels = Labels(file.ids, file.grid, file.names, file.colors)
        if table:
            labels = _matched(labels, table, (source_name(sources[number][0]), table_name))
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

    with_names = {number: file for number, file in enumerate(files) if not file.has_ids}
    drawn = {name for file in with_names.values() for name in file.names.values()}
    ids = number_names(drawn, reference, table)
    given_names = table | {key: reference[key] for key in real_names(reference)}
    for number, file in with_names.items():
        moved = {key: ids[name] for key, name in file.names.items()}
        translate_in_place(file.ids, moved)
        _clear(file.ids, ignored)
        alone = number_names(file.names.values(), {}, table)
        own_ids = {ids[name]: key for name, key in alone.items()}
        with_ids[number] = Labels(
            file.ids,
            file.grid,
            names={moved[key]: name for key, name in file.names.items()} | given_names,
            colors={moved.get(key, key): color for key, color in file.colors.items()}
            | {new: colors[old] for new, old in own_ids.items() if old in colors},
            own_ids=own_ids,
            by_alphabet=not own_ids.keys() <= {*reference, *table},
        )
    maps = [with_ids[number] for number in range(len(sources))]
    for path in options.more_labels or ():
        present = {item.id: item.name for item in describe_classes(maps, options.background_id)}
        maps = paint_over(path, maps, table | reference | present, ignored, options.class_field)
    return [replace(labels, background=options.background_id) for labels in maps]


def _with_background_id(
    sources: Sequence[tuple[SceneSource, Grid | None]],
    options: LabelOptions,
    known: Mapping[int, str] | None,
) -> LabelOptions:
    """Return the options with an id in place of the background's name."""
    name = options.background
    if not isinstance(name, str):
        return options
    tables: list[Mapping[int, str]] = [read_class_table(options.class_names).names]
    if folded(name) not in map(folded, tables[0].values()):
        plain = options.model_copy(update={"background": None})
        with quiet():
            tables += [labels.names for labels in read_label_maps(sources, plain, known)]
    ids = {folded(text): key for table in reversed(tables) for key, text in table.items()}
    if folded(name) not in ids and folded(name) != BACKGROUND:
        listing = ", ".join(map(repr, sorted(ids))) or "none; give its id"
        raise ElnasError(
            Option("background"), f" is '{name}', and the classes' names are {listing}."
        )
    return options.model_copy(update={"background": ids.get(folded(name), 0)})


def read_ids(source: SceneSource, keep_zero: bool = False) -> tuple[np.ndarray, Metadata]:
    """Return a one-band raster of whole numbers as int32 (see `IdRaster`), and its metadata."""
    with open_map(source) as raster:
        return read_whole(raster, raster.grid, keep_zero), raster.meta


def label_files(source: SceneSource) -> list[Path]:
    """Return every file that reading these labels may touch."""
    files = input_files(source)
    beside = [(find_legend(file), library_table(file)) for file in files[:1]]
    return [*files, *(file for pair in beside for file in pair if file)]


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
    names = {
        key: names.get(key) or (BACKGROUND if key == background else f"class {key}")
        for key in present
    }
    colors = choose_colors(names, colors, background)
    return tuple(ClassInfo(id=key, name=names[key], color=colors[key]) for key in present)


def _marks_void(
    files: Sequence[LabelFile], names: Sequence[Mapping[int, str]], options: LabelOptions
) -> bool:
    """Return whether 255 means "ignore": in 8-bit masks, nameless and far from the other ids."""
    if not any(file.is_bytes for file in files) or options.background == VOID:
        return False
    if any(VOID in real_names(item) for item in (*names, *(file.names for file in files))):
        return False
    counts = count_ids(*(file.ids for file in files if file.has_ids))
    others = sorted(counts.keys() - {0, VOID})
    if VOID not in counts or not others or VOID in options.ignored_ids:
        return False
    if VOID - others[-1] < max(VOID_DISTANCE, 4 * np.diff([0, *others]).max()):
        return False
    log.warning(
        f"{counts[VOID]:,} pixels have the id {VOID}, far from all others, and count as "
        "unlabelled. If it is a class, name it in --class-names."
    )
    return True


def _report_named_zero(
    files: Sequence[LabelFile], table: Mapping[int, str], source: object
) -> None:
    """Warn if the table gives the id 0 to what sounds like a class, which is then left out."""
    if 0 not in real_names(table) or NO_CLASS.fullmatch(table[0]):
        return
    name = folded(table[0])
    if any(name in map(folded, file.names.values()) or (file.ids == 0).any() for file in files):
        log.warning(
            f"{source} gives '{table[0]}' the id 0, which means unlabelled. If it is a class, pass "
            "--background 0, or give it another id."
        )


def _clear(ids: np.ndarray, ignored: Sequence[int]) -> None:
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
    translate_in_place(labels.ids, moved)
    return Labels(
        labels.ids,
        labels.grid,
        names={new: labels.names[old] for old, new in matched.items() if old in labels.names},
        colors={new: labels.colors[old] for old, new in matched.items() if old in labels.colors},
        own_ids={new: labels.own_ids.get(old, old) for old, new in matched.items()},
    )
