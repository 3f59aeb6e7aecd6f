"""`run` over several seeds, with the mean and deviation of each score."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.files import FileSet
from elnas.pipeline.job import Job
from elnas.pipeline.output.claims import claim_outputs
from elnas.pipeline.run import refuse_idle_workers, run
from elnas.pipeline.run.folder import (
    METRICS,
    REPEATS_FORMAT,
    earlier_files,
    read_metrics,
    remove_empty_folders,
)
from elnas.pipeline.workers import WorkerOptions, WorkerPool
from elnas.progress import log
from elnas.report.text import HEADLINES

SUMMARY_VERSION = 2
MAX_REPEATS = 1000
SERIAL = WorkerOptions(workers=1)


def run_job(
    job: Job, folder: Path, repeats: int | None, workers: WorkerOptions, overwrite: bool
) -> dict[str, Any]:
    """Run the job once, or `repeats` times. This is `elnas run` and `elnas.run`."""
    if repeats is None:
        return run(job, folder, overwrite, workers)
    return run_repeats(job, folder, repeats, workers, overwrite)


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
    workers = workers or WorkerOptions()
    if not (isinstance(repeats, int | np.integer) and 1 <= repeats <= MAX_REPEATS):
        raise ElnasError(Option("repeats"), f" must be 1 to {MAX_REPEATS}; got {repeats!r}.")
    if job.folds == 0:
        refuse_unused(["repeats"], "with ", Option("folds", 0), ", which gives no score to average")
    if repeats == 1 and not job.fold_count and not workers.cluster:
        refuse_idle_workers(workers)
    earlier = read_metrics(folder)
    is_own = earlier.get("job") == job.fingerprint() and "repeats" in earlier
    inputs = job.files()
    with claim_outputs([folder / METRICS], inputs, overwrite or is_own):
        # Either the repeats or each one's folds run in parallel, whichever uses more cores.
        by_fold = not workers.cluster and repeats < min(workers.processes, job.fold_count + 1)
        outer, inner = (SERIAL, workers) if by_fold else (workers, SERIAL)
        with WorkerPool(outer, "repeat") as pool:
            pool.start(
                partial(_run_repeat, job, index, folder.absolute(), overwrite, inner)
                for index in range(repeats)
            )
            metrics = _summarise(pool.results()) | {"job": job.fingerprint()}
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


def _run_repeat(
    job: Job, index: int, parent: Path, overwrite: bool, workers: WorkerOptions
) -> dict[str, Any]:
    job = job.repeat(index)
    folder = parent / f"repeat-{index}"
    stored = read_metrics(folder)
    if stored.get("job") == job.fingerprint():
        log.info(f"{folder.name} is done already.")
        return stored
    log.info(f"Running {folder.name}.")
    metrics = run(job, folder, overwrite, workers)
    if read_metrics(parent).get("format") == REPEATS_FORMAT:
        (parent / METRICS).unlink(missing_ok=True)  # it summarises the replaced runs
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
