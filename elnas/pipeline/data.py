"""Labelled scenes with their splits, and the windows that a model may be fitted on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator

from elnas.errors import ElnasError
from elnas.evaluate.audit import largest_radius
from elnas.evaluate.shared_ground import SceneLabels, SharedGround, find_shared_ground
from elnas.evaluate.splits import DEFAULT_RADIUS, TRAIN, VAL, Split, SplitOptions, read_split
from elnas.evaluate.splits.protocols import check_classes, make_splits
from elnas.progress import log
from elnas.records import Frozen
from elnas.scene.base import Grid, Scene
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.reading import Labels, describe_classes, read_label_maps
from elnas.scene.labels.strips import count_ids
from elnas.scene.labels.vectors import is_drawing
from elnas.scene.opening import SceneSource, input_files, open_raster, open_scene, source_name
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows, read_windows
from elnas.scene.sampling.samples import Samples, Windows, thin
from elnas.scene.schema import Bands, ClassInfo
from elnas.scene.tables import is_list, read_scene_list

WINDOW_BYTES = 400 << 20  # for the training windows, and half of it for validation


def _as_source(value: object) -> SceneSource:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    if isinstance(value, np.ndarray | Scene):
        return value
    raise ValueError(f"expected a path, an array or an open scene, not {type(value).__name__}")


SourceField = Annotated[SceneSource, PlainValidator(_as_source)]


class SceneEntry(NamedTuple):
    """One scene with its labels. A role or a split, if given, says what its pixels are for."""

    scene: SceneSource
    labels: SceneSource
    read: ReadOptions
    role: int | None = None
    split: SceneSource | None = None

    @property
    def has_roles(self) -> bool:
        return self.role is not None or self.split is not None


class Sources(Frozen):
    """A scene with its labels and perhaps a split, or a CSV list of such.

    The scene, the labels and the split are each a path, an array or an open scene.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    scene: SourceField
    labels: SourceField | None = None
    split: SourceField | None = None
    read: ReadOptions = ReadOptions()
    meaning: LabelOptions = LabelOptions()

    def entries(self) -> list[SceneEntry]:
        """Return the one scene, or the rows of the list."""
        if not (isinstance(self.scene, Path) and is_list(self.scene)):
            if self.labels is None:
                raise ElnasError("Give the labels after the scene, or a CSV list of both.")
            return [SceneEntry(self.scene, self.labels, self.read, split=self.split)]
        if self.labels is not None or self.split is not None:
            raise ElnasError(f"{self.scene} is a list: labels and splits go into its columns.")
        entries = []
        for row in read_scene_list(self.scene):
            read = self.read
            if row.white:
                read = read.model_copy(update={"dark": row.dark, "white": row.white})
            entries.append(SceneEntry(row.scene, row.labels, read, row.role, row.split))
        return entries

    def files(self) -> list[Path]:
        """Return every file that reading the scenes and labels may touch."""
        named = [self.scene, self.meaning.class_names]
        for entry in self.entries():
            named += [entry.scene, entry.labels, entry.split, *entry.read.references]
        return [file for source in named if source is not None for file in input_files(source)]


class SampleOptions(Frozen):
    """How many of the labelled pixels train."""

    model_config = ConfigDict(title="Training")

    max_per_class: int = Field(
        1000, ge=1, description="The most pixels of a class that train; more are thinned at random."
    )


@dataclass(frozen=True)
class LabelledScene:
    """A scene with its labels, and the role of each labelled pixel."""

    scene: SceneSource
    read: ReadOptions
    labels: Labels
    split: Split

    @property
    def name(self) -> str:
        return source_name(self.scene)

    @property
    def shape(self) -> tuple[int, int]:
        return self.labels.grid.shape

    @property
    def trains(self) -> bool:
        return bool((self.split.roles == TRAIN).any())

    def open(self) -> Scene:
        return open_scene(self.scene, self.read, grid=self.shape)

    def pixels(self, role: int) -> np.ndarray:
        """Return the class ids of the pixels that have this role, in row order."""
        return self.labels.ids[self.split.roles == role]


