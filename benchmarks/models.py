"""Twelve models under a disjoint split and under its random twin, at radius 2.

As in "Ten Architectures, One Error", 8.25% of each class trains and as much validates. Every model
but elnas's default network is tuned on each protocol's validation pixels. Each then writes one map
for each seed.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch
from sklearn.metrics import f1_score

from benchmarks import common, stages
from benchmarks.common import RUNS, mean_and_deviation, print_table, remembered
from benchmarks.rivals import MODELS, UNTUNED
from elnas.evaluate.scores.comparison import Comparison, protocol_shift
from elnas.evaluate.splits import SplitOptions, write_split
from elnas.evaluate.splits.protocols import random_twin
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.scoring import LabelSource, compare
from elnas.runtime.model.provenance import VERIFIED_KEY
from elnas.scene.formats.writers.create import RADIUS_KEY, SPLIT_KEY, Raster, write_raster
from elnas.scene.labels.legend import Legend
from elnas.scene.sampling.samples import Samples

RADIUS = 2
STRIP = 48
SPLITTING = SplitOptions(unit="chunk", train="8.25%", val="8.25%")


def tune(name: str, samples: Samples, trials: int, steps: int) -> dict[str, Any]:
    if name == UNTUNED:
        return {}

    def objective(trial: optuna.Trial) -> float:
        predicted, truth = (
            MODELS[name](trial, samples, 0, steps).classify(samples.val.values)[0],
            samples.val.targets,
        )
        return float(f1_score(truth, predicted, labels=np.unique(truth), average="macro"))

    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(trials // 3, 2))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for front in ("mnf", "pca")[:trials]:
        study.enqueue_trial({"front": front})
    study.optimize(objective, trials)
    return study.best_params


def write_map(
    path: Path,
    name: str,
    settings: dict[str, Any],
    dataset: Dataset,
    samples: Samples,
    seed: int,
    steps: int,
) -> dict[str, float]:
    fitted, (member,) = (
        MODELS[name](optuna.trial.FixedTrial(settings), samples, seed, steps),
        dataset.members,
    )
    cube = stages.graph_input(stages.cube_of(dataset), samples.bands, RADIUS)[0]
    grid, legend, start = member.labels.grid, Legend(samples.classes), time.process_time()
    strips = [
        fitted.classify(cube[:, top : top + STRIP + 2 * RADIUS])
        for top in range(0, grid.rows, STRIP)
    ]
    rate = grid.rows * grid.cols / (time.process_time() - start)
    index, confidence = (
        np.concatenate(part).reshape(grid.shape) for part in zip(*strips, strict=True)
    )
    notes = {RADIUS_KEY: str(RADIUS), SPLIT_KEY: member.split.hash, VERIFIED_KEY: member.split.hash}
    write_raster(path, Raster(grid, legend, notes), legend.values[index])
    write_raster(path.with_suffix(".confidence.tif"), Raster(grid), confidence)
    return {"parameters": fitted.parameters, "rate": rate}


def protocol(
    folder: Path, dataset: Dataset, labels: Path, given: argparse.Namespace
) -> tuple[list[Comparison], dict[str, list[dict[str, float]]]]:
    """`elnas compare` for each seed, and each model's size and speed."""
    samples, facts = dataset.samples(options=SampleOptions(max_per_class=10**6)), {}
    write_split(split := folder / "split.tif", dataset.members[0].split, dataset.members[0].labels)
    for name in MODELS:
        settings = remembered(
            folder / f"{name}.json", tune, name, samples, given.trials, given.steps
        )
        paths = [folder / str(seed) / f"{name}.tif" for seed in range(given.seeds)]
        facts[name] = [
            remembered(
                path.with_suffix(".json"),
                write_map,
                path,
                name,
                settings,
                dataset,
                samples,
                seed,
                given.steps,
            )
            for seed, path in enumerate(paths)
        ]
    results = []
    for seed in range(given.seeds):
        maps = [folder / str(seed) / f"{name}.tif" for name in MODELS]
        confidences = [path.with_suffix(".confidence.tif") for path in maps]
        results.append(
            compare(
                maps,
                LabelSource(labels),
                split,
                None,
                confidences,
                all_pixels=folder.name == "random",
            )
        )
    return results, facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4, help="Optuna's budget; the paper has 90")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=250, help="of each network's training")
    common.add_scene_option(parser)
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    torch.set_num_threads(1)
    scene, files = (
        common.own_scene(given.scene)
        if given.scene
        else ("indian_pines", common.sources("indian_pines"))
    )
    folder, apart = (
        RUNS / "models" / f"{scene}-{given.trials}-{given.steps}",
        load_dataset(files, RADIUS, SPLITTING),
    )
    (member,) = apart.members
    labels = Path(str(files.labels))
    twin = replace(
        apart, members=(replace(member, split=random_twin(member.labels.ids, member.split, 0)),)
    )
    disjoint, facts = protocol(folder / "disjoint", apart, labels, given)
    random = protocol(folder / "random", twin, labels, given)[0]
    f1 = [
        {name: [c.scores[name].macro_f1 for c in side] for name in MODELS}
        for side in (disjoint, random)
    ]
    shift = protocol_shift(
        {k: float(np.mean(v)) for k, v in f1[0].items()},
        [float(np.mean(v)) for v in f1[1].values()],
    )
    rows = [
        [
            row.name,
            *(mean_and_deviation(side[row.name]) for side in f1),
            f"{row.rank:g} ({row.other_rank:g})",
            f"{100 * np.mean([c.scores[row.name].ece or 0 for c in disjoint]):.1f}",
            *(
                f"{np.median([fact[key] for fact in facts[row.name]]):,.0f}"
                for key in ("parameters", "rate")
            ),
        ]
        for row in sorted(shift.maps, key=lambda row: row.rank)
    ]
    print_table(
        [
            "Model",
            "Macro-F1, disjoint",
            "Macro-F1, random",
            "Rank (random)",
            "ECE, disjoint",
            "Parameters",
            "Pixels a second",
        ],
        rows,
    )
    missed = np.mean([c.shared.missed_by for c in disjoint], axis=0)
    print(
        f"Mean drop {shift.mean_drop:.3f}; largest rank shift {shift.largest_shift:g}; Spearman "
        f"{shift.spearman:.2f}; mean error overlap "
        f"{np.mean([c.shared.mean_overlap or 0 for c in disjoint]):.3f}; "
        f"missed by all {missed[-1]:.0f} of {disjoint[0].pixels:,} test pixels; of those that any "
        f"misses, {missed[8:].sum() / missed[1:].sum():.0%} are missed by eight or more.\n"
        f"Confusions that all share, first seed: {disjoint[0].shared.confusions[:3]}"
    )


if __name__ == "__main__":
    main()
