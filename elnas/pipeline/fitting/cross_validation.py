"""Cross-validation: each fold is mapped by a model that was fitted on the other folds."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.scores.score import Score, score_arrays
from elnas.evaluate.splits import TEST
from elnas.evaluate.splits.folds import make_folds
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import GRAPH, FittedModel
from elnas.pipeline.fitting.kept_fits import fit_or_recall
from elnas.pipeline.workers import WorkerPool
from elnas.progress import quiet
from elnas.runtime.backends.cpu import open_reference
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import ModelCard
from elnas.runtime.options import MapOptions
from elnas.scene.schema import ClassInfo

Fit = Callable[[Dataset, Path], FittedModel]  # the path is a folder for intermediate files


class Predictions(NamedTuple):
    """A model's card, and its outputs for each scene's test pixels, in row order."""

    card: ModelCard
    ids: list[np.ndarray]  # -1 where a pixel has no data
    confidence: list[np.ndarray]


def split_into_folds(dataset: Dataset, count: int, seed: int, unit: str = "auto") -> list[Dataset]:
    """Return a dataset for each fold: fewer than `count`, or none, if there are few labels."""
    if not count:
        return []
    maps = [member.labels.ids for member in dataset.members]
    folds = make_folds(maps, dataset.max_radius, count, seed, unit, dataset.shared)
    return [dataset.with_splits(splits) for splits in folds]


def start_folds(pool: WorkerPool, folds: Sequence[Dataset], fit: Fit, work: Path, key: str) -> None:
    """Start a task for each fold. The pool's results are the folds' `Predictions`.

    Each fit is cached in a hidden folder in `work`, under `key`, a hash of inputs and settings.
    """
    pool.start(
        partial(_run_fold, number, fold, fit, work.absolute(), key)
        for number, fold in enumerate(folds, 1)
    )


def _run_fold(number: int, fold: Dataset, fit: Fit, work: Path, key: str) -> Predictions:
    folder = work / f".fold-{number}"
    try:
        with quiet():
            fit_or_recall(folder, f"{key} {fold.split_hash}", partial(fit, fold))
            return predict_test_pixels((folder / GRAPH).read_bytes(), fold)
    except ElnasError as error:
        raise ElnasError(f"Fold {number} failed: ", error) from error


def predict_test_pixels(onnx: bytes, dataset: Dataset) -> Predictions:
    """Map the dataset's test pixels as `infer` would, and skip the tiles that have none.

    The scenes' units were checked before training. A band that only this fold's scenes lack is
    interpolated: the final model, which also trains on them, does not use it.
    """
    filling = MapOptions(fill_bands=True)
    with open_reference(onnx, "The model") as backend, Mapper(backend, filling) as mapper:
        found = Predictions(backend.card, [], [])
        for member in dataset.members:
            tested = member.split.roles == TEST
            ids = [np.empty(0, np.int32)]
            confidence = [np.empty(0, np.float32)]
            if tested.any():
                with member.open() as scene:
                    binding = mapper.bind(scene.meta, member.read)
                    binding.check_scene(scene, is_training_scene=True)
                    for strip in mapper.strips(scene, binding, ("confidence",), where=tested):
                        wanted = tested[strip.top : strip.top + len(strip.ids)]
                        values = strip.ids[wanted].astype(np.int32)
                        ids.append(np.where(values == mapper.legend.nodata, -1, values))
                        confidence.append(strip.scores["confidence"][wanted])
            found.ids.append(np.concatenate(ids))
            found.confidence.append(np.concatenate(confidence))
    return found


def pool_scene(
    folds: Sequence[Dataset], predictions: Sequence[Predictions], scene: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a scene's class ids and confidence, every pixel from the fold that tests it."""
    shape = folds[0].members[scene].shape
    ids = np.full(shape, -1, np.int32)
    confidence = np.full(shape, np.nan, np.float32)
    for fold, found in zip(folds, predictions, strict=True):
        tested = fold.members[scene].split.roles == TEST
        ids[tested] = found.ids[scene]
        confidence[tested] = found.confidence[scene]
    return ids, confidence


def score_folds(
    folds: Sequence[Dataset],
    predictions: Sequence[Predictions],
    classes: Sequence[ClassInfo] | None = None,
) -> Score:
    """Return one score over the test pixels of all folds, for `classes` or else the labels'."""
    pooled = [pool_scene(folds, predictions, scene) for scene in range(len(folds[0].members))]
    ids, confidence = zip(*pooled, strict=True)
    records = [found.card.provenance.seen for found in predictions]
    return score_arrays(
        [member.labels.ids for member in folds[0].members],
        ids,
        classes or folds[0].classes,
        folds=[[member.split for member in fold.members] for fold in folds],
        seen=[seen for seen in records if seen],
        confidence=confidence,
        background=folds[0].background,
    )
