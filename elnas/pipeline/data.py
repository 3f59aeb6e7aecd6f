"""Labelled scenes with their splits, and the windows that a model may be fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.evaluate.audit import largest_radius
from elnas.evaluate.splits import DEFAULT_RADIUS, TRAIN, VAL, Split, SplitOptions, read_split
from elnas.evaluate.splits.protocols import check_classes, make_splits
from elnas.progress import log
from elnas.records import Frozen
from elnas.scene.base import Grid
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.reading import Labels, describe_classes, read_label_maps
from elnas.scene.labels.vectors import is_drawing
from elnas.scene.opening import input_files, open_raster, open_scene
from elnas.scene.options import LabelOptions, ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows, read_windows
from elnas.scene.sampling.samples import Samples, Windows, thin
from elnas.scene.schema import Bands, ClassInfo
from elnas.scene.tables import Entry, is_list, read_scene_list

WINDOW_BYTES = 400 << 20  # for the training windows, and half of it for validation


class Sources(Frozen):
    """A scene with its labels and perhaps a split, or a CSV list of such."""

    scene: Path
    labels: Path | None = None
    split: Path | None = None
    read: ReadOptions = ReadOptions()
    meaning: LabelOptions = LabelOptions()

    def entries(self) -> list[Entry]:
        if not is_list(self.scene):
            if self.labels is None:
                raise ElnasError("Give the labels after the scene, or a CSV list of both.")
            return [Entry(self.scene, self.labels, split=self.split)]
        if self.labels or self.split:
            raise ElnasError(f"{self.scene} is a list: labels and splits go into its columns.")
        return read_scene_list(self.scene)

    def files(self) -> list[Path]:
        named = [self.scene, self.meaning.class_names, *self.read.references]
        for entry in self.entries():
            named += [entry.scene, entry.labels, entry.split, entry.dark, entry.white]
        return [file for source in named if source for file in input_files(source)]


class SampleOptions(Frozen):
    model_config = ConfigDict(title="Training")

    max_per_class: int = Field(
        1000, ge=1, description="The most pixels of a class that train; more are thinned at random."
    )


@dataclass(frozen=True)
class LabelledScene:
    scene: Path
    read: ReadOptions
    labels: Labels
    split: Split

    def pixels(self, role: int) -> np.ndarray:
        return self.labels.ids[self.split.roles == role]


@dataclass(frozen=True)
class Dataset:
    members: tuple[LabelledScene, ...]
    classes: tuple[ClassInfo, ...]  # of all labels, also those that never train
    background: int | None
    radius: int

    @property
    def split_hash(self) -> str:
        return " ".join(dict.fromkeys(member.split.hash for member in self.members))

    def ids(self, role: int) -> np.ndarray:
        return np.concatenate([member.pixels(role) for member in self.members])

    def all_training(self) -> "Dataset":
        members = (replace(m, split=_one_role(m.labels, TRAIN)) for m in self.members)
        return replace(self, members=tuple(members))

    def samples(
        self,
        seed: int = 0,
        options: SampleOptions | None = None,
        bands: Bands | None = None,
        known: Sequence[ClassInfo] = (),
    ) -> Samples:
        """Read the training and validation windows. `bands` and `known` are an earlier model's."""
        rng, cap = np.random.default_rng(seed), (options or SampleOptions()).max_per_class
        with open_scene(
            self.members[0].scene, self.members[0].read, grid=self.members[0].labels.grid.shape
        ) as scene:
            most = WINDOW_BYTES // (4 * scene.meta.bands * (2 * self.radius + 1) ** 2)
        if not len(self.ids(TRAIN)):
            raise ElnasError("The split has no training pixels, which it marks with 1.")
        picks = self._picks(TRAIN, cap, most, rng)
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
        val = read_windows(self._picks(VAL, -(-cap // 2), most // 2, rng), self.radius, bands)
        described = {item.id: item for item in (*self.classes, *known)}
        return Samples(
            _indexed(train, ids),
            _indexed(val, ids),
            bands,
            tuple(described[key] for key in ids),
            self.background if self.background in ids else None,
            tuple(int(np.count_nonzero(self.ids(TRAIN) == key)) for key in ids),
        )

    def _picks(
        self, role: int, cap: int, most: int, rng: np.random.Generator
    ) -> list[LabelledPixels]:
        ids, picks = self.ids(role), []
        sizes = np.unique(ids, return_counts=True)[1]
        total = min(np.minimum(sizes, cap).sum(), max(most, 10 * len(sizes)))
        chosen, start = thin(ids, total, rng), 0
        for member in self.members:
            flat, shape = np.flatnonzero(member.split.roles == role), member.labels.grid.shape
            own = chosen[(chosen >= start) & (chosen < start + len(flat))]
            places = np.column_stack(np.divmod(flat[own - start], shape[1]))
            picks.append(LabelledPixels(member.scene, member.read, shape, places, ids[own]))
            start += len(flat)
        return picks


def load_dataset(
    sources: Sources,
    radius: int | None = None,
    splitting: SplitOptions | None = None,
    known: Mapping[int, str] | None = None,
) -> Dataset:
    """Scenes without a role or a split are split by `splitting`; without that they train whole."""
    entries = sources.entries()
    reads = [_read_options(entry, sources.read) for entry in entries]
    grids = [
        (e.labels, scene_grid(e.scene, e.labels, read))
        for e, read in zip(entries, reads, strict=True)
    ]
    maps = read_label_maps(grids, sources.meaning, known)
    classes = describe_classes(maps, background := sources.meaning.background)
    check_classes(
        sorted({*(item.id for item in classes), *(known or ())}), f"The labels of {sources.scene}"
    )
    if background is not None and background not in [item.id for item in classes]:
        raise ElnasError(f"--background is {background}, but no pixel has that label.")
    splits = {
        i: read_split(entry.split, labels)
        if entry.split
        else _one_role(labels, entry.role or TRAIN)
        for i, (entry, labels) in enumerate(zip(entries, maps, strict=True))
        if entry.split or entry.role or not splitting
    }
    radius = _radius_for(list(splits.values())) if radius is None else radius
    if splitting and (rest := [i for i in range(len(entries)) if i not in splits]):
        made = make_splits(
            [maps[i].ids for i in rest], splitting.model_copy(update={"radius": radius})
        )
        splits.update(zip(rest, made, strict=True))
    members = [LabelledScene(e.scene, reads[i], maps[i], splits[i]) for i, e in enumerate(entries)]
    log_classes(classes, maps)
    return Dataset(tuple(members), classes, background, radius)


def scene_grid(scene: Path, labels: Path, read: ReadOptions) -> Grid:
    """The scene's grid; the labels' shape tells whether a bare array has its bands first."""
    shape = None
    if not is_drawing(labels):
        with open_raster(labels, OpenHints("map")) as raster:
            shape = raster.grid.shape
    with open_scene(scene, read, grid=shape) as opened:
        return opened.grid


def log_classes(classes: Sequence[ClassInfo], maps: Sequence[Labels]) -> None:
    counts = np.unique(np.concatenate([m.ids[m.ids >= 0] for m in maps]), return_counts=True)[1]
    listing = (f"{c.id} {c.name}: {count:,}" for c, count in zip(classes, counts, strict=True))
    log.info(f"Labelled pixels: {'; '.join(listing)}.")


def _read_options(entry: Entry, shared: ReadOptions) -> ReadOptions:
    return (
        shared.model_copy(update={"dark": entry.dark, "white": entry.white})
        if entry.white
        else shared
    )


def _one_role(labels: Labels, role: int) -> Split:
    return Split((labels.ids >= 0) * np.uint8(role), {"held_out": "whole scenes"})


def _radius_for(splits: Sequence[Split]) -> int:
    """What the splits were made for, else up to 4 as far as they keep windows apart."""
    if made_for := [int(r) for s in splits if (r := s.settings.get("radius", "")).isdecimal()]:
        return min(made_for)
    return min([DEFAULT_RADIUS, *filter(None, map(largest_radius, splits))])


def _indexed(windows: Windows, ids: np.ndarray) -> Windows:
    """With class indices in place of ids, and without the classes that do not train."""
    if not (trained := np.isin(windows.targets, ids)).all():
        windows = windows[trained]
    return replace(windows, targets=np.searchsorted(ids, windows.targets))
