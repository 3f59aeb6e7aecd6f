"""Folds for cross-validation, whose training windows never overlap their test windows.

Each labelled pixel gets the number of the fold that tests it. Several strategies are tried,
from the largest unit down. The first one wins that scores as many classes as any does, and leaves
them nearly as many training pixels and as even a share of test pixels in every fold.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.leakage.overlaps import SceneOverlaps
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.evaluate.splits.assignment import (
    BLOCKS,
    WHOLE_SCENES,
    assign_to_folds,
    check_unit,
    describe_objects,
)
from elnas.evaluate.splits.buffers import Buffers
from elnas.evaluate.splits.coarse import CoarseMaps
from elnas.evaluate.splits.holdout_units import CROWDED, LabelledPoints

MAX_FOLDS = 255
MAX_CELLS = 1_000_000  # larger maps are split on a coarser grid
MAX_TRIES = 6  # per strategy
EFFORT = 2_000_000  # the budget of pixels over all tries of a strategy
MIN_COST = 10_000  # pixels that any map counts as, however small
MAX_OBJECT = 0.75  # of its class; a larger one is cut, and no fold should test more
GOOD_ENOUGH = 0.8  # of the best quality is enough for a larger unit to be held out
SPECTRA = "spectra of the same table, with neighbouring rows kept together where they can be"


class Folding(NamedTuple):
    numbers: list[np.ndarray]  # for each map, the fold that tests a pixel, from 1; 0 for none
    held_out: str
    scored: int  # classes
    lopsided: int  # classes that are tested almost wholly in one fold
    quality: float


def make_folds(
    maps: Sequence[np.ndarray],
    radius: int,
    folds: int = 3,
    seed: int = 0,
    unit: str = "auto",
    shared: SceneOverlaps | None = None,
) -> list[list[Split]]:
    """Return the folds of a cross-validation, each as one split for every map.

    A labelled pixel is tested in at most one fold. In the others it trains, unless it lies within
    2r of a pixel that is tested there. Every class trains in every fold; if necessary, some of its
    pixels are never tested. A fold without test pixels is left out, so there may be fewer.
    `unit` is "scene", "object", "chunk", or "auto" for the largest that works.
    """
    if not 2 <= folds <= MAX_FOLDS:
        raise ElnasError(f"Cross-validation takes 2 to {MAX_FOLDS} folds, not {folds}.")
    check_unit(unit, len(maps))
    buffers = Buffers(maps, radius, shared or SceneOverlaps())
    coarse = CoarseMaps(maps, radius, MAX_CELLS)
    trial = buffers if coarse.factor == 1 else Buffers(coarse.maps, coarse.radius, SceneOverlaps())
    chosen = _choose(trial, folds, unit, np.random.default_rng(seed))
    numbers = chosen.numbers
    if coarse.factor > 1:
        numbers = coarse.enlarge(numbers)
        buffers.settle(numbers, folds)
    held_out = chosen.held_out
    if all(ids.shape[1] == 1 for ids in maps) and not held_out.startswith(WHOLE_SCENES):
        held_out = SPECTRA
    settings = {
        "protocol": "folds",
        "radius": str(radius),
        "seed": str(seed),
        "held_out": held_out,
    }
    made = []
    for fold in range(1, folds + 1):
        tested = [part == fold for part in numbers]
        if any(mask.any() for mask in tested):
            pairs = zip(buffers.trainable(tested), tested, strict=True)
            roles = [train * np.uint8(TRAIN) + test * np.uint8(TEST) for train, test in pairs]
            made.append([Split(part, settings) for part in roles])
    return made


def _choose(buffers: Buffers, folds: int, unit: str, rng: np.random.Generator) -> Folding:
    points = LabelledPoints(buffers.distinct_maps(), buffers.radius)
    cost = sum(max(ids.size, MIN_COST) for ids in buffers.maps)
    tries = int(np.clip(EFFORT // cost, 1, MAX_TRIES))
    kinds = ["scene", "object", "chunk"] if len(buffers.maps) > 1 else ["object", "chunk"]
    best_of_kinds = []
    for kind in kinds if unit == "auto" else [unit]:
        count = min(folds, max(len(np.unique(points.scenes)), 2)) if kind == "scene" else folds
        attempts = (
            _attempt(buffers, points, units, held_out, count, rng)
            for _ in range(tries)
            for units, held_out in _candidate_units(kind, points, count, buffers.radius, rng)
        )
        best_of_kinds.append(max(attempts, key=lambda a: (a.scored, -a.lopsided, a.quality)))
    most_scored = max(item.scored for item in best_of_kinds)
    complete = [item for item in best_of_kinds if item.scored == most_scored]
    tolerated = min(item.lopsided for item in complete) + most_scored // 10
    even = [
        item
        for item in complete
        if item.lopsided <= tolerated or item.held_out.startswith(WHOLE_SCENES)
    ]
    good_enough = GOOD_ENOUGH * max(item.quality for item in even)
    return next(item for item in even if item.quality >= good_enough)


def _candidate_units(
    kind: str, points: LabelledPoints, folds: int, radius: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, str]]:
    """Yield units of this kind, each with a description of what it holds out."""
    classes = points.classes.max() + 1
    if kind == "scene":
        yield points.scenes, WHOLE_SCENES
    elif kind == "object":
        yield points.islands(), describe_objects(classes, 0)
        yield points.split_islands(folds, True, rng), describe_objects(classes, 0)
        units, cut = points.objects(folds, MAX_OBJECT, rng)
        yield units, describe_objects(classes - cut, cut)
    else:
        units, cut = points.objects(folds, CROWDED / folds, rng)
        yield units, describe_objects(classes - cut, cut)
        yield points.split_islands(folds, False, rng), BLOCKS
        yield points.bands(folds, rng), BLOCKS
        smallest = max(6 * radius, int(np.sqrt(len(points.places) / (10 * folds))), 4)
        for side in (smallest, 2 * smallest):
            yield points.blocks(side, rng), BLOCKS


def _attempt(
    buffers: Buffers,
    points: LabelledPoints,
    units: np.ndarray,
    held_out: str,
    folds: int,
    rng: np.random.Generator,
) -> Folding:
    """Assign the units to the folds, and rate the result from 0 to 1.

    The square root gives training pixels diminishing returns, and the worst class counts extra.
    """
    numbers = points.paint(assign_to_folds(units, points.classes, folds, rng)[units])
    training, tested = buffers.settle(numbers, folds)
    even_share = buffers.sizes / folds
    trains = np.sqrt(np.minimum(training / (buffers.sizes - even_share), 1)).mean(0)
    balance = np.minimum(tested / even_share, 1).mean(0)
    is_scored = tested.any(0)
    per_class = (0.6 * trains + 0.4 * balance)[is_scored]
    quality = 0.75 * per_class.mean() + 0.25 * per_class.min() if is_scored.any() else 0.0
    if held_out == WHOLE_SCENES and tested.sum() < buffers.sizes.sum():
        held_out += ", except pixels that a rare class needs for training"
    lopsided = np.count_nonzero(tested.max(0) > MAX_OBJECT * buffers.sizes)
    return Folding(numbers, held_out, int(is_scored.sum()), int(lopsided), float(quality))
