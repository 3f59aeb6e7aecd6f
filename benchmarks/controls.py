"""What the search adds, against controls with the same training.

The cells' controls get the search's front end and pooling. Random cells are drawn and trained for
as long as the cell search took, and the best on validation pixels stands for them.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from benchmarks import common, stages
from benchmarks.accuracy import finished_run, metrics_of
from benchmarks.common import RADIUS, RUNS, print_table, remembered
from elnas.export.cards import cost_model
from elnas.network.genotype import EDGES, OPS, Edge, Genotype
from elnas.pipeline.data import Dataset, load_dataset
from elnas.search.options import SearchOptions
from elnas.search.strategy import CELL_REACH, SearchHistory
from elnas.search.supernet import Supernet
from elnas.search.trials import Trials
from elnas.training.fitting import one_thread
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile

SPLITS = {"indian_pines_random": 5, "indian_pines_disjoint": 3, "potsdam_random": 3}  # of 5
DEFAULT = "The search's choice"


def random_cells(base: Genotype, rng: np.random.Generator) -> Genotype:
    net = Supernet(base, 1, 2, OPS, min(base.radius - base.pool, CELL_REACH))
    while net.open:
        slot = list(net.open)[rng.integers(len(net.open))]
        net.decide(slot, net.open[slot][rng.integers(1, len(net.open[slot]))])
    return net.result()


def fixed_cells(base: Genotype) -> Genotype:
    """A chain with a skip into each node, and one 3×3 inverted residual where the radius allows."""
    first = "ir3" if base.radius - base.pool >= 2 else "spectral"
    chain = dict(zip(range(2, 7), (first, "se", "spectral", "se", "spectral"), strict=True))
    cell = [
        Edge.model_validate({"source": s, "target": t, "op": chain[t] if s else "skip"})
        for s, t in EDGES
        if s in (0, t - 1)
    ]
    return base.changed(cells=(cell, cell))


def candidates(dataset: Dataset, run: Path, seed: int) -> dict[str, Any]:
    """Each contender's genotype, with its accuracy on validation pixels."""
    course, samples = SearchHistory.model_validate(metrics_of(run)["search"]), dataset.samples()
    base, rng = course.searched.changed(cells=((), ())), np.random.default_rng(seed)
    trials = Trials(samples, TrainOptions(), cost_model(samples, SearchOptions()), ResumeFile())
    contenders = {
        DEFAULT: Genotype.read(run / "genotype.json"),
        "No search: plain layers, whole window": Genotype(radius=base.radius, pool=base.radius),
        "Searched cells": course.searched,
        "Fixed cells": fixed_cells(base),
    }
    with one_thread():
        trials.learner.network(base)  # with its teachers, which the cell search does not pay for
        deadline = time.perf_counter() + course.cell_seconds
        while not trials.history or time.perf_counter() < deadline:
            trials.contest("random cells", [random_cells(base, rng)])
        contenders["Random cells"] = min(trials.history, key=lambda trial: trial.loss).genotype
        judged = {trial.genotype for trial in (*course.trials, *trials.history)}
        trials.contest("controls", [g for g in contenders.values() if g not in judged])
    accuracy = {trial.genotype: trial.accuracy for trial in (*course.trials, *trials.history)}
    return {name: [g.model_dump(), accuracy[g]] for name, g in contenders.items()}


def against(values: np.ndarray, default: np.ndarray) -> str:
    """The mean, and its paired difference from the default with a 95% interval."""
    gaps = values - default
    reach = stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps)
    return f"{values.mean():.1f}" + (f" ({gaps.mean():+.1f} ± {reach:.1f})" if gaps.any() else "")


def main() -> None:
    rows = []
    for name, count in SPLITS.items():
        scores: dict[str, list[list[float]]] = {}
        for index in range(count):
            folder, run = RUNS / "controls" / f"{name}-{index}", finished_run(name, index)
            dataset = load_dataset(common.sources(name, index), RADIUS[name])
            found = remembered(folder / "candidates.json", candidates, dataset, run, index)
            for number, (label, (fields, validation)) in enumerate(found.items()):
                genotype, path = Genotype.model_validate(fields), folder / f"{number}.json"
                is_default = fields == found[DEFAULT][0]
                test = (
                    metrics_of(run)
                    if is_default
                    else stages.trained(path, dataset, genotype, TrainOptions())
                )
                scores.setdefault(label, []).append([validation, test["oa"], test["macro_f1"]])
        for label, values in scores.items():
            columns = zip(100 * np.array(values).T, 100 * np.array(scores[DEFAULT]).T, strict=True)
            rows.append(
                [
                    f"`{name}`" if label == DEFAULT else "",
                    label,
                    *(against(*pair) for pair in columns),
                ]
            )
    print_table(["Splits", "Network", "Validation OA", "Test OA", "Test Macro-F1"], rows)


if __name__ == "__main__":
    main()
