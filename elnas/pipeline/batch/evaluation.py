"""Scores several maps as one, and each by itself."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.evaluate.leakage.verdict import evidence_from_tags, pooled
from elnas.evaluate.scores.maps import ClassMap, MapReading, check_same_classes
from elnas.evaluate.scores.metrics import confusion_matrix, matrix_scores
from elnas.evaluate.scores.score import Score, score_arrays
from elnas.evaluate.splits import TEST, Split, read_split
from elnas.pipeline.batch.pairing import Pair, list_maps, pair_labels
from elnas.pipeline.fitting.dataset import one_role
from elnas.pipeline.scoring import LabelSource
from elnas.progress import log, track
from elnas.records import Frozen
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.base import Grid
from elnas.scene.labels.raster.id_raster import NoOverlapError
from elnas.scene.labels.raster.nearest import ids_on
from elnas.scene.labels.raster.stripwise import class_index, strips
from elnas.scene.labels.reading import Labels, describe_classes, read_label_maps
from elnas.scene.labels.sources import open_labels
from elnas.scene.labels.vector.drawings import is_drawing
from elnas.scene.mosaic.neighbours import any_overlap
from elnas.scene.opening import open_map
from elnas.scene.options import LabelOptions


class MapScore(Frozen):
    """One map's own scores, which are None if it has no test pixels."""

    map: Path
    pixels: int
    macro_f1: float | None = None
    oa: float | None = None
    aa: float | None = None
    kappa: float | None = None


class BatchScore(Score):
    """The score over the test pixels of all maps, and each map's own."""

    maps: tuple[MapScore, ...]


def evaluate_maps(
    maps: Sequence[Path | str],
    labels: Path | str,
    meaning: LabelOptions | None = None,
    reading: MapReading | None = None,
    joining: JoinOptions | None = None,
) -> BatchScore:
    """Return the score of several maps.

    Args:
        maps: Any tool's class maps, or folders of them.
        labels: One file for all maps, a folder with a file named after each, or a CSV list of
            scenes and labels. Of a list with roles, only the test scenes are scored.
        meaning: How to read the labels.
        reading: What another tool's maps do not say about themselves.
        joining: What makes an object, where the labels have a background class.
    """
    meaning = meaning or LabelOptions()
    reading = reading or MapReading()
    if joining and meaning.background is None:
        refuse_unused(joining.model_fields_set, "without ", Option("background"))
    pairs = pair_labels(list_maps([Path(path) for path in maps]), Path(labels))
    pairs, truths = _read_labels(pairs, meaning)
    if all(truth.ids.max() < 0 for truth in truths):
        raise ElnasError(f"{labels} has no labelled pixel on any map. Check its place and CRS.")
    background = truths[0].background
    classes = describe_classes(truths, background)
    ids = np.array([item.id for item in classes])
    predicted = []
    splits = []
    evidence = []
    first = None
    for pair, truth in track(zip(pairs, truths, strict=True), "Reading the maps", len(pairs)):
        split = read_split(pair.split, truth) if pair.split else one_role(truth, TEST)
        with open_map(pair.map, truth.grid) as raster:
            class_map = ClassMap(raster, truth, reading, ids)
            class_map.point_out_shift(split)
            predicted.append(np.concatenate([class_map[rows] for rows in strips(truth.grid.shape)]))
        first = first or class_map
        check_same_classes([first, class_map], truth)
        splits.append(split)
        if (split.roles == TEST).any():
            evidence.append(evidence_from_tags(class_map.tags, split, reading.radius))
    score = score_arrays(
        [truth.ids for truth in truths],
        predicted,
        classes,
        folds=[splits],
        background=background,
        joining=joining,
        evidence=pooled(evidence),
    )
    own = [_own_score(*parts, ids) for parts in zip(pairs, truths, splits, predicted, strict=True)]
    return BatchScore(**dict(score), maps=tuple(own))


def _read_labels(pairs: Sequence[Pair], meaning: LabelOptions) -> tuple[list[Pair], list[Labels]]:
    """Return the pairs whose labels reach their map, and those labels, with one id for a class."""
    is_shared = len({pair.labels for pair in pairs}) == 1
    grids: dict[Pair, Grid | None] = {}
    known: dict[int, str] = {}
    for pair in pairs:
        grid, names = LabelSource(pair.labels, meaning).place_on(pair.map, is_map=True)
        known = known or names
        if not (is_shared and _misses(pair.labels, grid)):
            grids[pair] = grid
    if len(grids) < len(pairs):
        log.warning(
            f"{len(pairs) - len(grids):,} maps lie outside {pairs[0].labels}, and are left out."
        )
    if is_shared and len(grids) > 1 and any_overlap(list(grids.values())):
        log.warning(
            "The maps overlap, so a label may count once for each. To count it once, score their "
            "mosaic; to rank models, use elnas compare."
        )
    sources = [(pair.labels, grid) for pair, grid in grids.items()]
    return list(grids), read_label_maps(sources, meaning, known, "the map")


def _misses(labels: Path, grid: Grid | None) -> bool:
    """Return whether a raster of labels lies elsewhere than the grid."""
    if grid and not is_drawing(labels):
        with open_labels(labels) as raster:
            try:
                ids_on(raster, grid)
            except NoOverlapError:
                return True
    return False


def _own_score(
    pair: Pair, truth: Labels, split: Split, predicted: np.ndarray, ids: np.ndarray
) -> MapScore:
    tested = split.roles == TEST
    if not tested.any():
        return MapScore(map=pair.map, pixels=0)
    indices = class_index(truth.ids[tested], ids), class_index(predicted[tested], ids)
    matrix = confusion_matrix(*indices, len(ids))
    return MapScore(map=pair.map, pixels=matrix.sum(), **matrix_scores(matrix))
