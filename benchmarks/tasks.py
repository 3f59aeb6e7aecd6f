"""The default configuration on labelling jobs as people make them, beside stock classifiers.

Each task has a list of scenes to learn from and one to map. Macro-F1 is taken over all labelled
pixels of the second, through the exported model. A task's draws count once, as their mean.

The baselines' results are kept in runs/baselines and those of elnas in runs/tasks, each as soon as
it is known. Delete one folder to measure that part again.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

import elnas
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.task_baselines import SPATIAL, SPECTRAL, Pair, majority
from benchmarks.task_files import task_folder, task_names
from elnas.network.genotype import Genotype
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.report import charts
from elnas.report.pictures import ScenePictures, panels
from elnas.scene.opening import open_scene

FIRST_TASK = "pines_drawn_0"  # it needs no files
ONE_THREAD = dict.fromkeys(  # the last keeps the folds in one process
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)

Results = dict[str, list[dict[str, Any]]]  # for each task, the result of each of its draws


def read_list(path: Path) -> list[Pair]:
    pairs = []
    for member in load_dataset(Sources(scene=path), 0).members:
        with open_scene(member.scene, grid=member.labels.grid.shape) as scene:
            pairs.append((np.array(scene.read()), member.labels.ids))
    return pairs


def macro_f1(maps: Sequence[np.ndarray], tested: Sequence[Pair]) -> float:
    truth = np.concatenate([ids[ids >= 0] for _, ids in tested])
    found = [own[ids >= 0] for own, (_, ids) in zip(maps, tested, strict=True)]
    return 100 * f1_score(truth, np.concatenate(found), labels=np.unique(truth), average="macro")


def score_baseline(task: Path, name: str) -> dict[str, float]:
    """Macro-F1 of one baseline. One on single spectra is also scored after a majority filter."""
    tested = read_list(task / "test.csv")
    has_neighbours = tested[0][1].shape[1] > 1  # a table of spectra has none
    if name in SPATIAL and not has_neighbours:
        return {}
    maps = (SPECTRAL | SPATIAL)[name](read_list(task / "train.csv"), [cube for cube, _ in tested])
    scores = {name: macro_f1(maps, tested)}
    if name in SPECTRAL and has_neighbours:
        scores[f"{name}, filtered"] = macro_f1([majority(ids) for ids in maps], tested)
    return scores


def baseline_scores(task: Path) -> dict[str, float]:
    """Macro-F1 of every baseline that suits the task."""
    scores: dict[str, float] = {}
    for name in SPECTRAL | SPATIAL:
        path = RUNS / "baselines" / task.name / f"{name.replace(' ', '_')}.json"
        scores |= remembered(path, score_baseline, task, name)
    return scores


def timed_run(task: Path, folder: Path, options: Sequence[str]) -> float:
    """Call `elnas run` in a new process on one thread, and return its CPU-minutes."""
    shutil.rmtree(folder, ignore_errors=True)  # a resumed run would count only part of its time
    command = [sys.executable, "-m", "elnas", "run", str(task / "train.csv"), "-o", str(folder)]
    start = sum(os.times()[2:4])
    subprocess.run(
        [*command, *options],
        check=True,
        env=os.environ | ONE_THREAD,
        stdout=subprocess.DEVNULL,
    )
    return (sum(os.times()[2:4]) - start) / 60


def score_elnas(task: Path, folder: Path, options: Sequence[str]) -> dict[str, Any]:
    """Train into the folder, and return the exported model's Macro-F1, its form and its costs."""
    minutes = timed_run(task, folder, options)
    members = load_dataset(Sources(scene=task / "test.csv"), 0).members
    with elnas.load(folder / "model.onnx") as model:
        maps = [model.predict(member.scene) for member in members]
        card = model.card
    cells = Genotype.read(folder / "genotype.json").cells if card.family == "nas" else ()
    return {
        "macro_f1": macro_f1(maps, read_list(task / "test.csv")),
        "multiply_adds": card.multiply_adds,
        "radius": card.radius,
        "operations": Counter(edge.op for cell in cells for edge in cell),
        "cpu_minutes": minutes,
    }


