"""Scores from a confusion matrix, and the reliability of confidence."""

from collections.abc import Sequence

import numpy as np

from elnas.records import Frozen

BINS = 15


class Headline(Frozen):
    """The four main scores, as fractions. Averages run over the classes that have test pixels."""

    macro_f1: float
    oa: float
    aa: float
    kappa: float
    pixels: int
    intervals: dict[str, tuple[float, float]] = {}  # noqa: RUF012  (95%)


class Bin(Frozen):
    """Test pixels of similar confidence: their mean confidence, and the share that is right."""

    confidence: float
    accuracy: float
    pixels: int


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Return counts with the true class index down and the predicted one across.

    The last column counts predictions outside the classes, whose index is `classes`.
    """
    cells = np.bincount(truth * (classes + 1) + predicted, minlength=classes * (classes + 1))
    return cells.reshape(classes, classes + 1)


def scores(hits: np.ndarray, truths: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
    """Return the four scores from `[..., classes]` amounts of right, true and predicted pixels."""
    total = truths.sum(-1)
    present = truths > 0
    oa = hits.sum(-1) / total
    chance = (truths / total[..., None] * predictions).sum(-1) / total
    return {
        "macro_f1": (2 * hits / np.maximum(truths + predictions, 1)).sum(-1) / present.sum(-1),
        "oa": oa,
        "aa": (hits / np.maximum(truths, 1)).sum(-1) / present.sum(-1),
        "kappa": (oa - chance) / np.where(chance < 1, 1 - chance, 1),
    }


def matrix_scores(matrix: np.ndarray) -> dict[str, float]:
    """Return the four scores of a confusion matrix."""
    found = scores(matrix.diagonal(), matrix.sum(1), matrix[:, :-1].sum(0))
    return {name: float(value) for name, value in found.items()}


class Reliability:
    """Accumulates accuracy against confidence, in bins of equal width."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, BINS))  # of confidence, right pixels and pixels

    def add(self, confidence: np.ndarray, is_right: np.ndarray) -> None:
        """Count these pixels, except those whose confidence is NaN."""
        is_known = np.isfinite(confidence)
        confidence = confidence[is_known]
        bins = np.clip(np.ceil(confidence * BINS) - 1, 0, BINS - 1).astype(np.intp)
        for total, weights in zip(self._sums, (confidence, is_right[is_known], None), strict=True):
            total += np.bincount(bins, weights, BINS)

    def bins(self) -> tuple[Bin, ...]:
        """Return the bins that hold pixels."""
        return tuple(
            Bin(confidence=confidence / pixels, accuracy=right / pixels, pixels=pixels)
            for confidence, right, pixels in self._sums.T
            if pixels
        )


def calibration_error(bins: Sequence[Bin]) -> float | None:
    """Return the mean gap between accuracy and confidence, or None without any bin."""
    if not bins:
        return None
    gaps = [abs(item.accuracy - item.confidence) for item in bins]
    return float(np.average(gaps, weights=[item.pixels for item in bins]))
