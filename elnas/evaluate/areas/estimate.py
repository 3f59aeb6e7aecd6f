"""Estimates a map's class areas and accuracy, and lists the assumptions."""

import math
from typing import Literal

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.areas.design import MIN_POINTS
from elnas.evaluate.areas.estimators import StratifiedSample
from elnas.evaluate.areas.reference import ADVICE, Reference
from elnas.evaluate.areas.strata import Strata
from elnas.progress import log
from elnas.records import Frozen

MAX_UNSAMPLED = 0.05  # of the map, in strata without a point
CLUMPED = 0.3  # share of adjacent points, above what chance explains

ASSUMPTIONS = (
    "The points were drawn at random within each class of this map, or over the whole map, and "
    "none was moved or added by choice.",
    "Their classes are true, were found without looking at the map, and did not train its model.",
    "The areas cover the pixels that have data, and each pixel is wholly of one class.",
)


class ClassArea(Frozen):
    """One class's true area and accuracy. An interval is half the width of the 95% interval.

    Areas in m² are None where the map is not georeferenced. An accuracy is None for a class
    that was never mapped (user's) or never found (producer's).
    """

    id: int
    name: str
    area_m2: float | None
    interval_m2: float | None
    paper_interval_m2: float | None  # the same unless `widened`
    mapped_m2: float | None
    share: float  # of the map's area
    share_interval: float
    paper_share_interval: float
    widened: bool  # whether the sample is too thin for the paper's interval
    mapped_share: float
    mapped_pixels: int
    points: int  # that lie where the map has this class
    users_accuracy: float | None
    users_interval: float | None
    producers_accuracy: float | None
    producers_interval: float | None


class AreaEstimate(Frozen):
    """Estimates for a whole map from a random sample.

    The two matrices have the map's classes down and the true ones across, in the order of `areas`.
    Where the map has "unknown" pixels, they have one more row for those.
    """

    format: Literal["elnas-areas"] = "elnas-areas"
    version: Literal[1] = 1

    areas: tuple[ClassArea, ...]
    oa: float
    oa_interval: float
    error_matrix: list[list[float]]  # shares of the map's area
    counts: list[list[int]]  # points
    points: int
    total_m2: float | None
    total_pixels: int
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]


def estimate(strata: Strata, reference: Reference) -> AreaEstimate:
    """Return the estimates for a map from its reference sample."""
    ids = sorted({*strata.sizes} - {strata.unknown} | reference.true_ids)
    rows: list[int | None] = [None if key == strata.unknown else key for key in ids]
    if strata.unknown in strata.sizes:
        rows.append(strata.unknown)
    counts = np.zeros((len(rows), len(ids)), int)
    for (mapped, true), size in reference.counts.items():
        counts[rows.index(mapped), ids.index(true)] = size
    pixels = np.zeros(len(rows), int)
    weights = np.zeros(len(rows))
    total = sum(stratum.area for stratum in strata.sizes.values())
    for key, stratum in strata.sizes.items():
        pixels[rows.index(key)] = stratum.pixels
        weights[rows.index(key)] = stratum.area / total
    points = {key: int(counts[rows.index(key)].sum()) for key in strata.sizes}
    warnings = [
        *_check_sparse_strata(strata, points, total),
        *_sample_warnings(strata, reference, points),
    ]
    for warning in warnings:
        log.warning(warning)

    sample = StratifiedSample(counts, weights)
    shares = sample.areas()
    intervals = sample.area_intervals()
    users = sample.users_accuracy()
    producers = sample.producers_accuracy()
    overall = sample.overall_accuracy()
    in_m2 = strata.pixel_areas.in_m2
    areas = [
        ClassArea(
            id=key,
            name=reference.names.get(key) or strata.name(key),
            area_m2=shares.value[index] * total if in_m2 else None,
            interval_m2=intervals[index] * total if in_m2 else None,
            paper_interval_m2=shares.interval[index] * total if in_m2 else None,
            mapped_m2=weights[index] * total if in_m2 else None,
            share=shares.value[index],
            share_interval=intervals[index],
            paper_share_interval=shares.interval[index],
            widened=bool(intervals[index] > shares.interval[index]),
            mapped_share=weights[index],
            mapped_pixels=pixels[index],
            points=counts[index].sum(),
            users_accuracy=_number(users.value[index]),
            users_interval=_number(users.interval[index]),
            producers_accuracy=_number(producers.value[index]),
            producers_interval=_number(producers.interval[index]),
        )
        for index, key in enumerate(ids)
    ]
    return AreaEstimate(
        areas=tuple(areas),
        oa=float(overall.value),
        oa_interval=float(overall.interval),
        error_matrix=sample.matrix.tolist(),
        counts=counts.tolist(),
        points=counts.sum(),
        total_m2=total if in_m2 else None,
        total_pixels=pixels.sum(),
        assumptions=(*ASSUMPTIONS, strata.pixel_areas.assumption),
        warnings=tuple(warnings),
    )


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value


def _check_sparse_strata(strata: Strata, points: dict[int, int], total: float) -> list[str]:
    """Return warnings about strata with too few points. Raise if a large one has none."""
    warnings = []
    if empty := [key for key, count in points.items() if not count]:
        share = sum(strata.sizes[key].area for key in empty) / total
        text = f"No point lies in the {share:.2%} of the map that is {_listing(strata, empty)}."
        if share > MAX_UNSAMPLED:
            raise ElnasError(
                f"{text} That area cannot be estimated. Fill in more points, or draw a sample "
                "with elnas sample, which covers every class."
            )
        warnings.append(f"{text} That area counts as mapped, and widens every interval.")
    if single := [key for key, count in points.items() if 0 < count < MIN_POINTS]:
        warnings.append(
            f"Only one point lies in {_listing(strata, single)}. One point has no variance, so the "
            "intervals assume the largest possible one."
        )
    return warnings


def _sample_warnings(strata: Strata, reference: Reference, points: dict[int, int]) -> list[str]:
    """Return a warning for each assumption of the estimators that the sample may violate."""
    warnings = []
    if reference.blank:
        warnings.append(
            f"Points without a class are left out: {reference.blank:,}. If they were the hard "
            "ones, the map is worse than it seems."
        )
    if reference.off_map:
        warnings.append(f"Points on nodata or beyond the map are left out: {reference.off_map:,}.")
    if foreign := sorted(reference.true_ids - strata.class_ids):
        names = ", ".join(repr(reference.names.get(key) or strata.name(key)) for key in foreign)
        warnings.append(f"The map has no such class as {names}, so those points count as errors.")
    by_chance = sum(count**2 / strata.sizes[key].pixels for key, count in points.items())
    if reference.adjacent - by_chance > CLUMPED * sum(points.values()):
        warnings.append(
            "The points lie in clumps, as drawn patches do. If they are not a random sample, these "
            f"figures do not hold. {ElnasError(*ADVICE)}"
        )
    return warnings


def _listing(strata: Strata, ids: list[int]) -> str:
    return ", ".join(repr(strata.name(key)) for key in ids)
