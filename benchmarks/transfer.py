"""EL-NAS's transfer experiments: a genotype from one scene, trained on another with few labels.

Each source is searched once, on 10% of its labels, with the default settings. The whole
genotype moves: cells, kind of front end and pooling. Two more pixels a class set the temperature.
"""

import argparse

from benchmarks import common, stages
from benchmarks.common import RUNS, mean_and_deviation, print_table
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.data import Sources
from elnas.pipeline.dataset import Dataset, load_dataset
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

PAPER = {("indian_pines", "10"): "87.95, 88.60", ("indian_pines", "20"): "90.00, 90.39"}


def drawn(files: Sources, train: str, val: str, seed: int) -> Dataset:
    return load_dataset(files, 4, SplitOptions(protocol="random", train=train, val=val, seed=seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2)
    common.add_scene_option(parser)
    given, folder, rows = parser.parse_args(), RUNS / "transfer", []
    scenes = {name: common.sources(name) for name in ("indian_pines", "salinas_a", "potsdam")}
    scenes |= dict([common.own_scene(given.scene)] if given.scene else [])
    options = SearchOptions()
    genotypes = {
        name: stages.searched(
            folder / f"{name}.json", drawn(files, "10%", "0", 100), options, TrainOptions()
        )[0]
        for name, files in scenes.items()
    }
    for target, files in scenes.items():
        for count in ("10", "20"):
            draws = [drawn(files, count, "2", seed) for seed in range(given.draws)]
            cells = [
                mean_and_deviation(
                    stages.trained(
                        folder / f"{source}-{target}-{count}-{i}.json",
                        data,
                        genotype,
                        TrainOptions(),
                    )["oa"]
                    for i, data in enumerate(draws)
                )
                for source, genotype in genotypes.items()
            ]
            rows.append([target, count, *cells, PAPER.get((target, count), "")])
    sources = [f"From {name}" for name in scenes]
    print_table(["Trained on", "Labels a class", *sources, "Paper: own search, from Salinas"], rows)


if __name__ == "__main__":
    main()
