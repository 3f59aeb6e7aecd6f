"""What the search adds: its cells against random and fixed ones at equal cost.

All learn from the same teachers, and get the best window that their cells leave room for. A
control is narrowed until it has no more multiply-adds than the searched network. Agreement is the
share of the training windows' pixels that get the teachers' class before the window.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from benchmarks import common, stages
from benchmarks.common import RADIUS, RUNS, mean_and_deviation, print_table, remembered
from elnas.evaluate.splits import SplitOptions
from elnas.export.cards import cost_model
from elnas.export.parity import export_network
from elnas.network.checkpoint import Model
from elnas.network.genotype import EDGES, Cell, Edge, Genotype
from elnas.network.operations import OPS
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.sampling.pixels import MISSING, PixelTable
from elnas.search.budget import Cost
from elnas.search.options import SearchOptions
from elnas.search.strategy import search_genotype, with_cells
from elnas.search.supernet import Supernet
from elnas.training.inputs import TrainingSet
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach

SCENES = ("indian_pines_random", "potsdam_random", "textures")
SPLITS = 2
CONTROL_REACH = 2  # at most, so that a control keeps a window at radius 4
NARROWEST = 8


def textures(folder: Path, seed: int) -> Dataset:
    """Three classes of the same two materials in equal shares: stripes, speckle and blotches."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices((96, 96))
    labels = 1 + cols // 32
    noise = rng.normal(size=(2, *labels.shape))
    patterns = [rows % 2 == 0, noise[0] > 0, ndimage.gaussian_filter(noise[1], 2) > 0]
    spectra = rng.uniform(1000, 4000, (2, 32))[np.choose(labels - 1, patterns).astype(int)]
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "scene.npy", (spectra + rng.normal(0, 100, spectra.shape)).astype(np.float32))
    np.save(folder / "labels.npy", labels)
    files = Sources(scene=folder / "scene.npy", labels=folder / "labels.npy")
    return load_dataset(files, 4, SplitOptions(train="30%", val="0", seed=seed))


def random_cells(base: Genotype, rng: np.random.Generator) -> list[Cell]:
    net = Supernet(Genotype(radius=min(base.radius, CONTROL_REACH)), 1, 2, OPS)
    while net.open:
        slot = list(net.open)[rng.integers(len(net.open))]
        net.decide(slot, net.open[slot][rng.integers(1, len(net.open[slot]))])
    return net.cells_with({})


def fixed_cells() -> list[Cell]:
    """A chain with a skip into each node, which starts with a 3×3 inverted residual."""
    chain = dict(zip(range(2, 7), ("ir3", "se", "spectral", "se", "spectral"), strict=True))
    cell = tuple(
        Edge(source=source, target=target, op=chain[target] if source else "skip")
        for source, target in EDGES
        if source in (0, target - 1)
    )
    return [cell, cell]


def narrowed(genotype: Genotype, cost: Callable[[Genotype], Cost], most: int) -> Genotype:
    """The genotype at the greatest width with at most so many multiply-adds."""
    while cost(genotype).multiply_adds > most and genotype.width > NARROWEST:
        genotype = genotype.changed(width=genotype.width - 4)
    return genotype


@torch.no_grad()
def agreement(model: Model, table: PixelTable, votes: torch.Tensor) -> float:
    """On the pixels whose surroundings the table holds, as far as any contender may look."""
    around = table.surroundings(np.arange(len(table)), table.radius)
    whole = np.flatnonzero((around != MISSING).all((1, 2)))[:4000]
    squares = table.surroundings(whole, model.genotype.reach)
    logits = model.network.pixel_logits(torch.from_numpy(model.front(table.spectra)[squares]))
    return float((logits[:, 0, 0].argmax(1) == votes[whole].argmax(1)).double().mean())


def compare(name: str, index: int) -> dict[str, Any]:
    if name == "textures":
        dataset = textures(RUNS / "controls" / f"textures-{index}", index)
    else:
        dataset = load_dataset(common.sources(name, index), RADIUS[name])
    samples = dataset.samples()
    training = TrainOptions()
    shared = ResumeFile()
    cost = cost_model(samples, SearchOptions())
    searched, history = search_genotype(samples, SearchOptions(), training, cost, shared)
    data = TrainingSet(samples, searched.front.normalise)
    teaching = teach(data, training, shared)
    controls: dict[str, list[Cell]] = {
        "Random cells": random_cells(searched, np.random.default_rng(index)),
        "Fixed cells": fixed_cells(),
        "Plain layers": [(), ()],
    }
    contenders = {"Searched cells": searched}
    for label, cells in controls.items():
        control = with_cells(searched, cells, history.windows)
        contenders[label] = narrowed(control, cost, cost(searched).multiply_adds)
    results = {}
    for label, genotype in contenders.items():
        model, card = stages.taught(samples, genotype, teaching)
        score = stages.scored(export_network(model, card).content, dataset)
        results[label] = {
            "multiply_adds": card.multiply_adds,
            "agreement": agreement(model, data.table, teaching.votes),
            "oa": score["oa"],
            "macro_f1": score["macro_f1"],
        }
    return results


def main() -> None:
    rows = []
    for name in common.at_hand(SCENES):
        splits = [
            remembered(RUNS / "controls" / f"{name}-{index}.json", compare, name, index)
            for index in range(SPLITS)
        ]
        for number, label in enumerate(splits[0]):
            own = [split[label] for split in splits]
            work = np.mean([result["multiply_adds"] for result in own])
            keys = ("agreement", "oa", "macro_f1")
            scores = [mean_and_deviation(result[key] for result in own) for key in keys]
            rows.append(["" if number else f"`{name}`", label, f"{work:,.0f}", *scores])
    header = ["Scene", "Network", "Multiply-adds", "Agreement", "Test OA", "Test Macro-F1"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
