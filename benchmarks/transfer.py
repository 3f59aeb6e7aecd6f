"""EL-NAS's transfer experiments: a genotype from one scene, trained on another with few labels.

Each source is searched once, on 10% of its labels, with the default settings. The whole
genotype moves: cells, kind of front end and window. Two more pixels a class validate.
"""

import argparse
from collections.abc import Mapping

from benchmarks import common, stages
from benchmarks.common import RUNS, mean_and_deviation, print_table, remembered
from elnas.evaluate.splits import SplitOptions
from elnas.export.parity import export_network
from elnas.network.genotype import Genotype
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.families import single_threaded
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.search.options import SearchOptions
from elnas.training.inputs import TrainingSet
from elnas.training.options import TrainOptions
from elnas.training.resuming import ResumeFile
from elnas.training.teaching import teach

PAPER = {("indian_pines", "10"): "87.95, 88.60", ("indian_pines", "20"): "90.00, 90.39"}
SEARCH_SEED = 100  # of the split that a source is searched on
FOLDER = RUNS / "transfer"


def drawn(files: Sources, train: str, val: str, seed: int) -> Dataset:
    return load_dataset(files, 4, SplitOptions(protocol="random", train=train, val=val, seed=seed))


def accuracies(
    files: Sources, count: str, seed: int, genotypes: Mapping[str, Genotype]
) -> dict[str, float]:
    """The test OA of each genotype on one draw of labels, all from the same teachers."""
    dataset = drawn(files, count, "2", seed)
    samples = dataset.samples()
    found = {}
    with single_threaded():
        teaching = teach(TrainingSet(samples, normalise=True), TrainOptions(), ResumeFile())
        for source, genotype in genotypes.items():
            model, card = stages.taught(samples, genotype, teaching)
            found[source] = stages.scored(export_network(model, card).content, dataset)["oa"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3)
    common.add_scene_option(parser)
    given = parser.parse_args()
    names = common.at_hand(["indian_pines", "salinas_a", "potsdam"])
    scenes = {name: common.sources(name) for name in names}
    if given.scene:
        scenes.update([common.own_scene(given.scene)])
    genotypes = {}
    for name, files in scenes.items():
        dataset = drawn(files, "10%", "0", SEARCH_SEED)
        path = FOLDER / f"{name}.json"
        genotypes[name] = stages.searched(path, dataset, SearchOptions(), TrainOptions())[0]
    rows = []
    for target, files in scenes.items():
        for count in ("10", "20"):
            draws = []
            for seed in range(given.draws):
                path = FOLDER / "-".join(scenes) / f"{target}-{count}-{seed}.json"
                draws.append(remembered(path, accuracies, files, count, seed, genotypes))
            scores = [mean_and_deviation(draw[source] for draw in draws) for source in genotypes]
            rows.append([target, count, *scores, PAPER.get((target, count), "")])
    sources = [f"From {name}" for name in scenes]
    print_table(["Trained on", "Labels a class", *sources, "Paper: own search, from Salinas"], rows)


if __name__ == "__main__":
    main()
