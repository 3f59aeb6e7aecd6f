"""The labels that the page starts with: its own earlier output, the user's labels, or none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from elnas.errors import ElnasError, Option
from elnas.labelling.label_files import BACKGROUND_KEY, VERSION_KEY
from elnas.labelling.scene_list import SceneToLabel
from elnas.labelling.store import Change, LabelStore, Patch, SceneLabels
from elnas.progress import log
from elnas.scene.class_tables import Color
from elnas.scene.labels.colors import choose_colors
from elnas.scene.labels.names import BACKGROUND, folded
from elnas.scene.labels.raster.id_raster import IdRaster
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.labels.reading import describe_classes, read_label_maps
from elnas.scene.opening import open_map
from elnas.scene.options import LabelOptions
from elnas.scene.schema import ClassInfo
from elnas.scene.tables import read_class_names

MIN_CLASSES = 2


def resume(
    scenes: Sequence[SceneToLabel], rasters: Mapping[int, Path], meaning: LabelOptions
) -> LabelStore:
    """Return the labels that an earlier `elnas label` saved in these files, by scene."""
    labels = [SceneLabels(scene.grid.shape) for scene in scenes]
    metas = {}
    for number, path in rasters.items():
        with open_map(path) as raster:
            metas[number] = raster.meta
            reader = IdRaster(raster, scenes[number].grid)
            for rows in strips(reader.shape):
                labels[number].write(rows.start, 0, reader[rows])
    latest = max(metas.values(), key=lambda meta: int(meta.tags.get(VERSION_KEY, 0)))
    names = dict(latest.names)
    outdated = set(range(len(scenes))) - rasters.keys()
    for number, meta in metas.items():
        for key in +labels[number].counts:
            name = meta.names.get(key, f"class {key}")
            if names.setdefault(key, name) != name:  # a kill came between two files of a rename
                outdated.add(number)
    background = int(latest.tags.get(BACKGROUND_KEY, 0)) or None
    background = background or _background_class(names, meaning.background)
    store = _store(labels, names, latest.colors, background, outdated)
    store.classes_version = int(latest.tags.get(VERSION_KEY, 0))
    return store


def start(scenes: Sequence[SceneToLabel], meaning: LabelOptions) -> LabelStore:
    """Return the labels that the user gave, if any."""
    labels = [SceneLabels(scene.grid.shape) for scene in scenes]
    given = {number: scene.labels for number, scene in enumerate(scenes) if scene.labels}
    names, colors = read_class_names(meaning.class_names) if meaning.class_names else ({}, {})
    maps = []
    wanted = meaning.background
    if given:
        maps = read_label_maps([(path, scenes[n].grid) for n, path in given.items()], meaning)
        wanted = maps[0].background
        for item in describe_classes(maps, wanted):
            names[item.id] = item.name
            colors[item.id] = item.color
    elif idle := sorted(meaning.model_fields_set - {"class_names", "background"}):
        raise ElnasError(
            Option(idle[0]), " applies to existing labels. Give them after the scene, or omit it."
        )
    zero_name = names.pop(0, None)  # 0 means unlabelled in the output, so a class 0 gets a new id
    background = _background_class(names, zero_name if wanted == 0 and zero_name else wanted)
    if wanted == 0 and background and 0 in colors:
        colors[background] = colors[0]
    for number, read in zip(given, maps, strict=True):
        read.ids[read.ids == 0] = background or 0
        labels[number].write(0, 0, read.ids)
    return _store(labels, names, colors, background, set(given))


def start_again(
    scenes: Sequence[SceneToLabel], rasters: Mapping[int, Path], meaning: LabelOptions
) -> LabelStore:
    """Return what `start` does, to replace existing files. Undo brings earlier labels back.

    That protects the work of a user who repeats a command that still has its overwrite switch.
    """
    store = start(scenes, meaning)
    store.unsaved = set(range(len(scenes)))
    if not rasters:
        return store
    with suppress(ElnasError):  # they may be damaged, or on another grid
        earlier = resume(scenes, rasters, meaning)
        patches = [
            Patch.of(number, rows.start, 0, old.ids[rows] != new.ids[rows], old.ids[rows])
            for number, (old, new) in enumerate(zip(earlier.scenes, store.scenes, strict=True))
            for rows in strips(old.ids.shape)
        ]
        store.undo_steps.append(Change("fresh start", patches, earlier.classes))
        log.info(f"Replacing {earlier.counts().total():,} labels. Undo in the page restores them.")
    return store


def _background_class(names: dict[int, str], wanted: str | int | None) -> int | None:
    """Return the id of the class with this name or id, and add it to `names` if it is new."""
    if wanted is None:
        return None
    if isinstance(wanted, int) and wanted > 0:
        names.setdefault(wanted, BACKGROUND)
        return wanted
    name = str(wanted or BACKGROUND)
    ids = {folded(text): key for key, text in names.items()}
    key = ids.get(folded(name), max(names, default=0) + 1)
    names.setdefault(key, name)
    return key


def _store(
    labels: Sequence[SceneLabels],
    names: dict[int, str],
    colors: Mapping[int, Color],
    background: int | None,
    unsaved: set[int],
) -> LabelStore:
    """Return a store that has at least two classes to paint with."""
    while len(names) < MIN_CLASSES:
        key = max(names, default=0) + 1
        names[key] = f"class {key}"
        colors = {other: color for other, color in colors.items() if other != key}
    colors = choose_colors(names, colors, background)
    classes = {key: ClassInfo(id=key, name=names[key], color=colors[key]) for key in sorted(names)}
    store = LabelStore(labels, classes, background)
    store.unsaved = unsaved
    return store
