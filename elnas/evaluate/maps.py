"""Any tool's class map, read for scoring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field

from elnas.errors import ElnasError
from elnas.evaluate.audit import distance_to
from elnas.evaluate.metrics import Pixels
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.progress import log
from elnas.records import Frozen
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.envi import NAMES_KEY
from elnas.scene.formats.writing import RADIUS_KEY, SPLIT_KEY
from elnas.scene.labels.reading import Labels, read_ids
from elnas.scene.opening import open_raster

SMALLEST_BLOCK = 16
MOST_BLOCKS = 2500


class MapReading(Frozen):
    model_config = ConfigDict(title="Other tools' maps")

    radius: int | None = Field(
        None, ge=0, description="How far the model looks, in pixels, if its map does not say."
    )
    id_offset: int = Field(0, ge=-(2**30), le=2**30, description="Add this to the map's ids.")
    ranked_ids: bool = Field(
        False, description="The map counts the labels' classes in order, from 0 after the offset."
    )


@dataclass(frozen=True)
class ScoredMap:
    """A map with its test pixels, and what it says of its model."""

    ids: np.ndarray  # the whole map, in the labels' ids
    pixels: Pixels
    radius: int | None
    trained_on: list[str] | None  # split hashes; None for another tool's map


def read_map(
    source: Path | str,
    labels: Labels,
    split: Split,
    reading: MapReading | None = None,
    confidence: Path | None = None,
) -> ScoredMap:
    reading, tested = reading or MapReading(), split.roles == TEST
    ids, meta = read_ids(source, labels.grid, keep_zero=True)
    if NAMES_KEY in meta.tags:
        ids[ids == meta.nodata] = -1
    else:
        classes = np.unique(labels.ids[labels.ids >= 0])
        _point_out_shift(source, ids[tested], labels.ids[tested], classes, reading)
        ids = _mend(ids, classes, reading)
    side = max(SMALLEST_BLOCK, int(np.sqrt(ids.size / MOST_BLOCKS)))
    rows, cols = np.nonzero(tested)
    pixels = Pixels(
        labels.ids[tested],
        ids[tested],
        _confidence(confidence, labels)[tested] if confidence else np.full(len(rows), np.nan),
        rows // side * ids.shape[1] + cols // side,
        distance_to(split.roles == TRAIN)[tested],
    )
    stated = meta.tags.get(RADIUS_KEY, "")
    radius = int(stated) if stated.isdecimal() else reading.radius
    return ScoredMap(
        ids, pixels, radius, meta.tags[SPLIT_KEY].split() if SPLIT_KEY in meta.tags else None
    )


def _mend(predicted: np.ndarray, classes: np.ndarray, reading: MapReading) -> np.ndarray:
    moved = np.where(predicted < 0, -1, predicted + reading.id_offset)
    if not reading.ranked_ids:
        return moved
    return np.where((moved >= 0) & (moved < len(classes)), classes[moved % len(classes)], -1)


def _point_out_shift(
    source: object, predicted: np.ndarray, truth: np.ndarray, classes: np.ndarray, given: MapReading
) -> None:
    options = {
        "--id-offset 1": MapReading(id_offset=1),
        "--id-offset -1": MapReading(id_offset=-1),
        "--ranked-ids": MapReading(ranked_ids=True),
        "--ranked-ids --id-offset -1": MapReading(id_offset=-1, ranked_ids=True),
    }
    right = {name: np.sum(_mend(predicted, classes, r) == truth) for name, r in options.items()}
    best = max(right, key=right.__getitem__)
    if right[best] > np.sum(_mend(predicted, classes, given) == truth) + 0.2 * len(truth):
        log.warning(
            f"The ids of {source} look shifted: with {best}, {right[best] / len(truth):.0%} of the "
            "test pixels would be right."
        )


def _confidence(source: Path, labels: Labels) -> np.ndarray:
    with open_raster(source, OpenHints("map", grid=labels.grid.shape)) as raster:
        values = raster.read()[:, :, 0].astype(np.float32)
        values[values == raster.meta.nodata] = np.nan
    if values.shape != labels.grid.shape or (values < 0).any() or (values > 1.001).any():
        raise ElnasError(f"{source} should hold values from 0 to 1 on a {labels.grid.shape} grid.")
    return values
