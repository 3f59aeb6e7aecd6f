"""The EL-NAS paper's main table and its ablations, with `--preset paper`.

An effort of 1 is the paper's schedule, which the main table follows.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks import common, stages
from benchmarks.common import RUNS, SPLITS, mean_and_deviation, mean_and_interval, print_table
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.datasets import INDIAN_PINES
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

PAPER_CLASSES = (
    *(68.18, 90.57, 95.57, 87.05, 92.09, 96.56, 96.30, 100.0),
    *(89.47, 93.74, 96.72, 96.93, 99.66, 99.59, 85.29, 88.89),
)
PAPER = {"oa": 94.96, "aa": 93.39, "kappa": 94.20}
SIZES = {  # training and validation; the paper runs the last two only with counts
    "pavia-university": ("1%", "3%"),
    "houston": ("3%", "3%"),
    "salinas": ("20", "0"),
    "chikusei": ("20", "0"),
}
PLAIN = {"skip_rule": "off", "generalisation_loss": False, "beta_decay": False}
WHOLE = "All; + regularised skip weight"  # the preset itself
ABLATIONS: dict[str, tuple[dict[str, Any], float | None]] = {  # with the paper's OA
    "IR": ({"ops": "ir3,ir5"}, 98.10),
    "IR + SE": ({"ops": "ir3,ir5,se"}, 98.21),
    "IR + spectral": ({"ops": "ir3,ir5,spectral"}, 98.14),
    "IR + spatial": ({"ops": "ir3,ir5,spatial"}, 98.14),
    "IR + spectral + spatial": ({"ops": "ir3,ir5,spectral,spatial"}, 98.16),
    "All; cross-entropy alone": (PLAIN, 98.31),
    "All; + Beta-decay": (PLAIN | {"beta_decay": True}, 98.45),
    "All; + generalisation loss": ({"skip_rule": "off"}, 98.81),
    WHOLE: ({}, 98.82),
    "All; + regularised skip logit": ({"skip_rule": "logit"}, None),
}
COSTS = (  # the key, its title and the paper's figure
    ("parameters", "Parameters", "274,613"),
    ("search_seconds", "Search, s", "68"),
    ("train_seconds", "Training, s", "88"),
    ("map_seconds", "Mapping, s", "0.9"),
)
# The shares of the paper's schedules, for the search and for training.
EFFORTS = {"main": (1.0, 1.0), "ablations": (0.2, 0.5), "causes": (1.0, 0.3)}
SPLIT_COUNTS = {"main": SPLITS, "ablations": SPLITS, "causes": 1}
ABLATION_SETTINGS = {"front": "mnf", "width": 32, "node_width": 8}  # with these, it learns sooner


class Change(NamedTuple):
    """Other values for the two choices of the preset's training, and for its size."""

    balance: float
    first_scale: float
    widening: float = 1  # the factor on both widths


CAUSES = {
    "Pixels drawn evenly, usual first weights": Change(balance=0, first_scale=1),
    "The same, at the paper's size": Change(balance=0, first_scale=1, widening=2.5),
    "Rare classes drawn more often": Change(balance=0.5, first_scale=1),
    "Smaller first weights": Change(balance=0, first_scale=0.25),
    "Both: the preset": None,
}


class Experiment(NamedTuple):
    """A scene with its splits, and the share of the paper's schedules that is run on them."""

    scene: str
    data: Callable[[int], Dataset]  # from a split's seed
    seeds: list[int]
    search_effort: float
    train_effort: float

    def result(
        self, variant: str, options: SearchOptions, seed: int, change: Change | None = None
    ) -> dict[str, Any]:
        """Search and train on one split. Give the test score, the costs and the count of skips."""
        folder = RUNS / "paper" / f"{self.scene}-{variant}-{seed}-{self.search_effort}"
        dataset = self.data(seed)
        search = TrainOptions(preset="paper", effort=self.search_effort, seed=seed)
        train = TrainOptions(preset="paper", effort=self.train_effort, seed=seed)
        genotype, seconds = stages.searched(folder / "search.json", dataset, options, search)
        if change:
            path = folder / f"{self.train_effort}-{'-'.join(map(str, change))}.json"
            genotype = genotype.changed(
                balance=change.balance,
                width=round(change.widening * genotype.width),
                node_width=round(change.widening * genotype.node_width),
            )
            with mock.patch("elnas.training.train.PAPER_FIRST_SCALE", change.first_scale):
                score = stages.trained(path, dataset, genotype, train)
        else:
            score = stages.trained(folder / f"{self.train_effort}.json", dataset, genotype, train)
        skips = sum(edge.op == "skip" for edge in genotype.cells[0])
        return {**score, "search_seconds": seconds, "skips": skips}


