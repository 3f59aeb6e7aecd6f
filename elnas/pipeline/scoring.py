"""Splits, audits, scores and comparisons, from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.audit import Audit, audit_split
from elnas.evaluate.compare import Comparison, compare_maps, protocol_shift
from elnas.evaluate.maps import MapReading, ScoredMap, read_map
from elnas.evaluate.metrics import headline
from elnas.evaluate.nearest_neighbour import Probe, probe_split
from elnas.evaluate.score import Score, score_maps
from elnas.evaluate.splits import (
    DEFAULT_RADIUS,
    TEST,
    Split,
    SplitOptions,
    from_masks,
    read_split,
    write_split,
)
from elnas.evaluate.splits.protocols import make_splits, random_twin
from elnas.files import check_outputs, write_atomic
from elnas.pipeline.data import log_classes, scene_grid
from elnas.pipeline.infer import distinct_names
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.writing import Raster, output_files, write_raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.reading import Labels, describe_classes, read_labels
from elnas.scene.labels.vectors import is_drawing
from elnas.scene.opening import input_files, open_raster
from elnas.scene.options import LabelOptions, ReadOptions


class LabelSource(NamedTuple):
    """Labels, and what it takes to read them. Drawn labels get their grid from `scene`."""

    labels: Path
    meaning: LabelOptions = LabelOptions()
    scene: Path | None = None
    read: ReadOptions = ReadOptions()

    def load(self, like: Path | None = None) -> Labels:
        """Without a scene, the labels go on the grid of the raster `like`, if it has a place."""
        grid = scene_grid(self.scene, self.labels, self.read) if self.scene else None
        if grid is None and like:
            with open_raster(like, OpenHints("map")) as raster:
                if is_drawing(self.labels) or raster.grid.transform:
                    grid = raster.grid
        labels = read_labels(self.labels, grid, self.meaning)
        if not (labels.ids >= 0).any():
            raise ElnasError(
                f"{self.labels} holds no labelled pixel. 0 and nodata mean unlabelled."
            )
        return labels

    def files(self, *more: Path | None) -> list[Path]:
        named = (self.labels, self.scene, self.meaning.class_names, *more)
        return [file for source in named if source for file in input_files(source)]


def split_labels(
    truth: LabelSource,
    output: Path,
    options: SplitOptions | None = None,
    twin_of: Path | None = None,
    overwrite: bool = False,
) -> tuple[Split, Labels]:
    options = options or SplitOptions()
    check_outputs(output_files(output), truth.files(twin_of), overwrite)
    labels = truth.load(twin_of)
    log_classes(describe_classes([labels], truth.meaning.background), [labels])
    if twin_of:
        split = random_twin(labels.ids, read_split(twin_of, labels), options.seed)
    else:
        split = make_splits([labels.ids], options)[0]
    write_split(output, split, labels)
    return split, labels


def split_from_masks(
    train: LabelSource, test: Path, val: Path | None, output: Path, overwrite: bool = False
) -> tuple[Split, Labels]:
    """Write the split, and the joined labels as `OUTPUT.labels.tif`."""
    joined = output.with_suffix(".labels.tif")
    check_outputs([*output_files(output), joined], train.files(test, val), overwrite)
    first = train.load()
    others = [path and read_labels(path, first.grid, train.meaning) for path in (test, val)]
    split, labels = from_masks(first, *others)  # type: ignore[arg-type]
    legend = Legend(describe_classes([labels], train.meaning.background))
    write_raster(
        joined, Raster(labels.grid, legend), np.where(labels.ids < 0, legend.nodata, labels.ids)
    )
    write_split(output, split, labels)
    return split, labels


def role_counts(split: Split, labels: Labels) -> dict[int, list[int]]:
    """Each class's training, validation and test pixels."""
    keys, index = np.unique(labels.ids[labels.ids >= 0], return_inverse=True)
    counts = np.bincount(4 * index + split.roles[labels.ids >= 0], minlength=4 * len(keys))
    return dict(zip(keys.tolist(), counts.reshape(-1, 4)[:, 1:].tolist(), strict=True))


def audit(
    split_path: Path, truth: LabelSource, radius: int | None = None
) -> tuple[Audit, Probe | None]:
    """At the radius that the split was made for, else 4. The spectral probe needs the scene."""
    labels = truth.load(split_path)
    split = read_split(split_path, labels)
    radius = int(split.settings.get("radius", DEFAULT_RADIUS)) if radius is None else radius
    found = audit_split(labels.ids, split, radius)
    probe = probe_split(truth.scene, truth.read, labels.ids, split, radius) if truth.scene else None
    return found, probe


def evaluate(
    map_path: Path,
    truth: LabelSource,
    split_path: Path | None = None,
    reading: MapReading | None = None,
    confidence: Path | None = None,
) -> Score:
    """Score the split's test pixels, or without a split every labelled pixel."""
    labels = truth.load(map_path)
    split = _tested(split_path, labels) if split_path else Split((labels.ids >= 0) * np.uint8(TEST))
    scored, background = (
        read_map(map_path, labels, split, reading, confidence),
        truth.meaning.background,
    )
    return score_maps([scored], [split], describe_classes([labels], background), background)


def compare(
    maps: Sequence[Path],
    truth: LabelSource,
    split_path: Path,
    reading: MapReading | None = None,
    confidences: Sequence[Path] = (),
    all_pixels: bool = False,
    versus: Sequence[Path] = (),
    versus_split: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
) -> Comparison:
    """`versus` holds the same models' maps, in order, from `versus_split`: the other protocol."""
    for name, given in (("--confidence", confidences), ("--versus", versus)):
        if len(given) not in (0, len(maps)):
            raise ElnasError(f"There are {len(maps)} maps, so give {name} {len(maps)} times.")
    if bool(versus) != bool(versus_split):
        raise ElnasError("--versus and --versus-split go together.")
    if len(set(maps)) < len(maps):
        raise ElnasError("A map is listed twice.")
    inputs = truth.files(split_path, versus_split, *maps, *confidences, *versus)
    check_outputs(filter(None, [report]), inputs, overwrite)
    labels, background = truth.load(maps[0]), truth.meaning.background
    split, classes = _tested(split_path, labels), describe_classes([labels], background)
    named = dict(zip(distinct_names(maps), maps, strict=True))
    scored: dict[str, ScoredMap] = {
        name: read_map(path, labels, split, reading, confidences[i] if confidences else None)
        for i, (name, path) in enumerate(named.items())
    }
    result = compare_maps(scored, split, classes, all_pixels, background)
    if versus_split:
        other = _tested(versus_split, labels)
        theirs = [
            headline(read_map(p, labels, other, reading).pixels, False).macro_f1 for p in versus
        ]
        own = {name: score.macro_f1 for name, score in result.scores.items()}
        result = result.model_copy(update={"versus": protocol_shift(own, theirs)})
    if report:
        from elnas.report.pages import comparison_page
        from elnas.report.pictures import ScenePictures

        ground = ScenePictures(truth.scene, truth.read, labels, split, classes)
        write_atomic(
            report, comparison_page(result, ground, {name: m.ids for name, m in scored.items()})
        )
    return result


def _tested(path: Path, labels: Labels) -> Split:
    split = read_split(path, labels)
    if not (split.roles == TEST).any():
        raise ElnasError(f"{path} has no test pixels, which it would mark with 3.")
    return split
