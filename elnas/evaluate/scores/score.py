"""A map's full score, with its leakage verdict."""

from collections.abc import Sequence

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.leakage.verdict import Evidence, Leakage, evidence_from_records, judge
from elnas.evaluate.scores.by_object import ObjectScore, score_objects
from elnas.evaluate.scores.counting import ConfusionCounts, Rows, headline, scored_pixels
from elnas.evaluate.scores.intervals import ObjectGroups
from elnas.evaluate.scores.metrics import Bin, Headline, calibration_error
from elnas.evaluate.splits import Split
from elnas.records import Frozen
from elnas.runtime.model.card import Seen
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.labels.raster.stripwise import class_index
from elnas.scene.schema import ClassInfo

# Minimums for a separate score on the test pixels without overlap.
MIN_PIXELS = 100
MIN_CLASSES = 0.75  # of those that have test pixels

# Thresholds on average accuracy, rescaled so that 0 is chance and 1 is perfect.
CLEARLY_NEAR_CHANCE = 0.2
POSSIBLY_NEAR_CHANCE = 0.5  # applies if the interval includes chance
NEAR_CHANCE_ADVICE = (
    "The score is near chance. The usual causes are labels that are shifted, flipped or made for "
    "another scene; class ids that differ between files; scenes in different units or light; and "
    "classes that these bands cannot tell apart."
)


class ClassScore(Frozen):
    """The three scores are None for a class without test pixels."""

    id: int
    name: str
    pixels: int
    objects: int = 0  # that those pixels lie in
    f1: float | None = None
    recall: float | None = None
    precision: float | None = None


class Background(Frozen):
    """The scores of all other classes, where one class is the belt or the soil."""

    id: int
    foreground_macro_f1: float | None
    foreground_oa: float | None
    false_positive_rate: float | None  # of background pixels, those given another class


class Score(Headline):
    """All accuracy metrics of a map."""

    objects: int  # independent ones among the test pixels, which the intervals count
    chance_macro_f1: float  # of guessing each class as often as it occurs
    near_chance: bool
    coverage: float  # of test pixels that the map gives a class
    ece: float | None
    leakage: Leakage
    leak_free: Headline | None  # on the admissible test pixels alone, where they are enough
    background: Background | None
    by_object: ObjectScore | None = None  # where there is a background class
    per_class: tuple[ClassScore, ...]
    confusion: list[list[int]]  # truth down; the last column is blank, unknown or no class
    reliability: tuple[Bin, ...]


def score_arrays(
    labels: Sequence[np.ndarray],
    predicted: Sequence[Rows],
    classes: Sequence[ClassInfo],
    *,
    folds: Sequence[Sequence[Split]] = (),
    seen: Sequence[Seen] = (),
    confidence: Sequence[Rows | None] | None = None,
    background: int | None = None,
    evidence: Evidence | None = None,
    joining: JoinOptions | None = None,
) -> Score:
    """Return one score over the test pixels of all scenes and folds.

    Args:
        labels: Each scene's class ids, and -1 where there is no label.
        predicted: Each scene's map; any value that is no class id is an error. Under
            cross-validation, a pixel holds what the fold that tests it predicts.
        classes: The classes, by ascending id.
        folds: For each fold, the split of each scene. A single split is one fold. Without any,
            every labelled pixel is scored.
        seen: What each fold's model has seen.
        confidence: Each scene's confidence, from 0 to 1 or NaN.
        background: The id of a class whose errors are also reported separately.
        evidence: What is known about the model's training; overrides `seen`.
        joining: How pixels form objects, for the object-level score. It needs a `background`.
    """
    evidence = evidence or evidence_from_records(folds, seen)
    ids = np.array([item.id for item in classes])
    objects = ObjectGroups(len(ids))
    confusion = ConfusionCounts(len(ids))
    for scene, truth in enumerate(labels):
        splits = [fold[scene] for fold in folds]
        for pixels in scored_pixels(truth, splits, ids, objects):
            confusion.add(
                pixels,
                class_index(pixels.pick(predicted[scene]), ids),
                pixels.overlapping(splits, evidence.radius or 0),
                confidence[scene] if confidence else None,
            )
    if not confusion.counts.any():
        raise ElnasError("There is no labelled test pixel to score.")
    held_out = "; ".join(dict.fromkeys(split.held_out for fold in folds for split in fold))
    score = summarise(confusion, objects, classes, evidence, held_out, background)
    if background is None:
        return score
    joining = joining or JoinOptions()
    by_object = score_objects(labels, predicted, classes, folds, background, joining)
    return score.model_copy(update={"by_object": by_object})


