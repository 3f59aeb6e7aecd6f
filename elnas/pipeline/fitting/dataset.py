"""Labelled scenes with their splits, and the windows that are read from them for training."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, refuse_unused
from elnas.evaluate.geometry import near
from elnas.evaluate.leakage.overlaps import SceneOverlaps, find_overlaps
from elnas.evaluate.splits import TEST, TRAIN, VAL, Split
from elnas.evaluate.splits.protocols import check_classes
from elnas.pipeline.data import SampleOptions
from elnas.progress import log
from elnas.scene.base import Scene
from elnas.scene.labels.reading import Labels
from elnas.scene.opening import SceneSource, open_scene, source_name
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.patches import CELL, LabelledPixels, read_training_windows, read_windows
from elnas.scene.sampling.samples import Samples, Windows, thin
from elnas.scene.sampling.tile_reading import choose_tiles, read_tiles
from elnas.scene.sampling.tiles import Tiles
from elnas.scene.schema import Bands, ClassInfo
from elnas.scene.values.mixture import fit_mixture, joined_mixture

WINDOW_BYTES = 400 << 20  # for the training windows, and half of it for validation
SCENE_SPECTRA = 4096  # sampled from all over the training scenes, labelled or not
SCENE_CELLS = 256  # the cells that those are read from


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

    @property
    def holds_out(self) -> bool:
        """Whether the scene has validation or test pixels."""
        return bool(np.isin(self.split.roles, (VAL, TEST)).any())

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
    shared: SceneOverlaps | None = (
        None  # where the scenes overlap or adjoin, at that radius or more
    )
    sensor: Path | None = None  # the scene whose bands a model gets, if not the first one's
    reach: int = 0  # how far a network may look, where that is further than `radius`

    @property
    def max_radius(self) -> int:
        return max(self.radius, self.reach)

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

    def reaching(self, reach: int) -> "Dataset":
        """Return the dataset for networks that look exactly this far, or within the windows."""
        if reach <= self.radius:
            return replace(self, reach=0)
        return replace(self, reach=reach, shared=find_overlaps(self.members, reach))

    def all_training(self) -> "Dataset":
        """Return the dataset in which every labelled pixel trains."""
        return self.with_splits([one_role(member.labels, TRAIN) for member in self.members])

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
            options: The most pixels of a class, and the most bands.
            bands: An earlier model's bands. Without them, the training pixels decide.
            known: An earlier model's classes, which stay classes even without a new label.
        """
        options = options or SampleOptions()
        if bands and options.max_bands:
            where = "on an adapted model, which keeps its bands"
            refuse_unused(["max_bands"], where, instead=["make a new model with elnas run"])
        samples = self._read(seed, options.max_per_class, bands, known)
        if not options.max_bands:
            return samples
        from elnas.search.bands import choose_bands  # it needs torch

        chosen = choose_bands(
            samples, options.max_bands, options.band_ranges, seed, options.band_step
        )
        return self._read(seed, options.max_per_class, bands, known, chosen).beside(samples)

    def _read(
        self,
        seed: int,
        per_class: int,
        bands: Bands | None,
        known: Sequence[ClassInfo],
        chosen_bands: Sequence[int] = (),
    ) -> Samples:
        training_ids = self.ids(TRAIN)
        if not len(training_ids):
            raise ElnasError("The split has no training pixels: expected some with the value 1.")
        rng = np.random.default_rng(seed)
        with self.members[0].open() as scene:
            band_count = scene.meta.bands
        in_all = WINDOW_BYTES // (4 * band_count * (2 * self.radius + 1) ** 2)
        picks = self._pick(TRAIN, per_class, in_all, rng)
        earlier = bands
        if bands is None:
            train, bands = read_training_windows(picks, self.radius, self.sensor, chosen_bands)
        else:
            train = read_windows(picks, self.radius, bands)
        spectra = self._sample_scenes(bands)
        bands = _with_scene_statistics(bands, spectra, train, is_adapted=earlier is not None)
        ids = np.union1d(train.targets, [item.id for item in known]).astype(int)
        check_classes(ids, "The training pixels with data")
        if untrained := [item.id for item in self.classes if item.id not in ids]:
            log.warning(
                f"Classes {untrained} have no training pixel with data, and are never predicted."
            )
        val_picks = self._pick(VAL, (per_class + 1) // 2, in_all // 2, rng)
        val = read_windows(val_picks, self.radius, bands)
        labels = tuple(_training_labels(member, ids) for member in self.members)
        boxes = choose_tiles(picks, max(band_count, len(ids)), rng)
        described = {item.id: item for item in (*self.classes, *known)}
        return Samples(
            _with_class_indices(train, ids),
            _with_class_indices(val, ids),
            bands,
            tuple(described[key] for key in ids),
            self.background if self.background in ids else None,
            tuple(int(np.count_nonzero(training_ids == key)) for key in ids),
            labels,
            scene_spectra=spectra,
            read_tiles=functools.cache(lambda: self._read_tiles(picks, boxes, bands, labels)),
            reach=self.reach,
        )

    def _read_tiles(
        self,
        picks: Sequence[LabelledPixels],
        boxes: np.ndarray,
        bands: Bands,
        labels: Sequence[np.ndarray],
    ) -> Tiles:
        """Read the tiles, without the windows around test and validation pixels.

        Another scene's held-out pixels may lie anywhere in this one's unlabelled part. If there
        are any, only the windows around training pixels are read, which the split keeps apart.
        """
        holding_out = {number for number, item in enumerate(self.members) if item.holds_out}

        def withheld(number: int) -> np.ndarray:
            roles = self.members[number].split.roles
            beyond_training = ~near(roles == TRAIN, self.max_radius)
            if holding_out - {number}:
                return beyond_training
            return beyond_training & near(np.isin(roles, (VAL, TEST)), self.max_radius)

        return read_tiles(picks, boxes, bands, labels, withheld)

    def _sample_scenes(self, bands: Bands) -> np.ndarray | None:
        """Return spectra from all over the training scenes, unless test pixels may lie there."""
        members = [item for item in self.members if item.trains]
        has_links = self.shared is not None and self.shared.links
        if any(len(item.pixels(TEST)) for item in (self.members if has_links else members)):
            return None
        rng = np.random.default_rng(0)
        areas = np.array([item.labels.ids.size for item in members])
        picks = []
        for item, cells in zip(
            members, rng.multinomial(SCENE_CELLS, areas / areas.sum()), strict=True
        ):
            corners = rng.integers(item.shape, size=(cells, 1, 2)) // CELL * CELL
            extents = np.minimum(np.subtract(item.shape, corners), CELL)
            places = corners + rng.integers(extents, size=(cells, SCENE_SPECTRA // SCENE_CELLS, 2))
            places = np.unique(places.reshape(-1, 2), axis=0)
            picks.append(LabelledPixels(item.scene, item.read, item.shape, places, places[:, 0]))
        spectra = read_windows(picks, 0, bands).centres
        return spectra if len(spectra) else None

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
            own = chosen[slice(*np.searchsorted(chosen, [start, start + len(flat)]))]
            places = np.column_stack(np.divmod(flat[own - start], member.shape[1]))
            picks.append(LabelledPixels(member.scene, member.read, member.shape, places, ids[own]))
            start += len(flat)
        return picks


def one_role(labels: Labels, role: int) -> Split:
    """Return the split in which every labelled pixel has this role."""
    return Split((labels.ids >= 0) * np.uint8(role), {"held_out": "whole scenes"})


def _with_scene_statistics(
    bands: Bands, spectra: np.ndarray | None, train: Windows, is_adapted: bool
) -> Bands:
    """Return the bands with cluster statistics of these spectra, or else of the windows."""
    if spectra is None:
        windows = train[:: -(-train.valid.size // (10 * SCENE_SPECTRA))]
        spectra = np.random.default_rng(0).permutation(windows.values[windows.valid])
    ground = fit_mixture(spectra[:SCENE_SPECTRA])
    return bands.model_copy(
        update={"ground": joined_mixture(bands.ground, ground) if is_adapted else ground}
    )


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
