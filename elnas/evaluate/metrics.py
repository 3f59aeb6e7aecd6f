"""Scores of predicted class ids, with intervals from a spatial block bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from elnas.records import Frozen

RESAMPLES = 1000
FEWEST_BLOCKS = 5  # for an interval
BINS = 15


@dataclass(frozen=True)
class Pixels:
    """Test pixels, from one scene or several."""

    truth: np.ndarray  # class ids
    predicted: np.ndarray  # ids; any that is no class, such as a blank, is an error
    confidence: np.ndarray  # NaN where there is none
    block: np.ndarray  # the square that the bootstrap draws the pixel with
    distance: np.ndarray  # Chebyshev, to the nearest training pixel

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, index: np.ndarray) -> "Pixels":
        return Pixels(*(getattr(self, field.name)[index] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["Pixels"]) -> "Pixels":
        """The pixels of several scenes, whose blocks stay apart."""
        joined = {
            f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Pixels)
        }
        scenes = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return Pixels(**joined | {"block": joined["block"] * len(parts) + scenes})

    @property
    def wrong(self) -> np.ndarray:
        return self.truth != self.predicted


class Headline(Frozen):
    """Fractions. The two averages run over the classes that have test pixels."""

    macro_f1: float
    oa: float
    aa: float
    kappa: float
    pixels: int
    intervals: dict[str, tuple[float, float]] = {}  # noqa: RUF012  (95%)


class Bin(Frozen):
    confidence: float
    accuracy: float
    pixels: int


def class_index(ids: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Positions in the sorted `classes`, and one past the end for any other id."""
    index = np.searchsorted(classes, ids)
    return np.where(classes[index % len(classes)] == ids, index, len(classes))


def confusion(pixels: Pixels, classes: np.ndarray) -> np.ndarray:
    """Truth down, prediction across. The last column counts what is no class."""
    size = len(classes)
    cells = class_index(pixels.truth, classes) * (size + 1) + class_index(pixels.predicted, classes)
    return np.bincount(cells, minlength=size * (size + 1)).reshape(size, size + 1)


def scores(hits: np.ndarray, truths: np.ndarray, claims: np.ndarray) -> dict[str, np.ndarray]:
    """The four scores from `[..., classes]` counts of right, true and predicted pixels."""
    total, present = truths.sum(-1), truths > 0
    oa, chance = hits.sum(-1) / total, (truths * 1.0 * claims).sum(-1) / total**2.0
    return {
        "macro_f1": (2 * hits / np.maximum(truths + claims, 1)).sum(-1) / present.sum(-1),
        "oa": oa,
        "aa": (hits / np.maximum(truths, 1)).sum(-1) / present.sum(-1),
        "kappa": (oa - chance) / np.where(chance < 1, 1 - chance, 1),
    }


def headline(pixels: Pixels, intervals: bool = True) -> Headline:
    classes = np.unique(pixels.truth)
    blocks = np.unique(pixels.block, return_inverse=True)[1]
    count, size = blocks.max() + 1, len(classes) + 1
    truth, claim = (
        blocks * size + class_index(i, classes) for i in (pixels.truth, pixels.predicted)
    )
    tables = [
        np.bincount(cells, minlength=count * size).reshape(count, size)[:, :-1]
        for cells in (truth[~pixels.wrong], truth, claim)
    ]
    point = {name: float(v) for name, v in scores(*(table.sum(0) for table in tables)).items()}
    bounds = {}
    if intervals and count >= FEWEST_BLOCKS:
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        resampled = scores(*(draws.astype(float) @ table for table in tables))
        bounds = {name: tuple(np.percentile(v, [2.5, 97.5])) for name, v in resampled.items()}
    return Headline(**point, pixels=len(pixels), intervals=bounds)


def reliability(pixels: Pixels) -> list[Bin]:
    """Accuracy against confidence, in bins of equal width."""
    pixels = pixels[np.isfinite(pixels.confidence)]
    bins = np.clip(np.ceil(pixels.confidence * BINS) - 1, 0, BINS - 1)
    groups = (pixels[bins == index] for index in np.unique(bins))
    return [
        Bin(confidence=g.confidence.mean(dtype=float), accuracy=1 - g.wrong.mean(), pixels=len(g))
        for g in groups
    ]


def calibration_error(bins: Sequence[Bin]) -> float | None:
    if not bins:
        return None
    gaps = [abs(item.accuracy - item.confidence) for item in bins]
    return float(np.average(gaps, weights=[item.pixels for item in bins]))