def main_table(experiment: Experiment) -> None:
    """The preset's recall of each class, its scores and its costs, beside the paper's."""
    results = [experiment.result("preset", SearchOptions(), seed) for seed in experiment.seeds]
    is_pines = experiment.scene == "indian_pines"
    rows: list[list[object]] = []
    for index, entry in enumerate(results[0]["per_class"]):
        if entry["pixels"]:
            title = INDIAN_PINES.split(",")[index] if is_pines else entry["name"]
            recall = mean_and_deviation(result["per_class"][index]["recall"] for result in results)
            rows.append([title, PAPER_CLASSES[index] if is_pines else "", recall])
    for key, title in (("oa", "**OA**"), ("aa", "**AA**"), ("kappa", "**Kappa**")):
        score = mean_and_deviation((result[key] for result in results), 2)
        rows.append([title, PAPER[key] if is_pines else "", score])
    for key, title, paper in COSTS:
        mean = np.mean([result[key] for result in results])
        rows.append([title, paper if is_pines else "", f"{mean:,.0f}"])
    print_table(["", "Paper", "Preset"], rows)


def ablations(experiment: Experiment) -> None:
    """Each variant, small and on MNF components, and its difference from the preset by split."""
    results: dict[str, list[dict[str, Any]]] = {label: [] for label in ABLATIONS}
    for seed in experiment.seeds:
        for number, (label, (changes, _)) in enumerate(ABLATIONS.items()):
            options = SearchOptions.model_validate(ABLATION_SETTINGS | changes)
            results[label].append(experiment.result(f"ablation{number}", options, seed))
    rows = []
    for label, own in results.items():
        scores = [mean_and_interval(result[key] for result in own) for key in ("oa", "aa")]
        gains = [mine["oa"] - whole["oa"] for mine, whole in zip(own, results[WHOLE], strict=True)]
        gain = "" if label == WHOLE else mean_and_interval(gains, sign="+")
        skips = np.mean([result["skips"] for result in own])
        rows.append([label, *scores, gain, f"{skips:.1f}", ABLATIONS[label][1] or ""])
    header = ["Search", "OA", "AA", "OA less the preset's", "Skips of 10 edges", "Paper's OA"]
    print_table(header, rows)


def causes(experiment: Experiment) -> None:
    """The main table's cells, trained with and without two choices that the paper leaves open."""
    options = SearchOptions()
    rows = []
    for label, change in CAUSES.items():
        results = [experiment.result("preset", options, seed, change) for seed in experiment.seeds]
        scores = [mean_and_interval(result[key] for result in results) for key in ("oa", "aa")]
        parameters = np.mean([result["parameters"] for result in results])
        rows.append([label, f"{parameters:,.0f}", *scores])
    print_table(["Training", "Parameters", "OA", "AA"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=list(EFFORTS))
    parser.add_argument("--splits", type=int, help="by default 5, and 1 for causes")
    parser.add_argument("--search-effort", type=float)
    parser.add_argument("--train-effort", type=float)
    common.add_scene_option(parser)
    given = parser.parse_args()

    def data(seed: int) -> Dataset:
        if not given.scene:
            return load_dataset(common.sources("indian_pines_random", seed), 4)
        name, files = common.own_scene(given.scene)
        train, val = SIZES[name]
        splitting = SplitOptions(protocol="random", train=train, val=val, seed=seed)
        return load_dataset(files, 4, splitting)

    experiment = Experiment(
        scene=given.scene[0] if given.scene else "indian_pines",
        data=data,
        seeds=list(range(given.splits or SPLIT_COUNTS[given.table])),
        search_effort=given.search_effort or EFFORTS[given.table][0],
        train_effort=given.train_effort or EFFORTS[given.table][1],
    )
    tables = {"main": main_table, "ablations": ablations, "causes": causes}
    tables[given.table](experiment)


if __name__ == "__main__":
    main()
