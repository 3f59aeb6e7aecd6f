"""Several maps on one common subset: tests between pairs, shared errors, and rank shifts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import bdtr

from elnas.errors import ElnasError
from elnas.evaluate.maps import ScoredMap
from elnas.evaluate.score import Score, score_maps
from elnas.evaluate.splits import Split
from elnas.records import Frozen
from elnas.scene.schema import ClassInfo

MAIN_CONFUSIONS = 5


class Confusion(Frozen):
    truth: int
    predicted: int  # -1 is a blank
    share: float  # of the errors in question


class Pair(Frozen):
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
    missed_by: tuple[int, ...]  # pixels that 0, 1, ... all maps get wrong
    mean_overlap: float | None
    confusions: tuple[Confusion, ...]  # where all are wrong


class Shift(Frozen):
    name: str
    macro_f1: float
    rank: float
    other_macro_f1: float
    other_rank: float


class ProtocolShift(Frozen):
    maps: tuple[Shift, ...]
    mean_drop: float  # Macro-F1 under the other protocol, less this one's
    largest_shift: float
    spearman: float | None


class Comparison(Frozen):
    pixels: int  # in the common subset
    test_pixels: int
    radius: int | None  # that the subset is admissible for; None where all test pixels are used
    scores: dict[str, Score]
    pairs: tuple[Pair, ...]
    shared: SharedErrors
    versus: ProtocolShift | None = None


def compare_maps(
    maps: Mapping[str, ScoredMap],
    split: Split,
    classes: Sequence[ClassInfo],
    all_pixels: bool = False,
    background: int | None = None,
) -> Comparison:
    """Score on the test pixels that are admissible for the largest radius among the maps."""
    radius = max(item.radius or 0 for item in maps.values())
    distance = next(iter(maps.values())).pixels.distance
    common = distance > (-1 if all_pixels else 2 * radius)
    if not common.any():
        raise ElnasError(
            f"No test pixel lies {2 * radius + 1} or more from training, as radius {radius} needs. "
            "Use a disjoint split, or pass --all-pixels for scores that leak."
        )
    maps = {name: replace(item, pixels=item.pixels[common]) for name, item in maps.items()}
    pairs = [_pair(maps, *names) for names in combinations(maps, 2)]
    adjusted = holm([pair.p for pair in pairs])
    misses = np.sum([item.pixels.wrong for item in maps.values()], axis=0)
    return Comparison(
        pixels=common.sum(),
        test_pixels=len(common),
        radius=None if all_pixels else radius,
        scores={name: score_maps([m], [split], classes, background) for name, m in maps.items()},
        pairs=tuple(
            p.model_copy(update={"p_holm": q}) for p, q in zip(pairs, adjusted, strict=True)
        ),
        shared=SharedErrors(
            missed_by=np.bincount(misses, minlength=len(maps) + 1).tolist(),
            mean_overlap=np.mean([pair.error_overlap for pair in pairs]) if pairs else None,
            confusions=_confusions(list(maps.values()), misses == len(maps)),
        ),
    )


def mcnemar(only_first: int, only_second: int) -> float:
    return min(1.0, 2 * bdtr(min(only_first, only_second), only_first + only_second, 0.5))


def holm(p: Sequence[float]) -> list[float]:
    order = np.argsort(p)
    stepped = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()


def protocol_shift(own: Mapping[str, float], other: Sequence[float]) -> ProtocolShift:
    """Compare the models' Macro-F1 with that of the same models, in order, under another split."""
    from scipy import stats

    values = list(own.values())
    ranks, other_ranks = (stats.rankdata(np.negative(scores)) for scores in (values, other))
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


def _pair(maps: Mapping[str, ScoredMap], first: str, second: str) -> Pair:
    a, b = maps[first].pixels.wrong, maps[second].pixels.wrong
    only_first, only_second = int((b & ~a).sum()), int((a & ~b).sum())
    pad = 0 if only_first and only_second else 0.5  # Haldane's correction keeps the ratio finite
    p = mcnemar(only_first, only_second)
    return Pair(
        first=first,
        second=second,
        only_first_right=only_first,
        only_second_right=only_second,
        odds_ratio=(only_first + pad) / (only_second + pad),
        p=p,
        p_holm=p,
        error_overlap=(a & b).sum() / max((a | b).sum(), 1),
        confusions=_confusions([maps[first], maps[second]], a & b),
    )


def _confusions(maps: Sequence[ScoredMap], where: np.ndarray) -> tuple[Confusion, ...]:
    counts: Counter[tuple[int, int]] = Counter()
    for pixels in (item.pixels[where] for item in maps):
        counts.update(zip(pixels.truth.tolist(), pixels.predicted.tolist(), strict=True))
    return tuple(
        Confusion(truth=truth, predicted=predicted, share=count / counts.total())
        for (truth, predicted), count in counts.most_common(MAIN_CONFUSIONS)
    )
