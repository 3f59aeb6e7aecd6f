"""The pixels of the training windows, each one once, with their labels and their neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elnas.scene.sampling.samples import Windows
from elnas.scene.sampling.tiles import UNLABELLED

# A model expects a class as often as its label count to this power. At 1 a rare class is starved,
# at 0 it floods the map, and F1 peaks a little short of 1.
PRIOR = 0.75
MISSING = -1  # in place of the index of a pixel that no window holds


@dataclass(frozen=True)
class PixelTable:
    """Windows overlap, so they are stored as indices into one table of spectra."""

    spectra: np.ndarray  # float32 [pixels, bands]
    valid: np.ndarray  # bool [pixels]
    labels: np.ndarray  # [pixels], a class index or UNLABELLED
    windows: np.ndarray  # [N, S, S], indices into the pixels

    @classmethod
    def of_windows(cls, windows: Windows, label_maps: Sequence[np.ndarray] = ()) -> "PixelTable":
        """Build the table. `label_maps` label more than the centres, one map for each scene."""
        radius = windows.radius
        offsets = np.indices(windows.valid.shape[1:]) - radius
        scenes = np.broadcast_to(windows.places[:, 0, None, None], windows.valid.shape).ravel()
        rows = (windows.places[:, 1, None, None] + offsets[0]).ravel()
        cols = (windows.places[:, 2, None, None] + offsets[1]).ravel()
        shifted = [axis - axis.min() for axis in (scenes, rows, cols)]
        keys = np.ravel_multi_index(shifted, [axis.max() + 1 for axis in shifted])
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        index = index.reshape(windows.valid.shape)

        labels = np.full(len(first), UNLABELLED)
        starts = np.searchsorted(scenes[first], np.arange(len(label_maps) + 1))  # the keys ascend
        for label_map, start, stop in zip(label_maps, starts, starts[1:], strict=False):
            own = np.arange(start, stop)
            places = np.column_stack([rows[first[own]], cols[first[own]]])
            inside = ((places >= 0) & (places < label_map.shape)).all(1)
            labels[own[inside]] = label_map[tuple(places[inside].T)]
        labels[index[:, radius, radius]] = windows.targets
        valid = windows.valid.ravel()[first]
        labels[~valid] = UNLABELLED
        return cls(windows.values.reshape(len(keys), -1)[first], valid, labels, index)

    @classmethod
    def of_spectra(cls, spectra: np.ndarray) -> "PixelTable":
        """Build a table of unlabelled pixels without neighbours."""
        count = len(spectra)
        index = np.arange(count)[:, None, None]
        return cls(spectra, np.ones(count, bool), np.full(count, UNLABELLED), index)

    def __len__(self) -> int:
        return len(self.spectra)

    @property
    def radius(self) -> int:
        return self.windows.shape[1] // 2

    @property
    def centres(self) -> np.ndarray:
        """The index of each window's centre."""
        return self.windows[:, self.radius, self.radius]

    @property
    def targets(self) -> np.ndarray:
        """The class of each window's centre."""
        return self.labels[self.centres]

    @cached_property
    def labelled(self) -> np.ndarray:
        """The indices of the pixels that have a label."""
        return np.flatnonzero(self.labels != UNLABELLED)

    def surroundings(self, pixels: np.ndarray, radius: int) -> np.ndarray:
        """Return `[n, 2r+1, 2r+1]`, the indices around these pixels, MISSING outside the table."""
        column = self._walk(pixels, radius, *self._steps[0])
        return self._walk(column, radius, *self._steps[1])

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each axis, every pixel's previous and next one. MISSING leads to MISSING."""
        steps = []
        for windows in (self.windows, self.windows.swapaxes(1, 2)):
            back = np.full(len(self) + 1, MISSING)
            forth = np.full(len(self) + 1, MISSING)
            back[windows[:, 1:]] = windows[:, :-1]
            forth[windows[:, :-1]] = windows[:, 1:]
            steps.append((back, forth))
        return steps

    @staticmethod
    def _walk(pixels: np.ndarray, radius: int, back: np.ndarray, forth: np.ndarray) -> np.ndarray:
        line = [pixels]
        for _ in range(radius):
            line = [back[line[0]], *line, forth[line[-1]]]
        return np.stack(line, axis=-1)


def class_weights(targets: np.ndarray, label_counts: np.ndarray, power: float) -> np.ndarray:
    """Return a weight for each item, so that a class weighs as its label count to this power.

    The counts are those before thinning, which therefore changes no class's share.
    """
    weights = label_counts[targets] ** power / np.bincount(targets)[targets]
    return weights / weights.sum()
