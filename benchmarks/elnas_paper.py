"""The EL-NAS paper's main table and its ablations, with `--preset paper`.

An effort of 1 is the paper's schedule; the defaults here fit a small CPU.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import common, stages
from benchmarks.common import RUNS, mean_and_deviation, print_table
from elnas.evaluate.splits import SplitOptions
from elnas.network.genotype import Front
from elnas.pipeline.dataset import Dataset, load_dataset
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
ABLATIONS: dict[
    str, tuple[dict[str, Any], float | None]
] = {  # with the paper's OA, on a scene that it does not name
    "IR": ({"ops": "ir3,ir5"}, 98.10),
    "IR + SE": ({"ops": "ir3,ir5,se"}, 98.21),
    "IR + spectral": ({"ops": "ir3,ir5,spectral"}, 98.14),
    "IR + spatial": ({"ops": "ir3,ir5,spatial"}, 98.14),
    "IR + spectral + spatial": ({"ops": "ir3,ir5,spectral,spatial"}, 98.16),
    "All; cross-entropy alone": (PLAIN, 98.31),
    "All; + Beta-decay": (PLAIN | {"beta_decay": True}, 98.45),
    "All; + generalisation loss": ({"skip_rule": "off"}, 98.81),
    "All; + regularised skip weight": ({}, 98.82),
    "All; + regularised skip logit": ({"skip_rule": "logit"}, None),
}


def main_table(name: str, data: Callable[[int], Dataset], given: argparse.Namespace) -> None:
    """The preset, and the same cells on MNF components, which shows what the front end costs."""
    efforts, columns = (given.search_effort or 0.3, given.train_effort or 0.3), {}
    search, train = (TrainOptions(preset="paper", effort=effort) for effort in efforts)
    for label, front in (
        ("Preset", None),
        ("On MNF", Front(kind="mnf", components=20, normalise=False)),
    ):
        results = []
        for index in range(given.splits or 5):
            folder, dataset = RUNS / "paper" / f"{name}-{index}-{efforts[0]}", data(index)
            genotype, seconds = stages.searched(
                folder / "search.json", dataset, SearchOptions(), search
            )
            genotype = genotype.changed(front=front or genotype.front)
            path = folder / f"{genotype.front.kind}-{efforts[1]}.json"
            results.append(
                stages.trained(path, dataset, genotype, train) | {"search_seconds": seconds}
            )
        columns[label] = results
    is_pines, classes = name == "indian_pines", columns["Preset"][0]["per_class"]
    names = INDIAN_PINES.split(",") if is_pines else [row["name"] for row in classes]
    rows: list[list[object]] = [
        [title, PAPER_CLASSES[k] if is_pines else ""]
        + [mean_and_deviation(r["per_class"][k]["recall"] for r in c) for c in columns.values()]
        for k, title in enumerate(names)
        if classes[k]["pixels"]
    ]
    for key, title in (("oa", "**OA**"), ("aa", "**AA**"), ("kappa", "**Kappa**")):
        ours = [mean_and_deviation((r[key] for r in c), 2) for c in columns.values()]
        rows.append([title, PAPER[key] if is_pines else "", *ours])
    for key, title, paper in (
        ("parameters", "Parameters", "274,613"),
        ("search_seconds", "Search, s", "68"),
        ("train_seconds", "Training, s", "88"),
        ("map_seconds", "Mapping, s", "0.9"),
    ):
        means = [f"{np.mean([r[key] for r in c]):,.0f}" for c in columns.values()]
        rows.append([title, paper if is_pines else "", *means])
    print_table(["", "Paper", *columns], rows)


def ablations(name: str, data: Callable[[int], Dataset], given: argparse.Namespace) -> None:
    """At half the width and on MNF components, to fit ten variants into a small CPU."""
    efforts, rows = (given.search_effort or 0.2, given.train_effort or 0.15), []
    for number, (label, (changes, paper)) in enumerate(ABLATIONS.items()):
        options, results, skips = (
            SearchOptions(front="mnf", width=32, node_width=8, **changes),
            [],
            [],
        )
        for index in range(given.splits or 2):
            search, train = (TrainOptions(preset="paper", effort=e, seed=index) for e in efforts)
            folder, dataset = (
                RUNS / "ablations" / f"{name}-{number}-{index}-{efforts[0]}",
                data(index),
            )
            genotype = stages.searched(folder / "search.json", dataset, options, search)[0]
            results.append(stages.trained(folder / f"{efforts[1]}.json", dataset, genotype, train))
            skips.append(sum(edge.op == "skip" for edge in genotype.cells[0]))
        scores = [mean_and_deviation(r[key] for r in results) for key in PAPER]
        rows.append([label, *scores, ", ".join(map(str, skips)), paper or ""])
    print_table(["Search", "OA", "AA", "Kappa", "Skips of 10 edges", "Paper's OA"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["main", "ablations"])
    parser.add_argument("--splits", type=int)
    parser.add_argument("--search-effort", type=float)
    parser.add_argument("--train-effort", type=float)
    common.add_scene_option(parser)
    given = parser.parse_args()

    def data(index: int) -> Dataset:
        if not given.scene:
            return load_dataset(common.sources("indian_pines_random", index), 4)
        name, files = common.own_scene(given.scene)
        train, val = SIZES[name]
        return load_dataset(
            files, 4, SplitOptions(protocol="random", train=train, val=val, seed=index)
        )

    name = given.scene[0] if given.scene else "indian_pines"
    (main_table if given.table == "main" else ablations)(name, data, given)


if __name__ == "__main__":
    main()
