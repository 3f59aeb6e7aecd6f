"""Chooses the labelled pixels that the preview trains on, and reads only the new ones."""

import heapq
from typing import NamedTuple

import numpy as np

from elnas.labelling.feature_tiles import FeatureTiles
from elnas.labelling.store import LabelStore
from elnas.scene.sampling.samples import Windows

MAX_CELLS = 400  # of all classes together
CELLS_PER_CLASS = (4, 40)  # the least and the most
PIXELS_PER_CELL = 64


class CellLabels(NamedTuple):
    """Some pixels of one class in one cell of a scene. It is hashable, and so a cache key."""

    class_id: int
    scene: int
    places: tuple[tuple[int, int], ...]


def choose_cells(store: LabelStore) -> list[CellLabels]:
    """Return a bounded sample of each class. It is chosen by hash, so a stroke changes little."""
    present = sorted(store.counts())
    per_class = int(np.clip(MAX_CELLS // max(len(present), 1), *CELLS_PER_CLASS))
    chosen = []
    for key in present:
        cells = [(n, cell) for n, labels in enumerate(store.scenes) for cell in labels.cells[key]]
        for scene, cell in heapq.nsmallest(per_class, cells, key=hash):
            rows, cols = store.scenes[scene].cell_window(cell)
            places = np.argwhere(store.scenes[scene].ids[rows, cols] == key)
            kept = np.random.default_rng(0).permutation(len(places))[:PIXELS_PER_CELL]
            places = places[np.sort(kept)]
            places += (rows.start, cols.start)
            chosen.append(CellLabels(key, scene, tuple((r, c) for r, c in places.tolist())))
    return chosen


class LabelSample:
    """The features and spectra of the chosen pixels that have data.

    Attributes:
        class_ids: The classes that have such pixels, ascending. Targets are indices into them.
        features: Windows of radius 0, with features in place of bands.
        spectra: The same pixels' spectra.
    """

    def __init__(
        self, cells: list[CellLabels], tiles: FeatureTiles, earlier: "LabelSample | None" = None
    ) -> None:
        known = earlier._read if earlier else {}
        self._read: dict[CellLabels, tuple[np.ndarray, ...]] = {
            cell: known.get(cell) or _read_cell(cell, tiles) for cell in cells
        }
        features, spectra, ids, places = map(np.concatenate, zip(*self._read.values(), strict=True))
        self.class_ids, targets = np.unique(ids, return_inverse=True)
        valid = np.ones((len(ids), 1, 1), bool)
        self.features = Windows(features[:, None, None], valid, targets, places)
        self.spectra = Windows(spectra[:, None, None], valid, targets, places)


def _read_cell(cell: CellLabels, tiles: FeatureTiles) -> tuple[np.ndarray, ...]:
    """Return the valid pixels' features, spectra, class ids and places."""
    places = np.array(cell.places)
    (features, valid), spectra = tiles.at(cell.scene, *places.T)
    ids = np.full(len(places), cell.class_id)
    places = np.insert(places, 0, cell.scene, axis=1)
    return tuple(values[valid] for values in (features.T, spectra, ids, places))
