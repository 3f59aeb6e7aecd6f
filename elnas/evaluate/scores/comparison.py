"""Compares maps on a common subset: pairwise tests, shared errors, and rank shifts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from elnas.errors import ElnasError, Option
from elnas.evaluate.leakage.verdict import Evidence
from elnas.evaluate.scores.counting import ConfusionCounts, Rows, scored_pixels
from elnas.evaluate.scores.intervals import ObjectGroups
from elnas.evaluate.scores.maps import ClassMap
from elnas.evaluate.scores.score import Score, is_representative, summarise
from elnas.evaluate.splits import TEST, Split, count_roles
from elnas.records import Frozen
from elnas.scene.labels.raster.stripwise import class_index, count_pairs
from elnas.scene.schema import ClassInfo

MAIN_CONFUSIONS = 5


class Candidate(NamedTuple):
    """A map to compare, in the labels' ids."""

    ids: ClassMap
    evidence: Evidence
    confidence: Rows | None = None


class Confusion(Frozen):
    """One class mistaken for another."""

    truth: int
    predicted: int  # -1 is a blank
    share: float  # of the errors in question


class Pair(Frozen):
    """How two maps differ on the same pixels."""

    first: str
    second: str
    only_first_right: int
    only_second_right: int
    odds_ratio: float  # above 1 favours the first
    p: float  # McNemar's exact test
    p_holm: float
    error_overlap: float  # Jaccard's index
    confusions: tuple[Confusion, ...]  # where both are wrong


class SharedErrors(Frozen):
    """The errors that the maps have in common."""

    missed_by: tuple[int, ...]  # pixels that 0, 1, ... all maps get wrong
    mean_overlap: float | None
    confusions: tuple[Confusion, ...]  # where all are wrong


class Shift(Frozen):
    """One model's score and rank here, and under the other protocol."""

    name: str
    macro_f1: float
    rank: float
    other_macro_f1: float
    other_rank: float


class ProtocolShift(Frozen):
    """How the models' scores and ranks change from this protocol to another."""

    maps: tuple[Shift, ...]
    mean_drop: float  # Macro-F1 under the other protocol, minus this one's
    largest_shift: float
    spearman: float | None


class Comparison(Frozen):
    """The scores of several maps on the same pixels, and the tests between them."""

    pixels: int  # in the common subset
    test_pixels: int
    radius: int | None  # that the subset is admissible for; None where all test pixels are used
    scores: dict[str, Score]
    pairs: tuple[Pair, ...]
    shared: SharedErrors
    versus: ProtocolShift | None = None


def compare_maps(
    maps: Mapping[str, Candidate],
    labels: np.ndarray,
    split: Split,
    classes: Sequence[ClassInfo],
    all_pixels: bool = False,
    background: int | None = None,
) -> Comparison:
    """Return the maps' comparison on the test pixels that are admissible for all of them.

    `split` is the one that the models were trained on. With `all_pixels`, the test pixels that leak
    are scored too. For the other arguments, see `score_arrays`.
    """
    radii = {name: item.evidence.radius or 0 for name, item in maps.items()}
    radius = max(radii.values())
    ids = np.array([item.id for item in classes])
    objects = ObjectGroups(len(ids))
    counts = {name: ConfusionCounts(len(ids)) for name in maps}
    errors = _Errors(list(maps))
    apart_at = None if all_pixels else radius
    for pixels in scored_pixels(labels, [split], ids, objects, apart_at):
        predicted = {name: pixels.pick(item.ids) for name, item in maps.items()}
        overlapping = {r: pixels.overlapping([split], r) for r in set(radii.values())}
        for name, item in maps.items():
            index = class_index(predicted[name], ids)
            counts[name].add(pixels, index, overlapping[radii[name]], item.confidence)
        errors.add(ids[pixels.truth], predicted)
    scored = next(iter(counts.values())).counts.sum((1, 2))
    tested = np.array([test for _, _, test in count_roles(labels, split.roles).values()])
    if not (scored.any() and is_representative(scored, tested)):
        count = f"Only {scored.sum():,} test pixels, of {np.count_nonzero(scored)} of the "
        count += f"{np.count_nonzero(tested)} classes, lie"
        raise ElnasError(
            f"{count if scored.any() else 'No test pixel lies'} {2 * radius + 1} or more from "
            f"training, as radius {radius} needs. That is too little to rank maps on. Use a "
            "disjoint split, or pass ",
            Option("all_pixels", True),
            " for scores that leak.",
        )
    pairs = errors.pairs()
    return Comparison(
        pixels=errors.missed_by.sum(),
        test_pixels=np.count_nonzero(split.roles == TEST),
        radius=apart_at,
        scores={
            name: summarise(
                counts[name], objects, classes, item.evidence, split.held_out, background
            )
            for name, item in maps.items()
        },
        pairs=pairs,
        shared=SharedErrors(
            missed_by=errors.missed_by.tolist(),
            mean_overlap=np.mean([pair.error_overlap for pair in pairs]) if pairs else None,
            confusions=_main_confusions(errors.of_all),
        ),
    )


