"""Splits, audits, scores and comparisons, from files or arrays."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.evaluate.leakage.audit import Audit, audit_split
from elnas.evaluate.leakage.nearest_neighbour import NearestNeighbourScore, probe_split
from elnas.evaluate.leakage.verdict import evidence_from_tags
from elnas.evaluate.scores.comparison import Candidate, Comparison, compare_maps, protocol_shift
from elnas.evaluate.scores.maps import (
    ClassMap,
    ConfidenceMap,
    MapReading,
    check_same_classes,
    class_names,
)
from elnas.evaluate.scores.score import Score, score_arrays
from elnas.evaluate.splits import (
    DEFAULT_RADIUS,
    TEST,
    VAL,
    Split,
    SplitOptions,
    read_split,
    write_split,
)
from elnas.evaluate.splits.fixed_masks import split_by_masks
from elnas.evaluate.splits.protocols import make_splits, random_twin
from elnas.files import FileSet, write_atomic
from elnas.pipeline.batch.listing import distinct_names
from elnas.pipeline.fitting.dataset import one_role
from elnas.pipeline.fitting.label_loading import log_classes, scene_grid
from elnas.pipeline.output.claims import claim_outputs, files_of
from elnas.runtime.objects.options import JoinOptions
from elnas.scene.base import Grid
from elnas.scene.formats.writers.create import create_raster, output_files
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.labels.names import BACKGROUND, real_names
from elnas.scene.labels.raster.stripwise import strips
from elnas.scene.labels.reading import Labels, describe_classes, label_files, read_label_maps
from elnas.scene.labels.vector.drawings import is_drawing
from elnas.scene.opening import SceneSource, open_map, source_name
from elnas.scene.options import LabelOptions, ReadOptions


class LabelSource(NamedTuple):
    """Labels, and the options to read them with. Drawn labels get their grid from `scene`."""

    labels: SceneSource
    meaning: LabelOptions = LabelOptions()
    scene: SceneSource | None = None
    read: ReadOptions = ReadOptions()

    def load(self, like: SceneSource | None = None, is_map: bool = False) -> Labels:
        """Return the labels.

        Args:
            like: Without a scene, the labels go on this raster's grid, if it is georeferenced.
            is_map: Whether `like` is a class map, from which drawn class names take their ids.
        """
        grid, known = (None, {}) if like is None else self.place_on(like, is_map)
        if self.scene is not None:
            grid = scene_grid(self.scene, self.labels, self.read)
        (labels,) = read_label_maps([(self.labels, grid)], self.meaning, known, "the map")
        if labels.ids.max() < 0:
            raise ElnasError(
                f"{source_name(self.labels)} holds no labelled pixel. 0 and nodata mean unlabelled."
            )
        return labels

    def place_on(self, like: SceneSource, is_map: bool) -> tuple[Grid | None, dict[int, str]]:
        """Return the grid and the class names that the labels take from a raster; see `load`."""
        with open_map(like) as raster:
            grid = raster.grid if is_drawing(self.labels) or raster.grid.transform else None
            names = class_names(raster)
        takes_names = is_map and is_drawing(self.labels) and not self.meaning.class_names
        has_names = set(real_names(names).values()) - {BACKGROUND}
        return grid, names if takes_names and has_names else {}

    def files(self, *more: SceneSource | None) -> list[Path]:
        """Return the files of the labels, the scene and these other inputs."""
        return [*label_files(self.labels), *files_of(self.scene, *self.meaning.files, *more)]


def split_labels(
    truth: LabelSource,
    output: Path | str,
    options: SplitOptions | None = None,
    twin_of: Path | str | None = None,
    overwrite: bool = False,
) -> tuple[Split, Labels]:
    """Write a split, and return it with its labels.

    Args:
        truth: The labels.
        output: The split's file.
        options: The protocol, the amounts, the radius and the seed.
        twin_of: Draw single pixels at random, as many of each class and role as this split has.
        overwrite: Replace an existing output.
    """
    options = options or SplitOptions()
    with claim_outputs(output_files(Path(output)), truth.files(twin_of), overwrite):
        labels = truth.load(twin_of)
        log_classes(describe_classes([labels], labels.background), [labels])
        if twin_of:
            split = random_twin(labels.ids, read_split(twin_of, labels), options.seed)
        else:
            (split,) = make_splits([labels.ids], options)
        write_split(Path(output), split, labels)
    return split, labels


def split_from_masks(
    train: LabelSource, test: Path, val: Path | None, output: Path, overwrite: bool = False
) -> tuple[Split, Labels]:
    """Write the split that fixed masks give, and their joined labels as `OUTPUT.labels.tif`."""
    joined = output.with_suffix(".labels.tif")
    others = {TEST: test} if val is None else {TEST: test, VAL: val}
    with claim_outputs([*output_files(output), joined], train.files(test, val), overwrite):
        first = train.load()
        meaning = train.meaning.model_copy(update={"background": first.background})
        split, labels = split_by_masks(first, others, meaning)
        legend = Legend(describe_classes([labels], first.background))
        with FileSet() as files:
            write_split(output, split, labels, files)
            with create_raster(joined, Raster(labels.grid, legend), files) as append:
                for ids in (labels.ids[rows] for rows in strips(labels.grid.shape)):
                    append(np.where(ids < 0, legend.nodata, ids).astype(legend.dtype))
    return split, labels


def audit(
    split_path: SceneSource, truth: LabelSource, radius: int | None = None
) -> tuple[Audit, NearestNeighbourScore | None]:
    """Return a split's audit and, if `truth` has the scene, its spectral probe.

    The default radius is the one that the split was made for, else 4.
    """
    labels = truth.load(split_path)
    split = read_split(split_path, labels)
    if radius is None:
        radius = int(split.settings.get("radius", DEFAULT_RADIUS))
    found = audit_split(labels.ids, split, radius)
    if truth.scene is None:
        return found, None
    return found, probe_split(truth.scene, truth.read, labels.ids, split, radius)


def evaluate(
    map_path: SceneSource,
    truth: LabelSource,
    split_path: SceneSource | None = None,
    reading: MapReading | None = None,
    confidence: SceneSource | None = None,
    joining: JoinOptions | None = None,
) -> Score:
    """Return a map's score.

    Args:
        map_path: Any tool's class map.
        truth: The labels.
        split_path: The split whose test pixels are scored; without it, every labelled pixel is.
        reading: What another tool's map does not say about itself.
        confidence: The map's confidence, from 0 to 1.
        joining: What makes an object, where the labels have a background class.
    """
    if joining and truth.meaning.background is None:
        refuse_unused(joining.model_fields_set, "without ", Option("background"))
    labels = truth.load(map_path, is_map=True)
    if split_path is None:
        split = one_role(labels, TEST)
    else:
        split = _split_with_test_pixels(split_path, labels)
    return _score(map_path, labels, split, reading, confidence, labels.background, joining)


def compare(
    maps: Sequence[Path | str],
    truth: LabelSource,
    split_path: Path | str,
    reading: MapReading | None = None,
    confidences: Sequence[Path | str] = (),
    all_pixels: bool = False,
    versus: Sequence[Path | str] = (),
    versus_split: Path | str | None = None,
    report: Path | str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Return the comparison of several maps on the test pixels that are admissible for all.

    Args:
        maps: Class maps from any tools.
        truth: The labels.
        split_path: The split that the models were trained on.
        reading: What other tools' maps do not say about themselves.
        confidences: Each map's confidence, or none.
        all_pixels: Score every test pixel, also those that leak.
        versus: The same models' maps under another protocol, in the same order.
        versus_split: That protocol's split.
        report: An HTML file to write.
        overwrite: Replace an existing report.
    """
    paths = [Path(path) for path in maps]
    for option, given in (("confidence", confidences), ("versus", versus)):
        if len(given) not in (0, len(paths)):
            raise ElnasError("Give ", Option(option), f" {len(paths)} times: once for each map.")
    if bool(versus) != bool(versus_split):
        raise ElnasError(Option("versus"), " and ", Option("versus_split"), " go together.")
    if len(set(paths)) < len(paths):
        raise ElnasError("A map is listed twice.")
    inputs = truth.files(split_path, versus_split, *paths, *confidences, *versus)
    with claim_outputs([Path(report)] if report else [], inputs, overwrite), ExitStack() as stack:
        labels = truth.load(paths[0], is_map=True)
        split = _split_with_test_pixels(split_path, labels)
        sources = zip_longest(distinct_names(paths), paths, confidences)
        candidates = {
            name: _open_candidate(path, confidence, labels, split, reading, stack)
            for name, path, confidence in sources
        }
        opened = {name: candidate.ids for name, candidate in candidates.items()}
        check_same_classes(list(opened.values()), labels)
        background = labels.background
        classes = describe_classes([labels], background)
        result = compare_maps(candidates, labels.ids, split, classes, all_pixels, background)
        if versus_split:
            other = _split_with_test_pixels(versus_split, labels)
            theirs = [_score(path, labels, other, reading).macro_f1 for path in versus]
            own = {name: score.macro_f1 for name, score in result.scores.items()}
            result = result.model_copy(update={"versus": protocol_shift(own, theirs)})
        if report:
            write_atomic(Path(report), _report(result, truth, labels, split, opened))
    return result