@dataclass(frozen=True)
class Dataset:
    """Labelled scenes, and the radius of the windows that are read from them."""

    members: tuple[LabelledScene, ...]
    classes: tuple[ClassInfo, ...]  # of all labels, also those that never train
    background: int | None
    radius: int
    shared: SharedGround | None = None  # where the scenes overlap or adjoin, at that radius

    @property
    def split_hash(self) -> str:
        return " ".join(dict.fromkeys(member.split.hash for member in self.members))

    def ids(self, role: int) -> np.ndarray:
        """Return the class ids of the pixels that have this role, scene after scene."""
        return np.concatenate([member.pixels(role) for member in self.members])

    def with_splits(self, splits: Sequence[Split]) -> "Dataset":
        """Return the same scenes and labels with other roles: one split for each scene."""
        pairs = zip(self.members, splits, strict=True)
        return replace(self, members=tuple(replace(m, split=split) for m, split in pairs))

    def all_training(self) -> "Dataset":
        """Return the dataset in which every labelled pixel trains."""
        return self.with_splits([_one_role(member.labels, TRAIN) for member in self.members])

    def samples(
        self,
        seed: int = 0,
        options: SampleOptions | None = None,
        bands: Bands | None = None,
        known: Sequence[ClassInfo] = (),
    ) -> Samples:
        """Read the windows around the training and validation pixels.

        Args:
            seed: Decides which pixels of a large class are kept.
            options: The most pixels of a class.
            bands: An earlier model's bands. Without them, the training pixels decide.
            known: An earlier model's classes, which stay classes even without a new label.
        """
        training_ids = self.ids(TRAIN)
        if not len(training_ids):
            raise ElnasError("The split has no training pixels, which it marks with 1.")
        rng = np.random.default_rng(seed)
        per_class = (options or SampleOptions()).max_per_class
        with self.members[0].open() as scene:
            in_all = WINDOW_BYTES // (4 * scene.meta.bands * (2 * self.radius + 1) ** 2)
        picks = self._pick(TRAIN, per_class, in_all, rng)
        if bands is None:
            train, bands = read_training_windows(picks, self.radius)
        else:
            train = read_windows(picks, self.radius, bands)
        ids = np.union1d(train.targets, [item.id for item in known]).astype(int)
        check_classes(ids, "The training pixels with data")
        if untrained := [item.id for item in self.classes if item.id not in ids]:
            log.warning(
                f"Classes {untrained} have no training pixel with data, and are never predicted."
            )
        picks = self._pick(VAL, (per_class + 1) // 2, in_all // 2, rng)
        val = read_windows(picks, self.radius, bands)
        described = {item.id: item for item in (*self.classes, *known)}
        return Samples(
            _with_class_indices(train, ids),
            _with_class_indices(val, ids),
            bands,
            tuple(described[key] for key in ids),
            self.background if self.background in ids else None,
            tuple(int(np.count_nonzero(training_ids == key)) for key in ids),
            tuple(_training_labels(member, ids) for member in self.members),
        )

    def _pick(
        self, role: int, per_class: int, in_all: int, rng: np.random.Generator
    ) -> list[LabelledPixels]:
        """Return each scene's pixels of a role, with the largest classes thinned to the limits."""
        ids = self.ids(role)
        sizes = np.unique(ids, return_counts=True)[1]
        total = min(np.minimum(sizes, per_class).sum(), max(in_all, 10 * len(sizes)))
        chosen = thin(ids, total, rng)
        picks = []
        start = 0
        for member in self.members:
            flat = np.flatnonzero(member.split.roles == role)
            own = chosen[(chosen >= start) & (chosen < start + len(flat))]
            places = np.column_stack(np.divmod(flat[own - start], member.shape[1]))
            picks.append(LabelledPixels(member.scene, member.read, member.shape, places, ids[own]))
            start += len(flat)
        return picks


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
    background = sources.meaning.background
    if sources.meaning.class_field and not any(is_drawing(entry.labels) for entry in entries):
        raise ElnasError("--class-field has no effect on labels that are rasters. Leave it out.")
    grids = [(entry.labels, scene_grid(entry.scene, entry.labels, entry.read)) for entry in entries]
    maps = read_label_maps(grids, sources.meaning, known)
    classes = describe_classes(maps, background)
    ids = [item.id for item in classes]
    check_classes(sorted({*ids, *(known or ())}), f"The labels of {source_name(sources.scene)}")
    if background is not None and background not in ids:
        raise ElnasError(f"--background is {background}, but no pixel has that label.")
    splits = {}
    for index, (entry, labels) in enumerate(zip(entries, maps, strict=True)):
        if entry.split is not None:
            splits[index] = read_split(entry.split, labels)
        elif entry.role or not splitting:
            splits[index] = _one_role(labels, entry.role or TRAIN)
    if radius is None:
        radius = _default_radius(list(splits.values()))
    scenes = [SceneLabels(e.scene, e.read, labels) for e, labels in zip(entries, maps, strict=True)]
    shared = find_shared_ground(scenes, radius)
    if splitting and (rest := [index for index in range(len(entries)) if index not in splits]):
        splitting = splitting.model_copy(update={"radius": radius})
        among_rest = find_shared_ground([scenes[i] for i in rest], radius) if splits else shared
        made = make_splits([maps[index].ids for index in rest], splitting, among_rest)
        splits.update(zip(rest, made, strict=True))
    members = tuple(
        LabelledScene(entry.scene, entry.read, maps[index], splits[index])
        for index, entry in enumerate(entries)
    )
    log_classes(classes, maps)
    return Dataset(members, classes, background, radius, shared)


def scene_grid(scene: SceneSource, labels: SceneSource, read: ReadOptions) -> Grid:
    """Return the scene's grid. The labels' shape tells whether a bare array has its bands first."""
    shape = None
    if not is_drawing(labels):
        with open_raster(labels, OpenHints("map")) as raster:
            shape = raster.grid.shape
    with open_scene(scene, read, grid=shape) as opened:
        return opened.grid


def log_classes(classes: Sequence[ClassInfo], maps: Sequence[Labels]) -> None:
    """Log how many labelled pixels each class has."""
    counts = count_ids(*(labels.ids for labels in maps))
    listing = (f"{item.id} {item.name}: {counts[item.id]:,}" for item in classes)
    log.info(f"Labelled pixels: {'; '.join(listing)}.")


def _one_role(labels: Labels, role: int) -> Split:
    return Split((labels.ids >= 0) * np.uint8(role), {"held_out": "whole scenes"})


def _default_radius(splits: Sequence[Split]) -> int:
    """Return the radius that the splits were made for, else up to 4 as far as they allow."""
    stated = [split.settings.get("radius", "") for split in splits]
    if made_for := [int(text) for text in stated if text.isdecimal()]:
        return min(made_for)
    return min([DEFAULT_RADIUS, *filter(None, map(largest_radius, splits))])


def _with_class_indices(windows: Windows, ids: np.ndarray) -> Windows:
    """Return the windows of the classes `ids`, with a class's index in place of its id."""
    is_trained = np.isin(windows.targets, ids)
    if not is_trained.all():
        windows = windows[is_trained]
    return replace(windows, targets=np.searchsorted(ids, windows.targets))


def _training_labels(member: LabelledScene, ids: np.ndarray) -> np.ndarray:
    """Return the index in `ids` of each training pixel's class, and -1 for every other pixel."""
    indices = np.full(member.shape, -1, np.int16)
    own = member.pixels(TRAIN)
    indices[member.split.roles == TRAIN] = np.where(
        np.isin(own, ids), np.searchsorted(ids, own), -1
    )
    return indices
