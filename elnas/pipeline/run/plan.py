"""Which pixels of a run train, and which are scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.evaluate.splits import FOLDS_KEY, TEST, TRAIN, write_split
from elnas.pipeline.fitting.cross_validation import split_into_folds
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.progress import log
from elnas.scene.formats.writers.create import write_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.legend import Legend
from elnas.scene.schema import ClassInfo

FOLD_COLORS = ((0, 70, 160), (230, 130, 0), (0, 150, 140), (150, 90, 50), (20, 20, 20))
NEVER_TESTED_COLOR = (190, 195, 200)


class RunPlan(NamedTuple):
    """The dataset that the model is fitted on, and how it is scored."""

    dataset: Dataset
    folds: Sequence[Dataset] = ()  # without any, the dataset's own test pixels are scored
    unscored: str | None = None  # why there can be no score
    caveat: str | None = None  # how the folds' models differ from the delivered one

    @property
    def tests(self) -> Sequence[Dataset]:
        """The datasets whose test pixels are scored."""
        return self.folds or [self.dataset]

    def tested(self, scene: int) -> np.ndarray:
        """Return which pixels of this scene are scored."""
        return np.logical_or.reduce([t.members[scene].split.roles == TEST for t in self.tests])

    def fold_map(self, scene: int) -> tuple[Legend, np.ndarray]:
        """Return a legend, and the fold that tests each labelled pixel of this scene, from 1."""
        never = len(self.folds) + 1
        numbers = np.where(self.dataset.members[scene].labels.ids >= 0, np.uint8(never), 0)
        entries = []
        for number, fold in enumerate(self.folds, 1):
            numbers[fold.members[scene].split.roles == TEST] = number
            color = FOLD_COLORS[(number - 1) % len(FOLD_COLORS)]
            entries.append(ClassInfo(id=number, name=f"fold {number}", color=color))
        if (numbers == never).any():
            entries.append(ClassInfo(id=never, name="never tested", color=NEVER_TESTED_COLOR))
        return Legend(tuple(entries)), numbers


def plan_run(job: Job) -> RunPlan:
    """Read the job's labels, and divide them into folds or by a split."""
    splitting = job.splitting
    if not job.cross_validates:
        dataset = load_dataset(job.sources, splitting.radius, splitting)
        is_given = any(entry.has_roles for entry in job.sources.entries())
        if is_given or splitting.protocol == "random":
            reason = None if len(dataset.ids(TEST)) else "The split has no test pixels."
            return RunPlan(dataset, unscored=reason)
        reason = _too_few_tested(dataset, [dataset])
        return RunPlan(dataset.all_training() if reason else dataset, unscored=reason)
    dataset = load_dataset(job.sources, splitting.radius)
    if not job.fold_count:
        return RunPlan(dataset, unscored="It was skipped, since 0 folds were asked for.")
    folds = _folds(job, dataset, 0)
    if reason := _too_few_tested(dataset, folds):
        return RunPlan(dataset, unscored=reason)
    if len(folds) < job.fold_count:
        log.info(
            f"The labels give {len(folds)} folds that are far enough apart, not {job.fold_count}."
        )
    return RunPlan(dataset, folds)


def with_folds_for(job: Job, plan: RunPlan, radius: int) -> RunPlan:
    """Return the plan whose folds lie far enough apart for a model that reads this far.

    Where the labels are too close for that, the folds' models get the longest reach that fits.
    """
    if not plan.folds or radius <= plan.dataset.radius:
        return plan
    reach = radius
    while reach > plan.dataset.radius:
        folds = _folds(job, plan.dataset, reach)
        if _is_nearly_as_good(folds, plan.folds):
            plan = plan._replace(folds=folds)
            break
        reach //= 2
    if reach == radius:
        return plan
    return plan._replace(
        caveat=f"The labels lie too close together to score a model of radius {radius}. The score "
        f"is that of models limited to radius {plan.folds[0].max_radius}."
    )


def write_roles(job: Job, plan: RunPlan, paths: Sequence[Path]) -> None:
    """Write each scene's folds or split. Labels that give no folds leave no file."""
    has_split = not job.cross_validates
    for scene, path in enumerate(paths):
        member = plan.dataset.members[scene]
        if has_split:
            write_split(path, member.split, member.labels)
        elif plan.folds:
            legend, numbers = plan.fold_map(scene)
            raster = Raster(member.labels.grid, legend, {FOLDS_KEY: str(len(plan.folds))})
            write_raster(path, raster, numbers)


def _folds(job: Job, dataset: Dataset, reach: int) -> list[Dataset]:
    splitting = job.splitting
    return split_into_folds(dataset.reaching(reach), job.fold_count, splitting.seed, splitting.unit)


def _tested_classes(tests: Sequence[Dataset]) -> set[int]:
    return {key for test in tests for key in np.unique(test.ids(TEST))}


def _is_nearly_as_good(folds: Sequence[Dataset], closer: Sequence[Dataset]) -> bool:
    """Return whether the folds test the same classes, and keep half of the pixels of each role."""
    return _tested_classes(folds) >= _tested_classes(closer) and all(
        2 * sum(len(fold.ids(role)) for fold in folds)
        >= sum(len(fold.ids(role)) for fold in closer)
        for role in (TRAIN, TEST)
    )


def _too_few_tested(dataset: Dataset, tests: Sequence[Dataset]) -> str | None:
    """Return why there is no score, if fewer than half of the classes have test pixels."""
    tested = _tested_classes(tests)
    if 2 * len(tested) >= len(dataset.classes):
        return None
    return (
        f"With windows of radius {dataset.radius} kept apart, only {len(tested)} of "
        f"{len(dataset.classes)} classes have test pixels, so all labels train. For a score, label "
        "patches that lie further apart, or use a smaller radius."
    )
