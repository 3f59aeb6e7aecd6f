"""Table 7 of the Mahalanobis multiple-kernel paper, its curves, and the exported machine's speed.

The nine largest classes, with principal components scaled to 0..1 and σ from 0.01 to 2, as there.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score, cohen_kappa_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks import common, stages
from benchmarks.common import RUNS, mean_and_deviation, print_table, remembered
from benchmarks.timing import race, repeated
from elnas.evaluate.splits import TEST, TRAIN, SplitOptions
from elnas.kernels.machine import fit_kernel_machine
from elnas.kernels.metric import LMNN
from elnas.kernels.options import KernelOptions
from elnas.kernels.svm import MultipleKernelSVC
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import KernelFamily
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.report import charts
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import Provenance
from elnas.scene.labels.reading import read_labels
from elnas.scene.opening import open_scene
from elnas.scene.options import LabelOptions
from elnas.scene.regions import Excerpt

COUNTS = (10, 20, 30, 40, 50)
DEFAULTS = "elnas's defaults, radius 0"
METHODS = {  # kernel, Mahalanobis, weighting; the paper's OA and kappa on Indian Pines
    "RBF": ("gaussian", False, "single", "73.23, 63.73"),
    "Polynomial": ("polynomial", False, "single", "75.77, 66.28"),
    "Mahalanobis RBF": ("gaussian", True, "single", "76.92, 67.79"),
    "Mahalanobis polynomial": ("polynomial", True, "single", "77.64, 68.62"),
    "NMF": ("gaussian", False, "nmf", "67.48, 64.81"),
    "Kernel NMF": ("gaussian", False, "knmf", "68.22, 65.63"),
    "Euclidean MKL1": ("gaussian", False, "equal", "74.23, 69.63"),
    "Euclidean MKL2": ("gaussian", False, "simplex", "76.07, 72.84"),
    "Mahalanobis MKL1": ("gaussian", True, "equal", "75.90, 73.25"),
    "Mahalanobis MKL2": ("gaussian", True, "simplex", "78.22, 74.25"),
}
PAPER_AT_50 = {  # support vectors, and seconds to train and to test
    "Euclidean MKL1": "2,570; 2.4, 13.2",
    "Euclidean MKL2": "1,790; 1.7, 9.4",
    "Mahalanobis MKL1": "1,980; 1.8, 8.8",
    "Mahalanobis MKL2": "1,450; 1.6, 7.0",
}


def nine_classes(files: Sources, count: int, seed: int) -> Dataset:
    ids = read_labels(str(files.labels)).ids
    keys, sizes = np.unique(ids[ids >= 0], return_counts=True)
    meaning = LabelOptions(ignore=",".join(map(str, keys[np.argsort(-sizes)[9:]])))
    splitting = SplitOptions(protocol="random", train=str(count), val="0", seed=seed)
    return load_dataset(files.model_copy(update={"meaning": meaning}), 0, splitting)


def measure(files: Sources, components: int, method: str, count: int, seed: int) -> dict[str, Any]:
    dataset = nine_classes(files, count, seed)
    (member,), start = dataset.members, time.process_time()
    if method == DEFAULTS:
        samples = dataset.samples(seed)
        fitted = KernelFamily(KernelOptions()).fit(samples, Provenance(seed=seed))
        trained = time.process_time() - start
        score = stages.scored(fitted.onnx, dataset)
        return {
            "oa": score["oa"],
            "kappa": score["kappa"],
            "train": trained,
            "test": score["map_seconds"],
        }
    known, asked = (stages.cube_of(dataset)[member.split.roles == role] for role in (TRAIN, TEST))
    kernel, mahalanobis, weighting, _ = METHODS[method]
    svm = MultipleKernelSVC(
        kernel, LMNN() if mahalanobis else None, weighting, np.linspace(0.01, 2, 10).tolist()
    )
    start = time.process_time()
    model = make_pipeline(PCA(components, random_state=0), MinMaxScaler(), svm).fit(
        known, member.pixels(TRAIN)
    )
    middle, predicted = time.process_time(), model.predict(asked)
    return {
        "train": middle - start,
        "test": time.process_time() - middle,
        "oa": accuracy_score(member.pixels(TEST), predicted),
        "kappa": cohen_kappa_score(member.pixels(TEST), predicted),
        "unique": len(svm.support_vectors_),
        "pairwise": int(np.count_nonzero(svm.pair_coefficients_)),
    }


def speed(files: Sources) -> None:
    """The export against scikit-learn, each from the same cube in memory to classes."""
    dataset = nine_classes(files, 50, 0)
    samples, spectra = dataset.samples(), stages.cube_of(dataset)
    fitted = KernelFamily(KernelOptions()).fit(samples, Provenance())
    machine = fit_kernel_machine(samples, KernelOptions())
    cube, front, svm = np.ascontiguousarray(spectra), machine.features.front, machine.svm
    pixels = cube.reshape(-1, cube.shape[2])[:, list(fitted.card.bands.used)]
    single = SVC(
        C=svm.C_,
        gamma=svm.components_[0, 0] ** 2 / (2 * svm.scales[int(svm.weights_.argmax())] ** 2),
    )
    single.fit(machine.features(samples.train), samples.train.targets)
    with (
        Mapper(OrtBackend(fitted.onnx, "The model")) as mapper,
        open_scene(files.scene) as scene,
    ):
        in_memory = Excerpt.of_lines(replace(scene.meta, dtype=cube.dtype), cube)
        entries = {
            f"Export, {len(svm.support_vectors_)} vectors": lambda: list(mapper.strips(in_memory)),
            "The estimator": lambda: svm.predict(front(pixels)),
            f"SVC with its main kernel, {len(single.support_)} vectors": lambda: single.predict(
                front(pixels)
            ),
        }
        rates = race({name: repeated(work, 1, len(pixels)) for name, work in entries.items()}, 7)
    best = next(iter(rates.values()))
    print_table(
        ["One thread", "Pixels a second", "The export's lead"],
        [(k, f"{v:,.0f}", f"{best / v:.1f}") for k, v in rates.items()],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--plot", type=Path)
    common.add_scene_option(parser)
    given = parser.parse_args()
    name, files = (
        common.own_scene(given.scene)
        if given.scene
        else ("indian_pines", common.sources("indian_pines"))
    )
    components = 40 if name == "pavia-university" else 30

    def runs(method: str, count: int) -> list[dict[str, Any]]:
        folder = RUNS / "kernels" / name / method.replace(" ", "-")
        return [
            remembered(
                folder / f"{count}-{seed}.json", measure, files, components, method, count, seed
            )
            for seed in range(given.repeats)
        ]

    def mean(results: list[dict[str, Any]], key: str) -> float:
        return float(np.mean([result.get(key, np.nan) for result in results]))

    rows = []
    for method in (*METHODS, DEFAULTS):
        results, is_cited = runs(method, 50), method in METHODS and not given.scene
        scores = [mean_and_deviation((r[key] for r in results), 2) for key in ("oa", "kappa")]
        vectors = (
            f"{mean(results, 'unique'):.0f} / {mean(results, 'pairwise'):,.0f}"
            if method in METHODS
            else ""
        )
        seconds = f"{mean(results, 'train'):.2f}, {mean(results, 'test'):.2f}"
        cited = [METHODS[method][3], PAPER_AT_50.get(method, "")] if is_cited else ["", ""]
        rows.append([method, *scores, cited[0], vectors, seconds, cited[1]])
    header = [
        "Method",
        "OA",
        "Kappa",
        "Paper's",
        "Vectors: unique / over pairs",
        "Seconds: train, test",
        "Paper's vectors; seconds",
    ]
    print_table(header, rows)
    curves = {method: [runs(method, count) for count in COUNTS] for method in PAPER_AT_50}
    cells = {
        method: [
            f"{100 * mean(r, 'oa'):.1f}; {mean(r, 'pairwise'):,.0f}; "
            f"{mean(r, 'train'):.2f}, {mean(r, 'test'):.2f}"
            for r in curve
        ]
        for method, curve in curves.items()
    }
    print_table(
        ["OA; vectors over pairs; seconds", *(f"{n} a class" for n in COUNTS)],
        [[k, *v] for k, v in cells.items()],
    )
    if given.plot:
        figure, pair = charts.new_axes(2, 9, 3.2)
        for axes, key, title in zip(pair, ("oa", "kappa"), ("OA, %", "Kappa, %"), strict=True):
            for method, curve in curves.items():
                axes.plot(COUNTS, [100 * mean(r, key) for r in curve], marker="o", label=method)
            axes.set(xlabel="Labels a class", ylabel=title, xticks=COUNTS)
        pair[0].legend(frameon=False)
        charts.save(figure, given.plot)
    speed(files)


if __name__ == "__main__":
    main()