def plot(task: Path, run: Path, path: Path) -> None:
    """Draw a task's first scene, the labels that it gives, the default map and the truth."""
    dataset = load_dataset(Sources(scene=task / "train.csv"), 0)
    given = dataset.members[0]
    tested = load_dataset(Sources(scene=task / "test.csv"), 0).members[0].labels.ids
    with elnas.load(run / "model.onnx") as model:
        mapped = model.predict(given.scene)
    painter = ScenePictures(given.scene, given.read, given.labels, given.split, dataset.classes)
    setting = painter.setting()
    pictures = {
        "The scene": setting["False colour"],
        "Given: a few squares a class": setting["Labels"],
        "The map": painter.result(mapped)["Map"],
        "The ground survey": painter.result(np.maximum(tested, given.labels.ids))["Map"],
    }
    charts.save(panels(pictures), path)


def print_scores(baselines: Results, ours: Results) -> None:
    """Print Macro-F1 with a row for each task. The column of elnas needs its results."""
    rows = []
    for name, draws in baselines.items():
        means = {key: _mean(draws, key) for key in draws[0]}
        best = max(means, key=means.__getitem__)
        scores = [means["SVM"], *(means.get(key, np.nan) for key in SPATIAL), means[best]]
        if ours:
            scores.append(_mean(ours[name], "macro_f1"))
        rows.append((f"`{name}`", scores, best))
    rows.append(("Mean", list(np.mean([scores for _, scores, _ in rows], axis=0)), ""))
    header = ["Task", "RBF SVM", "Texture forest", "CNN", "Best baseline"]
    print_table(
        [*header, *(["elnas"] if ours else []), "The best baseline is"],
        [
            [name, *("" if np.isnan(score) else f"{score:.1f}" for score in scores), best]
            for name, scores, best in rows
        ],
    )


def print_models(ours: Results) -> None:
    """Print what elnas found for each task. Semicolons separate the draws."""
    rows = []
    for name, draws in ours.items():
        cells = zip(*map(_describe_model, draws), strict=True)
        rows.append([f"`{name}`", f"{_mean(draws, 'macro_f1'):.1f}", *map("; ".join, cells)])
    mean = np.mean([_mean(draws, "macro_f1") for draws in ours.values()])
    rows.append(["Mean", f"{mean:.1f}", "", "", "", ""])
    print_table(["Task", "Macro-F1", "Multiply-adds", "Radius", "Operations", "CPU-minutes"], rows)


def _describe_model(result: dict[str, Any]) -> list[str]:
    operations = ", ".join(f"{count} {op}" for op, count in sorted(result["operations"].items()))
    return [
        f"{result['multiply_adds']:,}",
        str(result["radius"]),
        operations or "none",
        f"{result['cpu_minutes']:.1f}",
    ]


def _mean(draws: Sequence[dict[str, Any]], key: str) -> float:
    return float(np.mean([draw[key] for draw in draws]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tasks, such as pines_drawn_0; by default all")
    parser.add_argument("--only", choices=["baselines", "elnas"], help="run just this part")
    parser.add_argument("--options", default="", help="for elnas run, as --options='--folds 0'")
    parser.add_argument("--folder", default="tasks", help="in runs/, for the results of elnas")
    parser.add_argument("--time", action="store_true", help=f"only time a run of {FIRST_TASK}")
    parser.add_argument("--plot", type=Path, help=f"draw {FIRST_TASK} and its map")
    given = parser.parse_args()
    options = shlex.split(given.options)
    # Other options get a folder of their own, so that they never pass for the defaults.
    results = RUNS / re.sub(r"[^\w.]+", "-", " ".join([given.folder, *options]))

    def elnas_result(name: str) -> Any:
        arguments = task_folder(name), results / name, options
        return remembered(results / f"{name}.json", score_elnas, *arguments)

    if given.time:
        return print(f"{FIRST_TASK}: {elnas_result(FIRST_TASK)['cpu_minutes']:.1f} CPU-minutes")
    baselines: Results = defaultdict(list)
    ours: Results = defaultdict(list)
    for name in given.names or task_names():
        task = re.sub(r"_\d$", "", name)
        if given.only != "elnas":
            baselines[task].append(baseline_scores(task_folder(name)))
        if given.only != "baselines":
            ours[task].append(elnas_result(name))
    if baselines:
        print_scores(baselines, ours)
    if ours:
        print_models(ours)
    if given.plot:
        elnas_result(FIRST_TASK)
        plot(task_folder(FIRST_TASK), results / FIRST_TASK, given.plot)


if __name__ == "__main__":
    main()
