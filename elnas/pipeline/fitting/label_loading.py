"""Reads the user's label and split files into a dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.evaluate.leakage.audit import largest_radius
from elnas.evaluate.leakage.overlaps import SceneLabels, find_overlaps
from elnas.evaluate.splits import DEFAULT_RADIUS, TEST, TRAIN, VAL, Split, SplitOptions, read_split
from elnas.evaluate.splits.protocols import check_classes, make_splits
from elnas.pipeline.data import SceneEntry, Sources
from elnas.pipeline.fitting.dataset import Dataset, LabelledScene, one_role
from elnas.progress import log
from elnas.scene.base import Grid
from elnas.scene.labels.raster.stripwise import count_ids
from elnas.scene.labels.reading import Labels, describe_classes, read_label_maps
from elnas.scene.labels.sources import open_labels
from elnas.scene.labels.spectrum_labels import is_spectra
from elnas.scene.labels.vector.drawings import is_drawing
from elnas.scene.opening import SceneSource, open_scene, source_name
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.schema import ClassInfo
from elnas.scene.sheets import is_sheet

LONG_REACH = 15  # four 3×3 layers at dilations 1, 2, 4 and 8


def load_dataset(
    sources: Sources,
    radius: int | None = None,
    splitting: SplitOptions | None = None,
    known: Mapping[int, str] | None = None,
) -> Dataset:
    """Read the labels and splits of `sources`. No spectrum is read yet.

    Args:
        sources: The scenes and their labels.
        radius: Of the windows. By default 4, or what the given splits keep apart.
        splitting: How to split the scenes that have no role or split. Without it they train whole.
        known: An earlier model's class names by id. Labels of the same name get that id.
    """
    entries = sources.entries()
    _refuse_unused_options(sources.meaning, entries)
    if libraries := [entry.scene for entry in entries if is_spectra(entry.scene)]:
        if radius:
            raise ElnasError(
                f"The spectra of {source_name(libraries[0])} have no neighbours, so they train a "
                f"model of radius 0, not {radius}. Leave ",
                Option("radius"),
                " out, or start from radius 0.",
            )
        radius = 0
    grids = [(entry.labels, scene_grid(entry.scene, entry.labels, entry.read)) for entry in entries]
    maps = read_label_maps(grids, sources.label_options(), known)
    background = maps[0].background
    classes = describe_classes(maps, background)
    ids = [item.id for item in classes]
    check_classes(sorted({*ids, *(known or ())}), f"The labels of {source_name(sources.scene)}")
    if background is not None and background not in ids:
        raise ElnasError(Option("background"), f" is {background}, but no pixel has that label.")
    splits = {}
    for index, (entry, labels) in enumerate(zip(entries, maps, strict=True)):
        if entry.split is not None:
            splits[index] = read_split(entry.split, labels)
        elif entry.role or not splitting:
            splits[index] = one_role(labels, entry.role or TRAIN)
    may_reach_further = radius is None and len(splits) == len(entries)
    if radius is None:
        radius = _kept_apart(list(splits.values()), DEFAULT_RADIUS)
    scenes = [SceneLabels(e.scene, e.read, labels) for e, labels in zip(entries, maps, strict=True)]
    shared = find_overlaps(scenes, radius)
    if splitting and (rest := [index for index in range(len(entries)) if index not in splits]):
        splitting = splitting.model_copy(update={"radius": radius})
        among_rest = find_overlaps([scenes[i] for i in rest], radius) if splits else shared
        made = make_splits([maps[index].ids for index in rest], splitting, among_rest)
        splits.update(zip(rest, made, strict=True))
    members = tuple(
        LabelledScene(entry.scene, entry.read, maps[index], splits[index])
        for index, entry in enumerate(entries)
    )
    log_classes(classes, maps)
    _report_missing_wavelengths(members)
    reach = _longest_reach(members) if may_reach_further else 0
    return Dataset(members, classes, background, radius, shared, sources.sensor.resample_to, reach)


def scene_grid(scene: SceneSource, labels: SceneSource, read: ReadOptions) -> Grid:
    """Return the scene's grid. The labels' shape tells whether a bare array has its bands first."""
    if is_drawing(scene) and not is_sheet(str(scene)):
        raise ElnasError(f"{scene} holds drawn labels. Give the scene first, and then the labels.")
    shape = None
    if not (is_drawing(labels) or is_spectra(labels)):
        with open_labels(labels) as raster:
            shape = raster.grid.shape
    with open_scene(scene, read, grid=shape) as opened:
        for note in opened.meta.notes:
            log.warning(f"{opened.path}: {note}.")
        if is_spectra(labels) and not is_spectra(scene):
            raise ElnasError(
                f"{labels} holds spectra, which train without a scene. Give it alone, with ",
                Option("resample_to", str(opened.path)),
                " for that scene's bands.",
            )
        return opened.grid


def log_classes(classes: Sequence[ClassInfo], maps: Sequence[Labels]) -> None:
    """Log how many labelled pixels each class has."""
    counts = count_ids(*(labels.ids for labels in maps))
    listing = (f"{item.id} {item.name}: {counts[item.id]:,}" for item in classes)
    log.info(f"Labelled pixels: {'; '.join(listing)}.")


def _refuse_unused_options(meaning: LabelOptions, entries: Sequence[SceneEntry]) -> None:
    """Refuse an option that applies to none of these label files."""
    has_drawing = any(is_drawing(entry.labels) for entry in entries)
    has_fields = has_drawing or any(is_spectra(entry.labels) for entry in entries)
    has_layers = any(".gpkg" in source_name(entry.labels).lower() for entry in entries)
    for name, applies, where in (
        ("class_field", has_fields, "that are rasters"),
        ("join", has_fields, "that are rasters"),
        ("label_crs", has_drawing, "that are not drawn"),
        ("layer", has_layers, "that are not a GeoPackage"),
    ):
        if getattr(meaning, name) and not applies:
            refuse_unused([name], f"on labels {where}")


def _report_missing_wavelengths(members: Sequence[LabelledScene]) -> None:
    """Name the scenes of a list that lack wavelengths, if others have them."""
    lacking = []
    for member in members if len(members) > 1 else ():
        with member.open() as scene:
            if scene.meta.wavelengths is None:
                lacking.append(member.name)
    if 0 < len(lacking) < len(members):
        log.warning(
            f"{', '.join(lacking)}: no wavelengths to check against those of the other scenes, so "
            "the bands are assumed to be the same."
        )


def _kept_apart(splits: Sequence[Split], most: int) -> int:
    """Return the radius that the splits were made for, or else what they allow, up to `most`."""
    stated = [split.settings.get("radius", "") for split in splits]
    if made_for := [int(text) for text in stated if text.isdecimal()]:
        return min(made_for)
    allowed = [radius for radius in map(largest_radius, splits) if radius is not None]
    return min([most, *(radius or DEFAULT_RADIUS for radius in allowed)])


def _longest_reach(members: Sequence[LabelledScene]) -> int:
    """Return how far a network can look without nearing pixels that are held out from it."""
    splits = [  # validation pixels are held out too
        Split(np.where(item.split.roles == VAL, TEST, item.split.roles), item.split.settings)
        for item in members
    ]
    reach = _kept_apart(splits, LONG_REACH)
    holds_out = any(member.holds_out for member in members)
    return 0 if holds_out and find_overlaps(members, reach).links else reach
