"""The main job: from labelled scenes to a model, its maps, a score and a report."""

import json
import math
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from elnas.errors import ElnasError, refuse_unused
from elnas.evaluate.scores.score import Score
from elnas.files import atomic, staged, visible_files, write_atomic
from elnas.network.genotype import Genotype
from elnas.pipeline.engines import open_backend
from elnas.pipeline.fitting.checks import check_decodable, checked_samples
from elnas.pipeline.fitting.cross_validation import Predictions, score_folds, start_folds
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import GENOTYPE, GRAPH, FittedModel, fit_model, timed
from elnas.pipeline.fitting.kept_fits import MODEL_FILES, KeptFit, fit_or_recall
from elnas.pipeline.job import Job
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.output.map_files import map_scene
from elnas.pipeline.run import assessment
from elnas.pipeline.run.folder import (
    MAP_OUTPUTS,
    METRICS,
    REPORT,
    RUN_FORMAT,
    RunFiles,
    earlier_files,
    remove_empty_folders,
)
from elnas.pipeline.run.plan import RunPlan, plan_run, with_folds_for, write_roles
from elnas.pipeline.run.reporting import RunResults
from elnas.pipeline.workers import WorkerOptions, WorkerPool
from elnas.progress import log
from elnas.registry import NETWORK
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

    The files appear together at the end. After a kill or an error, the same call resumes.

    Args:
        job: The inputs and settings.
        folder: Where the files go.
        overwrite: Replace an earlier run in that folder, with all that was made from it.
        workers: Where the folds are fitted; by default on this machine's cores.
    """
    folder = Path(folder)
    workers = workers or WorkerOptions()
    if not job.fold_count:
        refuse_idle_workers(workers)
    if workers.cluster:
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


def refuse_idle_workers(workers: WorkerOptions) -> None:
    """Refuse several workers or a cluster for a job that has only one model to fit."""
    where = "where there is one model to fit: only folds and repeats run in parallel"
    if workers.cluster:
        refuse_unused(["cluster"], where)
    if workers.workers not in (None, 1):
        refuse_unused(["workers"], where)


def _fit_fold(job: Job, dataset: Dataset, folder: Path) -> FittedModel:
    return fit_model(job, dataset, folder, dataset.samples(job.training.seed, job.sampling))


class _Run:
    """One run, whose files are collected in the folder `work`."""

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

    def complete(self, samples: Samples, workers: WorkerOptions) -> dict[str, Any]:
        """Write every file, and return the metrics."""
        with WorkerPool(workers, "fold") as pool:
            dataset = self.plan.dataset
            # How far apart the folds must lie may depend on the reach that the search finds.
            may_reach = self.job.model == NETWORK.name and dataset.max_radius > dataset.radius
            if not may_reach:
                self._start_folds(pool)
            fit = self._fit_and_map(FIT_FOLDER, dataset, samples)
            if may_reach:
                self.plan = with_folds_for(self.job, self.plan, fit.card.radius)
                self._start_folds(pool)
            self._score_folds(pool, sum(fit.seconds.values()) if may_reach else 0)
        if not (self.plan.folds or self.plan.unscored):
            self.predictions = [assessment.read_predictions(self.plan.dataset, fit.card, self.maps)]
            self.score = score_folds(self.plan.tests, self.predictions)
        write_roles(self.job, self.plan, [self.work / name for name in self.files.roles])
        results = RunResults(self.plan, self.maps, self.summaries, self.predictions, self.score)
        with timed(self.seconds, "report"):
            facts = results.facts(fit, self.work / GRAPH, samples)
        if self.job.refit:
            fit = self._refit_and_map()
        metrics = self._metrics(fit, facts)
        with timed(self.seconds, "report"):
            write_atomic(self.work / REPORT, run_page(facts, metrics))
        write_atomic(self.work / METRICS, json.dumps(metrics, indent=1, allow_nan=False))
        return metrics

    def _refit_and_map(self) -> KeptFit:
        """Train again on all labels, with the genotype that was scored if there is one."""
        dataset = self.plan.dataset.all_training()
        samples = dataset.samples(self.job.training.seed, self.job.sampling)
        path = self.work / FIT_FOLDER / GENOTYPE
        genotype = Genotype.read(path) if path.exists() else None
        return self._fit_and_map(
            REFIT_FOLDER, dataset, samples, genotype=genotype, score_before_refit=self._headlines()
        )

    def _fit_and_map(self, name: str, dataset: Dataset, samples: Samples, **more: Any) -> KeptFit:
        """Fit in a hidden folder, copy the model to the run's files, and map every scene."""
        fit = partial(fit_model, self.job, dataset, samples=samples, **more)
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

    def _start_folds(self, pool: WorkerPool) -> None:
        start_folds(pool, self.plan.folds, partial(_fit_fold, self.job), self.work, self.key)

    def _score_folds(self, pool: WorkerPool, fit_seconds: float) -> None:
        """Wait for the folds. If one fails there is no score, but the model is still delivered.

        `fit_seconds` is how long each will take, where they have only just started.
        """
        if not self.plan.folds:
            return
        count = len(self.plan.folds)
        minutes = round(fit_seconds * math.ceil(count / pool.size) / 60)
        left = f" About {minutes} min left." if minutes else ""
        log.info(f"Scoring on {count} folds, with one more model for each.{left}")
        try:
            with timed(self.seconds, "folds"):
                self.predictions = pool.results()
        except ElnasError as error:
            reason = f"{error} The delivered model trained on all labels."
            self.plan = RunPlan(self.plan.dataset, unscored=reason)
            return
        self.score = score_folds(self.plan.folds, self.predictions)
        if self.plan.caveat:
            log.warning(self.plan.caveat)
            leakage = self.score.leakage
            text = {"explanation": f"{leakage.explanation} {self.plan.caveat}"}
            self.score = self.score.model_copy(update={"leakage": leakage.model_copy(update=text)})

    def _headlines(self) -> dict[str, float]:
        return assessment.headlines(self.score) if self.score else {}

    def _metrics(self, fit: KeptFit, facts: RunFacts) -> dict[str, Any]:
        plan = self.plan
        written = [path.relative_to(self.work).as_posix() for path in visible_files(self.work)]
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
            "files": [*sorted(written), REPORT, METRICS],
        }
