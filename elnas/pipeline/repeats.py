"""`run` over several seeds, with the mean and deviation of each score."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.pipeline.job import Job, refuse_unused
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.parallel import SharedWork, process_count
from elnas.pipeline.run import refuse_idle_workers, run
from elnas.pipeline.run.folder import (
    METRICS,
    REPEATS_FORMAT,
    earlier_files,
    read_metrics,
    remove_empty_folders,
)
from elnas.pipeline.workers import WorkerOptions
from elnas.progress import log
from elnas.report.text import HEADLINES

SUMMARY_VERSION = 2
ALONE = WorkerOptions(workers=1)


class _Repeat(NamedTuple):
    job: Job
    folder: Path
    overwrite: bool
    workers: WorkerOptions | None  # for its folds


def run_repeats(
    job: Job,
    folder: Path | str,
    repeats: int,
    workers: WorkerOptions | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the job with several seeds, and return the summary that `metrics.json` holds.

    Args:
        job: The inputs and settings of the first repeat; the others raise its seeds.
        folder: Gets a folder `repeat-N` for each. One that this job has finished is not run again.
        repeats: How many seeds.
        workers: Where the repeats run; by default on this machine's cores.
        overwrite: Replace another job's results in that folder.
    """
    folder = Path(folder)
    job = job.absolute()
    if repeats < 1:
        raise ElnasError(f"There must be at least one repeat, not {repeats}.")
    if job.folds == 0:
        refuse_unused(["repeats"], "with --folds 0, which gives no score to sum up")
    if repeats == 1 and not job.fold_count and not (workers and workers.cluster):
        refuse_idle_workers(workers)
    earlier = read_metrics(folder)
    is_own = earlier.get("job") == job.fingerprint() and "repeats" in earlier
    inputs = job.files()
    with claim_outputs([folder / METRICS], inputs, overwrite or is_own):
        outer, inner = _divide_workers(workers, repeats, job.fold_count)
        tasks = [
            _Repeat(job.repeat(index), folder.absolute() / f"repeat-{index}", overwrite, inner)
            for index in range(repeats)
        ]
        with SharedWork(_run_or_recall, tasks, outer, "repeat") as work:
            metrics = _summarise(work.results()) | {"job": job.fingerprint()}
        stale = earlier_files(folder, inputs, kept_repeats=repeats) if overwrite else []
        with FileSet() as files:
            files.write(folder / METRICS, json.dumps(metrics, indent=1))
            files.remove(path for path in stale if path != folder / METRICS)
        remove_empty_folders(folder, stale)
    return metrics


def spread(values: Sequence[float | None]) -> dict[str, Any] | None:
    """Return the mean and the sample deviation of the values that are not None."""
    if not (known := [value for value in values if value is not None]):
        return None
    deviation = float(np.std(known, ddof=1)) if len(known) > 1 else None
    return {"mean": float(np.mean(known)), "std": deviation, "values": list(values)}


def _divide_workers(
    workers: WorkerOptions | None, repeats: int, folds: int
) -> tuple[WorkerOptions | None, WorkerOptions | None]:
    """Return the workers for the repeats, and for each one's folds. Only one level is parallel."""
    on_cluster = bool(workers and workers.cluster)
    if not on_cluster and folds and repeats < min(process_count(workers), folds + 1):
        return ALONE, workers
    return workers, ALONE


def _run_or_recall(task: _Repeat) -> dict[str, Any]:
    stored = read_metrics(task.folder)
    if stored.get("job") == task.job.fingerprint():
        log.info(f"{task.folder.name} is done already.")
        return stored
    log.info(f"Running {task.folder.name}.")
    metrics = run(task.job, task.folder, task.overwrite, task.workers)
    if read_metrics(task.folder.parent).get("format") == REPEATS_FORMAT:
        (task.folder.parent / METRICS).unlink(missing_ok=True)  # it sums up other runs
    return metrics


def _summarise(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    if unscored := [result["unscored"] for result in results if "unscored" in result]:
        raise ElnasError(f"{len(unscored)} of {len(results)} repeats have no score. {unscored[0]}")
    per_class = [
        {
            "id": rows[0]["id"],
            "name": rows[0]["name"],
            "f1": spread([row["f1"] for row in rows]),
            "recall": spread([row["recall"] for row in rows]),
        }
        for rows in zip(*(result["per_class"] for result in results), strict=True)
    ]
    baselines = [result["baseline"] or {} for result in results]
    shares = [result["map"] for result in results]
    return {
        "format": REPEATS_FORMAT,
        "version": SUMMARY_VERSION,
        "repeats": len(results),
        **{key: spread([result[key] for result in results]) for key in HEADLINES},
        "per_class": per_class,
        "leakage": [result["leakage"] for result in results],
        "near_chance": any(result["near_chance"] for result in results),
        "baseline": {key: spread([score.get(key) for score in baselines]) for key in HEADLINES},
        "map": {key: float(np.mean([share[key] for share in shares])) for key in shares[0]},
    }
