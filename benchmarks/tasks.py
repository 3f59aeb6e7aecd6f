"""The default configuration on labelling jobs as people make them, beside stock classifiers.

Each task has a list of scenes to learn from and one to map. Macro-F1 is taken over all labelled
pixels of the second, through the exported model. A task's draws count once, as their mean.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import elnas
from benchmarks.accuracy import metrics_of
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.task_files import task_folder, task_names
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.report import charts
from elnas.report.pictures import ScenePictures, panels
from elnas.scene.opening import open_scene

MOST_PIXELS = 1000  # of a class, as in elnas
FILTER = 5  # the side of the baselines' majority filter
FIRST_TASK = "pines_drawn_0"  # it needs no files

Pair = tuple[np.ndarray, np.ndarray]  # a cube, and its labels with -1 where there are none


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


def majority(ids: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The most common class around each pixel. A table of spectra has no neighbours."""
    if ids.shape[1] == 1:
        return ids
    shares = [ndimage.uniform_filter((ids == key).astype(float), FILTER) for key in classes]
    return classes[np.argmax(shares, axis=0)]


def baselines(task: Path) -> dict[str, float]:
    """Macro-F1 of three scikit-learn classifiers, each with and without a majority filter."""
    known = read_list(task / "train.csv")
    tested = read_list(task / "test.csv")
    spectra = np.concatenate([cube[ids >= 0] for cube, ids in known]).astype(float)
    labels = np.concatenate([ids[ids >= 0] for _, ids in known])
    rng = np.random.default_rng(0)
    classes = np.unique(labels)
    kept = np.concatenate(
        [rng.permutation(np.flatnonzero(labels == k))[:MOST_PIXELS] for k in classes]
    )
    classifiers = {
        "SVM": SVC(C=100),
        "forest": RandomForestClassifier(random_state=0),
        "LDA": LinearDiscriminantAnalysis("lsqr", "auto"),
    }
    scores = {}
    for name, classifier in classifiers.items():
        model = make_pipeline(StandardScaler(), classifier).fit(spectra[kept], labels[kept])
        maps = [
            model.predict(cube.reshape(ids.size, -1).astype(float)).reshape(ids.shape)
            for cube, ids in tested
        ]
        scores[name] = macro_f1(maps, tested)
        scores[f"{name}, filtered"] = macro_f1([majority(m, classes) for m in maps], tested)
    return scores


def ours(task: Path) -> dict[str, float]:
    """Macro-F1, radius and cost of the default model. Its folds would not change it."""
    folder = RUNS / "tasks" / task.name
    if not (folder / "metrics.json").exists():
        elnas.run(task / "train.csv", output=folder, folds=0)
    members = load_dataset(Sources(scene=task / "test.csv"), 0).members
    with elnas.load(folder / "model.onnx") as model:
        maps = [model.predict(member.scene) for member in members]
    return {"macro_f1": macro_f1(maps, read_list(task / "test.csv")), **metrics_of(folder)["model"]}


def plot(task: Path, path: Path) -> None:
    """Draw a task's first scene, the labels that it gives, the default map and the truth."""
    dataset = load_dataset(Sources(scene=task / "train.csv"), 0)
    given = dataset.members[0]
    tested = load_dataset(Sources(scene=task / "test.csv"), 0).members[0].labels.ids
    with elnas.load(RUNS / "tasks" / task.name / "model.onnx") as model:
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


def processor_minutes(task: Path) -> float:
    """The processor time of a whole default run, with its score, over all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        start = sum(os.times()[2:4])
        command = [sys.executable, "-m", "elnas", "run", str(task / "train.csv"), "-o", folder]
        subprocess.run(command, check=True)
        return (sum(os.times()[2:4]) - start) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tasks, such as pines_drawn_0; by default all")
    parser.add_argument("--time", action="store_true", help=f"time a whole run of {FIRST_TASK}")
    parser.add_argument("--plot", type=Path, help=f"draw {FIRST_TASK} and its map")
    given = parser.parse_args()
    if given.time:
        minutes = processor_minutes(task_folder(FIRST_TASK))
        return print(f"{FIRST_TASK}: {minutes:.1f} processor minutes")
    draws = defaultdict(list)
    for name in given.names or task_names():
        stock = remembered(RUNS / "baselines" / f"{name}.json", baselines, task_folder(name))
        own = remembered(RUNS / "tasks" / f"{name}.json", ours, task_folder(name))
        draws[re.sub(r"_\d$", "", name)].append((stock, own))
    rows = []
    means = []
    for name, results in draws.items():
        stock = {key: np.mean([s[key] for s, _ in results]) for key in results[0][0]}
        best = max(stock, key=stock.__getitem__)
        means.append([stock["SVM"], stock[best], np.mean([own["macro_f1"] for _, own in results])])
        svm, baseline, score = (f"{value:.1f}" for value in means[-1])
        radii = ", ".join(str(own["radius"]) for _, own in results)
        rows.append([f"`{name}`", svm, f"{baseline} ({best})", score, radii])
    rows.append(["Mean", *(f"{value:.1f}" for value in np.mean(means, axis=0)), ""])
    print_table(["Task", "RBF SVM", "Best baseline", "elnas", "Its radius"], rows)
    if given.plot:
        remembered(RUNS / "tasks" / f"{FIRST_TASK}.json", ours, task_folder(FIRST_TASK))
        plot(task_folder(FIRST_TASK), given.plot)


if __name__ == "__main__":
    main()
