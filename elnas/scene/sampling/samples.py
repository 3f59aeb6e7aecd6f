"""All that a model is fitted on: windows around labelled pixels, and tiles of the scenes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from elnas.scene.sampling.tiles import UNLABELLED, Tiles
from elnas.scene.schema import Bands, ClassInfo


@dataclass(frozen=True)
class Windows:
    """Square windows of the used bands, with invalid pixels set to the band means."""

    values: np.ndarray  # float32 [N, 2r+1, 2r+1, bands]
    valid: np.ndarray  # bool [N, 2r+1, 2r+1]
    targets: np.ndarray  # int64 [N], the centre's index into the classes
    places: np.ndarray  # int64 [N, 3], the centre's scene number, row and column

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: np.ndarray | slice) -> "Windows":
        return Windows(*(array[index] for array in vars(self).values()))

    def __add__(self, other: "Windows") -> "Windows":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Windows(*(np.concatenate(pair) for pair in pairs))

    @property
    def radius(self) -> int:
        return self.values.shape[1] // 2

    @property
    def centres(self) -> np.ndarray:
        return self.values[:, self.radius, self.radius]

    def within(self, radius: int) -> np.ndarray:
        """Return the values that lie within a smaller radius of each centre."""
        inner = slice(self.radius - radius, self.radius + radius + 1)
        return self.values[:, inner, inner]

    def as_tiles(self) -> Tiles:
        """Return each window as a tile, in which only the centre has a label."""
        labels = np.full(self.valid.shape, UNLABELLED)
        labels[:, self.radius, self.radius] = self.targets
        corners = self.places - (0, self.radius, self.radius)
        boxes = np.hstack([corners, np.full((len(self), 2), self.valid.shape[1])])
        spectra = self.values.reshape(labels.size, -1)
        return Tiles(spectra, self.valid.ravel(), labels.ravel(), boxes)

    def at_most(self, total: int, seed: int) -> "Windows":
        """Thin out the largest classes until no more than `total` windows are left."""
        if len(self) <= total:
            return self
        return self[thin(self.targets, total, np.random.default_rng(seed))]


@dataclass(frozen=True)
class Samples:
    """Training and validation windows. It holds nothing of the test pixels."""

    train: Windows
    val: Windows  # may be empty
    bands: Bands
    classes: tuple[ClassInfo, ...]
    background: int | None = None  # a class id
    label_counts: tuple[int, ...] | None = None  # of each class's training pixels, before thinning
    training_labels: tuple[np.ndarray, ...] = ()  # for each scene, class indices or -1
    all_bands: "Samples | None" = None  # where bands were chosen, the same windows with the rest
    scene_spectra: np.ndarray | None = None  # from all over the scenes without test pixels
    read_tiles: Callable[[], Tiles] | None = None  # reads the training scenes, once
    reach: int = 0  # how far a network may look, where that is further than the windows' radius

    @property
    def max_radius(self) -> int:
        return max(self.train.radius, self.reach)

    def tiles(self) -> Tiles:
        """Return the training scenes, labelled or not, or without those the training windows."""
        return self.read_tiles() if self.read_tiles else self.train.as_tiles()

    def wide_windows(self, radius: int, count: int, seed: int = 0) -> Windows:
        """Return about `count` training windows of at least this radius, with every class."""
        if radius <= self.train.radius:
            return self.train.at_most(count, seed)
        tiles = self.tiles()
        centres = tiles.find(self.train.places)
        chosen = np.flatnonzero(centres >= 0)
        chosen = chosen[thin(self.train.targets[chosen], count, np.random.default_rng(seed))]
        index = tiles.squares(centres[chosen], radius)
        return Windows(
            tiles.spectra[index],
            tiles.valid[index],
            self.train.targets[chosen],
            self.train.places[chosen],
        )

    def beside(self, all_bands: "Samples") -> "Samples":
        """Return these samples of chosen bands together with those of all bands.

        Nodata may lie in some bands only, so both keep what is valid in both.
        """
        if self.classes != all_bands.classes:
            return self
        train, full_train = _valid_in_both(self.train, all_bands.train)
        val, full_val = _valid_in_both(self.val, all_bands.val)
        full = replace(all_bands, train=full_train, val=full_val)
        return replace(self, train=train, val=val, all_bands=full)


def _valid_in_both(first: Windows, second: Windows) -> tuple[Windows, Windows]:
    """Return the windows of the places that both have, with one mask of valid pixels."""
    if not np.array_equal(first.places, second.places):
        places = np.concatenate([first.places, second.places])
        _, index, counts = np.unique(places, axis=0, return_inverse=True, return_counts=True)
        is_shared = counts[index.ravel()] > 1
        second = second[is_shared[len(first) :]]
        first = first[is_shared[: len(first)]]
    valid = first.valid & second.valid
    return replace(first, valid=valid), replace(second, valid=valid)


def thin(targets: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of about `total` items, under one cap for every class."""
    order = rng.permutation(len(targets))
    if not len(order):
        return order
    rank = rank_in_group(targets[order])
    cap = np.searchsorted(np.cumsum(np.bincount(rank)), total, side="right")
    return np.sort(order[rank < max(int(cap), 1)])


def rank_in_group(groups: np.ndarray) -> np.ndarray:
    """Return, for each item, how many earlier items are of its group."""
    order = np.argsort(groups, kind="stable")
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return rank


def unplaced(count: int) -> np.ndarray:
    """Return places for windows of unknown origin, each in a scene of its own."""
    return np.column_stack([-1 - np.arange(count), np.zeros((count, 2), np.int64)])
