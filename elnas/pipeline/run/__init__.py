"""The main job: from labelled scenes to a model, its maps, a score and a report."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from elnas.evaluate.scores.score import Score
from elnas.files import atomic, staged, write_atomic
from elnas.pipeline.engines import open_backend
from elnas.pipeline.fitting.checks import check_decodable, checked_samples
from elnas.pipeline.fitting.cross_validation import (
    FoldFailure,
    Predictions,
    fold_tasks,
    run_fold,
    score_folds,
)
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import GRAPH, FittedModel, family_of, provenance, timed
from elnas.pipeline.fitting.kept_fits import MODEL_FILES, KeptFit, fit_or_recall
from elnas.pipeline.infer import map_scene
from elnas.pipeline.job import Job, refuse_unused
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.parallel import SharedWork
from elnas.pipeline.run import assessment
from elnas.pipeline.run.folder import (
    MAP_OUTPUTS,
    METRICS,
    REPORT,
    RUN_FORMAT,
    RunFiles,
    earlier_files,
    remove_empty_folders,
    written_files,
)
from elnas.pipeline.run.plan import RunPlan, plan_run, write_roles
from elnas.pipeline.run.reporting import RunResults
from elnas.pipeline.workers import WorkerOptions
from elnas.progress import log
from elnas.report.pages import RunFacts, run_page
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.summary import Summary
from elnas.runtime.options import EngineOptions
from elnas.scene.opening import count_values
from elnas.scene.sampling.samples import Samples

METRICS_VERSION = 2
MODEL_FIELDS = {"family", "mode", "radius", "parameters", "multiply_adds"}
FIT_FOLDER = ".model"  # in the folder of unfinished work
REFIT_FOLDER = ".refit"


def run(
    job: Job, folder: Path | str, overwrite: bool = False, workers: WorkerOptions | None = None
) -> dict[str, Any]:
    """Fit a model, map the scenes and score it. Return what `metrics.json` holds.

    The files appear together at the end. After a kill or an error, the same call goes on from
    where it was.

    Args:
        job: The inputs and settings.
        folder: Where the files go.
        overwrite: Replace an earlier run in that folder, with all that was made from it.
        workers: Where the folds are fitted; by default on this machine's cores.
    """
    folder = Path(folder)
    if not job.fold_count:
        refuse_idle_workers(workers)
    if workers and workers.cluster:
        job = job.absolute()
    files = RunFiles(job)
    inputs = job.files()
    with claim_outputs([folder / name for name in files.all()], inputs, overwrite):
        earlier = earlier_files(folder, inputs) if overwrite else []
        plan = plan_run(job)
        samples = checked_samples(plan.dataset, job.training.seed, job.sampling)
        check_decodable(plan.dataset.members)
        names = [*(path.relative_to(folder) for path in earlier), *files.all()]
        with staged(folder, names) as work:
            metrics = _Run(job, plan, files, work).complete(samples, workers)
        remove_empty_folders(folder, earlier)
    return metrics


def refuse_idle_workers(workers: WorkerOptions | None) -> None:
    """Refuse several workers or a cluster for a job that has only one model to fit."""
    where = "where there is one model to fit: only folds and repeats are shared out"
    if workers and workers.cluster:
        refuse_unused(["cluster"], where)
    if workers and workers.workers > 1:
        refuse_unused(["workers"], where)


def _fit_fold(job: Job, dataset: Dataset, folder: Path) -> FittedModel:
    samples = dataset.samples(job.training.seed, job.sampling)
    return family_of(job).fit(samples, provenance(dataset, samples, job.training.seed), folder)


class _Run:
    """One run, whose files are gathered in the folder `work`."""

    def __init__(self, job: Job, plan: RunPlan, files: RunFiles, work: Path) -> None:
        self.job = job
        self.plan = plan
        self.files = files
        self.work = work
        self.maps = [work / name for name in files.maps]
        self.key = job.fingerprint()
        self.seconds: dict[str, float] = {}
        self.summaries: list[Summary] = []  # of the maps
        self.predictions: list[Predictions] = []  # one for each of the plan's tests
        self.score: Score | None = None

    def complete(self, samples: Samples, workers: WorkerOptions | None) -> dict[str, Any]:
        """Write every file, and return the metrics."""
        tasks = fold_tasks(self.plan.folds, partial(_fit_fold, self.job), self.work, self.key)
        with SharedWork(run_fold, tasks, workers, "fold") as folds:
            if self.job.refit and self.job.cross_validates:  # the card is to hold the score
                self._score_folds(folds)
                fit = self._fit_and_map(samples, score_before_refit=self._headlines())
            else:
                fit = self._fit_and_map(samples)
                self._score_folds(folds)
        if not (self.plan.folds or self.plan.unscored):
            self.predictions = [assessment.read_predictions(self.plan.dataset, fit.card, self.maps)]
            self.score = score_folds(self.plan.tests, self.predictions)
        write_roles(self.job, self.plan, [self.work / name for name in self.files.roles])
        results = RunResults(self.plan, self.maps, self.summaries, self.predictions, self.score)
        with timed(self.seconds, "report"):
            facts = results.facts(fit, self.work / GRAPH, samples)
        if self.job.refit and not self.job.cross_validates:
            fit = self._refit_and_map()
        metrics = self._metrics(fit, facts)
        with timed(self.seconds, "report"):
            write_atomic(self.work / REPORT, run_page(facts, metrics))
        write_atomic(self.work / METRICS, json.dumps(metrics, indent=1, allow_nan=False))
        return metrics

    def _fit_and_map(self, samples: Samples, **card_notes: Any) -> KeptFit:
        origin = provenance(self.plan.dataset, samples, self.job.training.seed, **card_notes)
        fit = partial(family_of(self.job).fit, samples, origin)
        return self._deliver(FIT_FOLDER, fit)

    def _refit_and_map(self) -> KeptFit:
        """Train the form that was scored again, on all labels."""
        seed = self.job.training.seed
        dataset = self.plan.dataset.all_training()
        samples = dataset.samples(seed, self.job.sampling)
        origin = provenance(dataset, samples, seed, score_before_refit=self._headlines())
        refit = partial(family_of(self.job).refit, samples, origin, self.work / FIT_FOLDER)
        return self._deliver(REFIT_FOLDER, refit)

    def _deliver(self, name: str, fit: "partial[FittedModel]") -> KeptFit:
        """Fit in a hidden folder, put the model among the run's files, and map every scene."""
        kept = fit_or_recall(self.work / name, self.key, fit)
        for stage, seconds in kept.seconds.items():
            self.seconds[stage] = round(self.seconds.get(stage, 0) + seconds, 2)
        for file in MODEL_FILES:
            if (self.work / name / file).is_file():
                with atomic(self.work / file) as draft:
                    shutil.copyfile(self.work / name / file, draft)
        log.info("Mapping.")
        running = EngineOptions(device="cpu" if self.job.training.device == "cpu" else "auto")
        values = sum(count_values(item.scene) for item in self.plan.dataset.members)
        with (
            timed(self.seconds, "map"),
            open_backend(self.work / GRAPH, running, values) as backend,
            Mapper(backend) as mapper,
        ):
            self.summaries = [
                map_scene(mapper, item.scene, path, item.read, MAP_OUTPUTS, item.shape, item.trains)
                for item, path in zip(self.plan.dataset.members, self.maps, strict=True)
            ]
        return kept

    def _score_folds(self, folds: SharedWork[Any, Predictions | FoldFailure]) -> None:
        """Wait for the folds. One that fails costs the score, and not the model."""
        if not self.plan.folds:
            return
        log.info(f"Scoring on {len(self.plan.folds)} folds, each with a fit of its own.")
        with timed(self.seconds, "folds"):
            results = folds.results()
        if failures := [result for result in results if isinstance(result, FoldFailure)]:
            reason = f"{failures[0].reason} The delivered model trained on all labels."
            self.plan = RunPlan(self.plan.dataset, unscored=reason)
            return
        self.predictions = [result for result in results if isinstance(result, Predictions)]
        self.score = score_folds(self.plan.folds, self.predictions)

    def _headlines(self) -> dict[str, float]:
        return assessment.headlines(self.score) if self.score else {}

    def _metrics(self, fit: KeptFit, facts: RunFacts) -> dict[str, Any]:
        plan = self.plan
        metrics: dict[str, Any] = {"format": RUN_FORMAT, "version": METRICS_VERSION}
        baseline = folds = None
        if self.score:
            metrics |= self.score.model_dump(mode="json")
            with timed(self.seconds, "baseline"):
                baseline = assessment.baseline_score(self.job, plan)
            if plan.folds:
                folds = assessment.fold_results(plan.folds, self.predictions)
        else:
            metrics["unscored"] = plan.unscored
        return metrics | {
            "baseline": baseline,
            "cross_validation": folds,
            "map": assessment.map_shares(plan, self.maps, self.summaries),
            "model": fit.card.model_dump(include=MODEL_FIELDS),
            "score_is_before_refit": self.job.refit,
            "audit": facts.audit and facts.audit.model_dump(mode="json"),
            "seconds": self.seconds,
            "search": facts.history and facts.history.model_dump(mode="json"),
            "job": self.key,
            "files": [*written_files(self.work), REPORT, METRICS],
        }
