"""What is computed from the pixels and the labels: previews, clusters, spectra and suggestions."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from elnas.evaluate.proposals.candidates import find_candidates
from elnas.evaluate.proposals.selection import choose_patches
from elnas.labelling.clusters import Clusters
from elnas.labelling.feature_tiles import FeatureTiles
from elnas.labelling.label_sample import CellLabels, LabelSample, choose_cells
from elnas.labelling.preview import MAX_PIXELS, LayerName, PreviewModel
from elnas.labelling.scene_list import OpenScenes
from elnas.labelling.store import LabelStore
from elnas.report.class_spectra import band_axis, class_spectra, spectrum_order
from elnas.scene.subsampling import Cutout

SUGGESTIONS = 10
SUGGESTION_SIDE = 3  # in pixels of the overview
STRIP_ROWS = 64
CURVE_PIXELS = 2000  # of all classes, behind their spectra


class Analysis:
    """Keeps a preview model in step with the labels. It is thread-safe.

    Args:
        scenes: The open scenes.
        store: The labels.
        store_lock: Held while the labels are read.
        sensor: The scene whose bands the others are resampled to, if any.
    """

    def __init__(
        self,
        scenes: OpenScenes,
        store: LabelStore,
        store_lock: AbstractContextManager[Any],
        sensor: Path | None,
    ) -> None:
        threadpool_limits(1, "blas")  # the tiles are what runs in parallel
        self.tiles = FeatureTiles(scenes, sensor)
        self.clusters = lru_cache(8)(partial(Clusters, self.tiles))
        self.model: PreviewModel | None = None  # None until two classes have labels
        self._store = store
        self._store_lock = store_lock
        self._lock = threading.Lock()
        self._cells: Sequence[CellLabels] = []
        self._sample: LabelSample | None = None

    def update(self) -> PreviewModel | None:
        """Fit the model again if the sampled labels have changed, and return it."""
        with self._lock:
            with self._store_lock:
                cells = choose_cells(self._store)
            if cells == self._cells:
                return self.model
            sample = LabelSample(cells, self.tiles, self._sample) if cells else None
            model = None
            if sample and len(sample.class_ids) > 1:
                model = PreviewModel(sample.features.at_most(MAX_PIXELS, seed=0), sample.class_ids)
            self._cells, self._sample, self.model = cells, sample, model
            return model

    def preview(
        self, scene: int, cutout: Cutout, name: LayerName = "preview"
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the model's class ids and one of its layers for a cutout, if there is a model."""
        if (model := self.update()) is None:
            self.tiles.map(scene, cutout, lambda tile: tile.valid)  # ready for the next stroke
            return None
        return model.class_ids, self.tiles.map(scene, cutout, partial(model.layer, name))

    def spectra(self) -> dict[str, Any]:
        """Return the chart of the classes' spectra, as the report has it."""
        self.update()
        with self._store_lock:
            sample, classes = self._sample, self._store.classes
        if sample is None or not set(sample.class_ids) <= classes.keys():
            return band_axis(self.tiles.bands) | {"classes": []}
        windows = sample.spectra.at_most(CURVE_PIXELS, seed=0)
        return class_spectra(windows, self.tiles.bands, [classes[key] for key in sample.class_ids])

    def pixel(self, scene: int, row: int, col: int) -> dict[str, Any]:
        """Return a pixel's spectrum in the chart's band order, and the preview's view of it."""
        tile, spectra = self.tiles.at(scene, np.array([row]), np.array([col]))
        if not tile.valid[0]:
            return {}
        found: dict[str, Any] = {"spectrum": spectra[0, spectrum_order(self.tiles.bands)].tolist()}
        if model := self.model:
            probabilities = model.probabilities(tile.features)
            found["preview"] = int(model.class_ids[probabilities.argmax()])
            found["confidence"] = float(probabilities.max())
            found["isNovel"] = bool(model.novelty(tile.features)[0] > 1)
        return found

    def suggest(self, scene: int) -> list[dict[str, Any]]:
        """Return the squares to label next, as `elnas sample` chooses them, the best first."""
        if (model := self.update()) is None:
            return []
        cutout = self.tiles.overview(scene)
        with self._store_lock:
            labelled = self._store.scenes[scene].reduced(cutout) > 0
        side = min(SUGGESTION_SIDE, *labelled.shape)
        strips = self._score_strips(model, scene, cutout)
        candidates = find_candidates(strips, side, labelled, np.random.default_rng(0))
        if candidates is None:
            return []
        features = self.tiles.features(scene, cutout).features

        def mean_features(corners: np.ndarray) -> np.ndarray:
            squares = [features[:, row : row + side, col : col + side] for row, col in corners]
            return np.mean(squares, axis=(2, 3))

        squares = choose_patches(candidates, SUGGESTIONS, side, mean_features)
        step = cutout[0].step
        return [
            {"top": top, "left": left, "rows": side * step, "cols": side * step, "reason": reason}
            for (top, left), reason in zip(
                (squares.corners * step).tolist(), squares.reasons, strict=True
            )
        ]

    def _score_strips(
        self, model: PreviewModel, scene: int, cutout: Cutout
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the probabilities and the novelty of a cutout, a few rows at a time."""
        rows, cols = cutout
        height = STRIP_ROWS * rows.step
        for top in range(rows.start, rows.stop, height):
            strip = slice(top, min(top + height, rows.stop), rows.step)
            scores = self.tiles.map(scene, (strip, cols), model.scores)
            yield np.moveaxis(scores[:-1], 0, 2), scores[-1]
