"""How often the intervals of `evaluate --areas` hold the true areas, on scenes with full truth.

Each scene is mapped by the default model of its drawn labels. Pixels without truth are nodata. The
truth fills in each of many seeded samples.
"""

import argparse
import logging
from pathlib import Path

import numpy as np

import elnas
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.proposals import Task, drawn_tasks
from benchmarks.task_files import task_folder
from elnas.evaluate.areas.design import allocate, draw
from elnas.evaluate.areas.strata import open_strata

SIZES = (300, 1000)
KINDS = ("elnas", "paper")


def coverage(path: Path, count: int, samples: int) -> dict[str, float]:
    """The percent of intervals that hold the truth, over all classes and for the worst class."""
    task = Task(path)
    ids = task.map_with(task.fit("first", [])) * (task.truth >= 0)
    true_shares = np.bincount(task.truth[task.truth >= 0]) / (task.truth >= 0).sum()
    classes = np.flatnonzero(true_shares)
    holds = {kind: np.zeros((samples, len(true_shares)), bool) for kind in KINDS}
    with open_strata(ids) as strata:
        points = allocate(strata.sizes, count)
        for seed in range(samples):
            rows, cols = draw(strata, points, np.random.default_rng(seed)).T
            labels = np.zeros_like(task.truth)
            labels[rows, cols] = task.truth[rows, cols]
            for found in elnas.areas(ids, labels).areas:
                error = abs(found.share - true_shares[found.id])
                holds["elnas"][seed, found.id] = error <= found.share_interval
                holds["paper"][seed, found.id] = error <= found.paper_share_interval
    result = {"classes": len(classes), "oa": 100 * (ids == task.truth)[ids > 0].mean()}
    for kind, held in holds.items():
        by_class = 100 * held[:, classes].mean(0)
        result |= {kind: by_class.mean(), f"{kind}, worst": by_class.min()}
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500, help="for each scene and size")
    samples = parser.parse_args().samples
    logging.getLogger("elnas").setLevel(logging.ERROR)  # each sample would warn of the same
    rows = []
    for name in (name for name in drawn_tasks() if name.endswith("_0")):
        for count in SIZES:
            kept = RUNS / "areas" / f"{name}-{count}-{samples}.json"
            found = remembered(kept, coverage, task_folder(name), count, samples)
            held = [f"{found[k]:.1f} ({found[f'{k}, worst']:.1f})" for k in KINDS]
            rows.append([f"`{name}`", found["classes"], f"{found['oa']:.1f}", count, *held])
    print_table(["Map", "Classes", "OA", "Points", "elnas", "The paper's formula"], rows)


if __name__ == "__main__":
    main()