def mcnemar(only_first: int, only_second: int) -> float:
    """Return McNemar's exact two-sided p, from the pixels that only one of two maps gets right."""
    return min(1.0, 2 * bdtr(min(only_first, only_second), only_first + only_second, 0.5))


def holm(p: Sequence[float]) -> list[float]:
    """Return p-values with Holm's correction for their number, in the given order."""
    order = np.argsort(p)
    stepped = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()


def protocol_shift(own: Mapping[str, float], other: Sequence[float]) -> ProtocolShift:
    """Compare the models' Macro-F1 with that of the same models, in order, under another split."""
    from scipy import stats

    values = list(own.values())
    ranks = stats.rankdata(np.negative(values))
    other_ranks = stats.rankdata(np.negative(other))
    varies = np.ptp(ranks) and np.ptp(other_ranks)
    return ProtocolShift(
        maps=tuple(
            Shift(name=name, macro_f1=a, rank=i, other_macro_f1=b, other_rank=j)
            for name, a, i, b, j in zip(own, values, ranks, other, other_ranks, strict=True)
        ),
        mean_drop=np.mean(other) - np.mean(values),
        largest_shift=np.abs(ranks - other_ranks).max(),
        spearman=stats.spearmanr(values, other).statistic if varies else None,
    )


Mistakes = Counter[tuple[int, int]]  # pixels by true and predicted id


class _Errors:
    """Counts where the maps are wrong alone, in pairs and all together."""

    def __init__(self, names: Sequence[str]) -> None:
        self.missed_by = np.zeros(len(names) + 1, int)
        self.of_all: Mistakes = Counter()
        self._of_pair: dict[tuple[str, str], Mistakes] = {
            pair: Counter() for pair in combinations(names, 2)
        }
        self._wrong = dict.fromkeys(names, 0)

    def add(self, truth: np.ndarray, predicted: Mapping[str, np.ndarray]) -> None:
        wrong = {name: ids != truth for name, ids in predicted.items()}
        misses = np.sum(list(wrong.values()), axis=0)
        self.missed_by += np.bincount(misses, minlength=len(self.missed_by))
        all_wrong = misses == len(predicted)
        for name, ids in predicted.items():
            self._wrong[name] += int(np.count_nonzero(wrong[name]))
            self.of_all += count_pairs(truth[all_wrong], ids[all_wrong])
        for (first, second), mistakes in self._of_pair.items():
            both_wrong = wrong[first] & wrong[second]
            for name in (first, second):
                mistakes += count_pairs(truth[both_wrong], predicted[name][both_wrong])

    def pairs(self) -> tuple[Pair, ...]:
        pairs = [self._pair(*names) for names in self._of_pair]
        adjusted = zip(pairs, holm([pair.p for pair in pairs]), strict=True)
        return tuple(pair.model_copy(update={"p_holm": p}) for pair, p in adjusted)

    def _pair(self, first: str, second: str) -> Pair:
        mistakes = self._of_pair[first, second]
        both_wrong = mistakes.total() // 2  # each such pixel is counted for both maps
        only_first = self._wrong[second] - both_wrong
        only_second = self._wrong[first] - both_wrong
        pad = 0 if only_first and only_second else 0.5  # Haldane's correction
        p = mcnemar(only_first, only_second)
        return Pair(
            first=first,
            second=second,
            only_first_right=only_first,
            only_second_right=only_second,
            odds_ratio=(only_first + pad) / (only_second + pad),
            p=p,
            p_holm=p,
            error_overlap=both_wrong / max(both_wrong + only_first + only_second, 1),
            confusions=_main_confusions(mistakes),
        )


def _main_confusions(mistakes: Mistakes) -> tuple[Confusion, ...]:
    return tuple(
        Confusion(truth=truth, predicted=predicted, share=count / mistakes.total())
        for (truth, predicted), count in mistakes.most_common(MAIN_CONFUSIONS)
    )
