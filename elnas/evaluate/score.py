"""A map's full score, with a verdict on what it can be trusted for."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from elnas.evaluate.maps import ScoredMap
from elnas.evaluate.metrics import (
    Bin,
    Headline,
    Pixels,
    calibration_error,
    confusion,
    headline,
    reliability,
)
from elnas.evaluate.splits import TRAIN, Split
from elnas.records import Frozen
from elnas.scene.schema import ClassInfo


class ClassScore(Frozen):
    """The three scores are None for a class without test pixels."""

    id: int
    name: str
    pixels: int
    f1: float | None = None
    recall: float | None = None
    precision: float | None = None


class Leakage(Frozen):
    verdict: Literal["leak-free", "leaks", "unverified"]
    explanation: str
    radius: int | None
    overlap_share: float | None  # of test windows that overlap a training window


class Background(Frozen):
    id: int
    foreground_macro_f1: float | None
    foreground_oa: float | None
    false_positive_rate: float | None  # of background pixels, those given another class


class Score(Headline):
    coverage: float  # of test pixels that the map gives a class
    ece: float | None
    leakage: Leakage
    leak_free: Headline | None  # on the admissible test pixels alone, where the rest leaks
    background: Background | None
    per_class: tuple[ClassScore, ...]
    confusion: list[list[int]]  # truth down; the last column is blank, unknown or no class
    reliability: tuple[Bin, ...]


def score_maps(
    maps: Sequence[ScoredMap],
    splits: Sequence[Split],
    classes: Sequence[ClassInfo],
    background: int | None = None,
    doubt: str | None = None,
) -> Score:
    """One model's score over one or more scenes. `doubt` is a reason not to trust the geometry."""
    pixels = Pixels.join([item.pixels for item in maps])
    matrix, bins = confusion(pixels, np.array([item.id for item in classes])), reliability(pixels)
    per_class = tuple(_class_score(item, k, matrix) for k, item in enumerate(classes))
    held_out = "; ".join(dict.fromkeys(split.held_out for split in splits))
    leakage = judge(pixels, maps[0].radius, held_out, doubt or doubt_about(maps, splits))
    admissible = pixels[pixels.distance > 2 * (leakage.radius or 0)]
    return Score(
        **dict(headline(pixels)),
        coverage=1 - matrix[:, -1].sum() / len(pixels),
        ece=calibration_error(bins),
        leakage=leakage,
        leak_free=headline(admissible) if leakage.verdict == "leaks" and len(admissible) else None,
        background=None if background is None else _background(background, per_class, matrix),
        per_class=per_class,
        confusion=matrix.tolist(),
        reliability=tuple(bins),
    )


def doubt_about(maps: Sequence[ScoredMap], splits: Sequence[Split]) -> str | None:
    """Why the splits may not be the ones that the maps' model was trained on."""
    pairs = zip(maps, splits, strict=True)
    if not any((split.roles == TRAIN).any() for split in splits):
        return "Without a split's training pixels, the score may include them."
    if any(item.trained_on is not None and s.hash not in item.trained_on for item, s in pairs):
        return "The model was not trained on this split, so it may have seen these pixels."
    return None


def judge(pixels: Pixels, radius: int | None, held_out: str, doubt: str | None) -> Leakage:
    share = None if radius is None else float(np.mean(pixels.distance <= 2 * radius))
    if doubt or radius is None:
        verdict = "unverified"
        text = doubt or "The map does not say how far its model looks. Give that with --radius."
    elif share:
        verdict = "leaks"
        text = (
            f"{share:.1%} of the test windows overlap a training window at radius {radius}. The "
            "score says how well the model fills in between its labels, and overstates how it "
            "will do on new ground."
        )
    else:
        verdict = "leak-free"
        text = (
            f"No test window overlaps a training window at radius {radius}. Held out: {held_out}. "
            "The score holds for ground like that, and promises nothing for another day or sensor."
        )
    return Leakage(verdict=verdict, explanation=text, radius=radius, overlap_share=share)


def _class_score(item: ClassInfo, k: int, matrix: np.ndarray) -> ClassScore:
    hits, truths, claims = matrix[k, k], matrix[k].sum(), matrix[:, k].sum()
    found = {"f1": 2 * hits / max(truths + claims, 1), "precision": hits / max(claims, 1)}
    values = {**found, "recall": hits / truths} if truths else {}
    return ClassScore(id=item.id, name=item.name, pixels=truths, **values)


def _background(key: int, per_class: Sequence[ClassScore], matrix: np.ndarray) -> Background:
    is_front = np.array([item.id != key for item in per_class])
    f1 = [item.f1 for item in per_class if item.id != key and item.f1 is not None]
    front, back = matrix[is_front].sum(), matrix[~is_front].sum()
    return Background(
        id=key,
        foreground_macro_f1=np.mean(f1) if f1 else None,
        foreground_oa=matrix.diagonal()[is_front].sum() / front if front else None,
        false_positive_rate=matrix[~is_front, :-1][:, is_front].sum() / back if back else None,
    )