def _score(
    source: SceneSource,
    labels: Labels,
    split: Split,
    reading: MapReading | None,
    confidence: SceneSource | None = None,
    background: int | None = None,
    joining: JoinOptions | None = None,
) -> Score:
    with ExitStack() as stack:
        candidate = _open_candidate(source, confidence, labels, split, reading, stack)
        return score_arrays(
            [labels.ids],
            [candidate.ids],
            describe_classes([labels], background),
            folds=[[split]],
            confidence=[candidate.confidence],
            background=background,
            joining=joining,
            evidence=candidate.evidence,
        )


def _open_candidate(
    source: SceneSource,
    confidence: SceneSource | None,
    labels: Labels,
    split: Split,
    reading: MapReading | None,
    stack: ExitStack,
) -> Candidate:
    """Open a map and any confidence on the labels' grid, until the stack closes."""
    reading = reading or MapReading()
    class_map = ClassMap(stack.enter_context(open_map(source, labels.grid)), labels, reading)
    class_map.point_out_shift(split)
    evidence = evidence_from_tags(class_map.tags, split, reading.radius)
    if confidence is None:
        return Candidate(class_map, evidence)
    raster = stack.enter_context(open_map(confidence, labels.grid))
    return Candidate(class_map, evidence, ConfidenceMap(raster, labels.grid.shape))


def _split_with_test_pixels(source: SceneSource, labels: Labels) -> Split:
    split = read_split(source, labels)
    if not (split.roles == TEST).any():
        raise ElnasError(
            f"{source_name(source)} has no test pixels: expected some with the value 3."
        )
    return split


def _report(
    result: Comparison,
    truth: LabelSource,
    labels: Labels,
    split: Split,
    maps: Mapping[str, ClassMap],
) -> str:
    from elnas.report.pages import comparison_page
    from elnas.report.pictures import ScenePictures

    classes = describe_classes([labels], labels.background)
    pictures = ScenePictures(truth.scene, truth.read, labels, split, classes)
    thinned = {name: class_map.thinned(pictures.step) for name, class_map in maps.items()}
    return comparison_page(result, pictures, thinned)