def summarise(
    confusion: ConfusionCounts,
    objects: ObjectGroups,
    classes: Sequence[ClassInfo],
    evidence: Evidence,
    held_out: str,
    background: int | None,
) -> Score:
    """Return the score of counts that hold at least one pixel."""
    matrix = confusion.counts.sum(1)
    main = headline(confusion.counts)
    bins = confusion.reliability.bins()
    leakage = judge(evidence, confusion.overlapping.sum() / main.pixels, held_out)
    admissible = confusion.counts - confusion.overlapping
    has_clean_part = (
        leakage.verdict == "leaks"
        and not evidence.doubt
        and is_representative(admissible.sum((1, 2)), matrix.sum(1))
    )
    per_class = tuple(
        _class_score(item, index, matrix, objects.counts[index])
        for index, item in enumerate(classes)
    )
    scored_classes = int(np.count_nonzero(matrix.sum(1)))
    return Score(
        **dict(main),
        objects=objects.counts.sum(),
        chance_macro_f1=1 / scored_classes,
        near_chance=_is_near_chance(main, scored_classes),
        coverage=1 - matrix[:, -1].sum() / main.pixels,
        ece=calibration_error(bins),
        leakage=leakage,
        leak_free=headline(admissible) if has_clean_part else None,
        background=None if background is None else _background(background, per_class, matrix),
        per_class=per_class,
        confusion=matrix.tolist(),
        reliability=bins,
    )


def is_representative(part: np.ndarray, whole: np.ndarray) -> bool:
    """Return whether a part of the test pixels is enough for a score. Both are counts by class."""
    has_pixels = part.sum() >= min(MIN_PIXELS, whole.sum() / 2)
    return bool(has_pixels and np.count_nonzero(part) >= MIN_CLASSES * np.count_nonzero(whole))


def _is_near_chance(main: Headline, classes: int) -> bool:
    """Test the average accuracy, which is 1/classes for any way of guessing."""
    if classes < 2:
        return False
    chance = 1 / classes
    skill = (main.aa - chance) / (1 - chance)
    may_be_chance = main.intervals["aa"][0] <= chance
    return skill < (POSSIBLY_NEAR_CHANCE if may_be_chance else CLEARLY_NEAR_CHANCE)


def _class_score(item: ClassInfo, index: int, matrix: np.ndarray, objects: int) -> ClassScore:
    hits = matrix[index, index]
    truths = matrix[index].sum()
    predictions = matrix[:, index].sum()
    if not truths:
        return ClassScore(id=item.id, name=item.name, pixels=0)
    return ClassScore(
        id=item.id,
        name=item.name,
        pixels=truths,
        objects=objects,
        f1=2 * hits / (truths + predictions),
        recall=hits / truths,
        precision=hits / max(predictions, 1),
    )


def _background(key: int, per_class: Sequence[ClassScore], matrix: np.ndarray) -> Background:
    is_foreground = np.array([item.id != key for item in per_class])
    f1 = [item.f1 for item in per_class if item.id != key and item.f1 is not None]
    foreground = matrix[is_foreground].sum()
    background = matrix[~is_foreground].sum()
    false_positives = matrix[~is_foreground, :-1][:, is_foreground].sum()
    return Background(
        id=key,
        foreground_macro_f1=np.mean(f1) if f1 else None,
        foreground_oa=matrix.diagonal()[is_foreground].sum() / foreground if foreground else None,
        false_positive_rate=false_positives / background if background else None,
    )
