"""What the search adds where shape matters: its cells against random ones and plain layers.

All learn from the same teachers. A random cell has as many operations as the
searched one, at the same widths, so it costs the same. Plain layers get the best window, and the
largest size that costs no more.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import stages
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.task_files import task_folder, task_names
from benchmarks.tasks import macro_f1, read_list
from elnas.export.cards import cost_model
from elnas.export.parity import export_network
from elnas.network.genotype import Genotype
from elnas.network.operations import OPERATIONS
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.families import single_threaded
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.search.budget import Budget
from elnas.search.compression import PIXEL_NOISE, SHAPE_OPS
from elnas.search.options import SearchOptions
from elnas.search.strategy import search_genotype
from elnas.training.inputs import TrainingSet
from elnas.training.judging import choose_window
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach

TASKS = ("weeds", "zurich_drawn_0")
RANDOM_CELLS = 2


def with_random_operations(searched: Genotype, radius: int, rng: np.random.Generator) -> Genotype:
    """Return the genotype with a random dilation on each edge that is no skip."""
    while True:
        cell = [
            edge
            if edge.op == "skip"
            else edge.model_copy(update={"op": str(rng.choice(SHAPE_OPS))})
            for edge in searched.cells[0]
        ]
        if sum(OPERATIONS[edge.op].reach for edge in cell) <= radius:
            return searched.changed(cells=(tuple(cell), ()))


def compare(task: Path) -> dict[str, Any]:
    """Return each contender's Macro-F1 through its exported model, with its cost and operations."""
    samples = load_dataset(Sources(scene=task / "train.csv")).samples()
    options = SearchOptions()
    training = TrainOptions()
    shared = ResumeFile()
    cost = cost_model(samples, options)
    searched, history = search_genotype(samples, options, training, cost, shared)
    teaching = teach(TrainingSet(samples, searched.front.normalise), training, shared)

    contenders = {"Searched cells": searched}
    for seed in range(RANDOM_CELLS):
        rng = np.random.default_rng(seed)
        contenders[f"Random cells {seed + 1}"] = with_random_operations(
            searched, samples.max_radius, rng
        )
    window = choose_window(history.windows, searched.radius).window
    plain = searched.with_window(window, cells=((), ()), noise=PIXEL_NOISE)
    sizes = Budget(cost, options).sizes(plain)
    limit = cost(searched).multiply_adds
    contenders["Plain layers"] = next(
        (size for size in sizes if cost(size).multiply_adds <= limit), sizes[-1]
    )

    tested = read_list(task / "test.csv")
    results = {}
    for label, genotype in contenders.items():
        model, card = stages.taught(samples, genotype, teaching)
        onnx = export_network(model, card).content
        results[label] = {
            "macro_f1": macro_f1([stages.mapped(onnx, cube) for cube, _ in tested], tested),
            "multiply_adds": card.multiply_adds,
            "radius": card.radius,
            "operations": [edge.op for edge in genotype.cells[0] if edge.op != "skip"],
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"tasks; by default {' and '.join(TASKS)}")
    rows = []
    for name in parser.parse_args().names or [name for name in TASKS if name in task_names()]:
        with single_threaded():
            results = remembered(RUNS / "controls" / f"{name}.json", compare, task_folder(name))
        for label, result in results.items():
            figures = [
                f"{result['macro_f1']:.1f}",
                f"{result['multiply_adds']:,}",
                result["radius"],
            ]
            task = re.sub(r"_\d$", "", name)
            rows.append([f"`{task}`", label, *figures, ", ".join(result["operations"])])
    print_table(["Task", "Network", "Macro-F1", "Multiply-adds", "Radius", "Operations"], rows)


if __name__ == "__main__":
    main()
