"""What a run reports beside its score: a baseline, each fold's result, and what is not covered."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.edges import edge_mask
from elnas.evaluate.scores.score import Score, score_arrays
from elnas.evaluate.splits import TEST
from elnas.pipeline.fitting.cross_validation import Predictions
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.job import Job
from elnas.pipeline.run.baseline import predict_baseline
from elnas.pipeline.run.plan import RunPlan
from elnas.progress import log, quiet
from elnas.report.text import HEADLINES
from elnas.runtime.mapping.summary import Summary
from elnas.runtime.model.card import ModelCard
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.labels.reading import UNLABELLED, read_ids
from elnas.scene.opening import open_raster


def read_predictions(dataset: Dataset, card: ModelCard, maps: Sequence[Path]) -> Predictions:
    """Return the test pixels' classes and confidence from each scene's written map."""
    found = Predictions(card, [], [])
    for member, path in zip(dataset.members, maps, strict=True):
        tested = member.split.roles == TEST
        found.ids.append(read_ids(path)[0][tested])
        with open_raster(path.with_suffix(".confidence.tif"), OpenHints("map")) as raster:
            found.confidence.append(raster.read()[:, :, 0][tested])
    return found


def headlines(score: Score) -> dict[str, float]:
    """Return Macro-F1, overall and average accuracy, and kappa."""
    return score.model_dump(include=set(HEADLINES))


def baseline_score(job: Job, plan: RunPlan) -> dict[str, float] | None:
    """Return a plain SVM's score on the plan's test pixels, or None if it cannot be fitted."""
    try:
        with quiet():
            truth, predicted = predict_baseline(plan.tests, job.training.seed, job.sampling)
    except ElnasError as error:
        log.warning(f"The plain SVM has no score: {error}")
        return None
    return _plain_score(plan.dataset, truth, predicted)


def fold_results(folds: Sequence[Dataset], predictions: Sequence[Predictions]) -> dict[str, Any]:
    """Return each fold's own score, with how many pixels trained and the hash of its roles."""
    rows = [
        {
            **_plain_score(fold, fold.ids(TEST), np.concatenate(found.ids)),
            "training_pixels": found.card.provenance.training_pixels,
            "hash": fold.split_hash,
        }
        for fold, found in zip(folds, predictions, strict=True)
    ]
    return {"folds": rows}


def map_shares(
    plan: RunPlan, maps: Sequence[Path], summaries: Sequence[Summary]
) -> dict[str, float | None]:
    """Return the shares of the maps that are at class edges or novel.

    `scored_edge_share` is the share of the scored pixels that are at those edges.
    """
    mapped = novel = at_edges = scored = scored_at_edges = 0.0
    for scene, (path, summary) in enumerate(zip(maps, summaries, strict=True)):
        with_data = summary.rows * summary.cols - summary.nodata
        edges = edge_mask(read_ids(path)[0], UNLABELLED)
        tested = plan.tested(scene)
        mapped += with_data
        novel += with_data * summary.novel_share
        at_edges += np.count_nonzero(edges)
        scored += np.count_nonzero(tested)
        scored_at_edges += np.count_nonzero(edges & tested)
    return {
        "edge_share": at_edges / max(mapped, 1),
        "novel_share": novel / max(mapped, 1),
        "scored_edge_share": None if plan.unscored else scored_at_edges / scored,
    }


def _plain_score(dataset: Dataset, truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Return the headline scores and the pixel count, ignoring where the pixels are."""
    score = score_arrays([truth[None]], [predicted[None]], dataset.classes)
    return {**headlines(score), "pixels": score.pixels}
