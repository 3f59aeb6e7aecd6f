"""`run` over several seeds, with the mean and deviation of each score."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.files import check_outputs, write_atomic
from elnas.pipeline.job import Job
from elnas.pipeline.run import run
from elnas.pipeline.workers import WorkerOptions, open_pool
from elnas.progress import log

HEADLINES = ("macro_f1", "oa", "aa", "kappa")


def run_repeats(
    job: Job,
    folder: Path,
    repeats: int,
    workers: WorkerOptions | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Fill `folder/repeat-N`, skipping those that this same job has finished, then sum them up."""
    summary, job = folder / "metrics.json", job.absolute()
    is_own = _stored(summary).get("job") == job.fingerprint() and "repeats" in _stored(summary)
    check_outputs([summary], job.sources.files(), overwrite or is_own)
    tasks = [(job.repeat(i), folder.absolute() / f"repeat-{i}", overwrite) for i in range(repeats)]
    with open_pool(workers or WorkerOptions()) as pool:
        results = list(pool.map(_run_or_recall, tasks))
    if unscored := [result["unscored"] for result in results if "unscored" in result]:
        raise ElnasError(f"{len(unscored)} of {repeats} repeats have no score. {unscored[0]}")
    per_class = [
        {
            "id": rows[0]["id"],
            "name": rows[0]["name"],
            **{key: spread([row[key] for row in rows]) for key in ("f1", "recall")},
        }
        for rows in zip(*(result["per_class"] for result in results), strict=True)
    ]
    metrics = {
        "format": "elnas-repeats",
        "version": 1,
        "repeats": repeats,
        **{key: spread([result[key] for result in results]) for key in HEADLINES},
        "per_class": per_class,
        "leakage": [result["leakage"] for result in results],
        "job": job.fingerprint(),
    }
    write_atomic(summary, json.dumps(metrics, indent=1))
    return metrics


def spread(values: list[float | None]) -> dict[str, Any] | None:
    """The mean and the sample deviation of the values that there are."""
    if not (known := [value for value in values if value is not None]):
        return None
    deviation = float(np.std(known, ddof=1)) if len(known) > 1 else None
    return {"mean": float(np.mean(known)), "std": deviation, "values": values}


def _stored(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _run_or_recall(task: tuple[Job, Path, bool]) -> dict[str, Any]:
    job, folder, overwrite = task
    if (stored := _stored(folder / "metrics.json")).get("job") == job.fingerprint():
        log.info(f"{folder.name} is done already.")
        return stored
    return run(job, folder, overwrite)
