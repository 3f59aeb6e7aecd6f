"""The default model outside the laboratory: other light, raw counts, and unknown materials."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import common, stages
from benchmarks.accuracy import finished_run
from benchmarks.common import RUNS, print_table, remembered
from elnas.evaluate.splits import TEST, Split, SplitOptions
from elnas.network.genotype import Genotype
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.labels.legend import Legend
from elnas.scene.options import ReadOptions
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

GAINS = (1.0, 0.7, 1.3)
WHITE = 10_000.0  # the panel, in the scene's units
DEAD_SHARE = 0.005
NOVELTY_EFFORT = 0.01  # novelty does not depend on the network's weights


def setting(name: str) -> tuple[Dataset, Genotype]:
    """A random 3% split, and what the default search finds on it."""
    if name != "salinas_a":
        dataset = load_dataset(common.sources(name, 0), 4)
        return dataset, Genotype.read(finished_run(name, 0) / "genotype.json")
    dataset = load_dataset(
        common.sources(name), 4, SplitOptions(protocol="random", train="3%", val="3%")
    )
    path = RUNS / "field" / "salinas_a-search.json"
    return dataset, stages.searched(path, dataset, SearchOptions(), TrainOptions())[0]


def light(dataset: Dataset, genotype: Genotype) -> list[float]:
    onnx, cube = stages.exported(dataset, genotype), stages.cube_of(dataset)
    return [stages.overall_accuracy(stages.mapped(onnx, gain * cube), dataset) for gain in GAINS]


def raw_counts(dataset: Dataset, genotype: Genotype) -> float:
    """Agreement with the clean map, through uneven gain and offset, and dead elements."""
    cube, rng = stages.cube_of(dataset), np.random.default_rng(0)
    gain, offset = rng.uniform(1.5, 3, cube.shape[1:]), rng.uniform(100, 400, cube.shape[1:])
    gain[rng.random(gain.shape) < DEAD_SHARE] = 0
    with tempfile.TemporaryDirectory() as name:

        def references(label: str, dark: np.ndarray, white: np.ndarray) -> ReadOptions:
            paths = [Path(name) / f"{label}-{kind}.npy" for kind in ("dark", "white")]
            for path, values in zip(paths, (dark, white), strict=True):
                np.save(path, values)
            return ReadOptions(dark=paths[0], white=paths[1])

        def counts(values: np.ndarray) -> np.ndarray:
            return np.round(values * gain + offset).clip(0, 65_535).astype(np.uint16)

        flat = np.ones((50, *cube.shape[1:]))
        ideal = references("ideal", 0 * flat, WHITE * flat)
        real = references("real", *(counts(rng.normal(level * flat, 3)) for level in (0, WHITE)))
        onnx = stages.exported(
            stages.with_cube(dataset, Path(name) / "clean.npy", cube, ideal), genotype
        )
        return float(
            np.mean(stages.mapped(onnx, counts(cube), real) == stages.mapped(onnx, cube, ideal))
        )


def held_out(dataset: Dataset, genotype: Genotype, key: int) -> list[float]:
    """The unknown shares of a class that never trained, and of the other classes' test pixels."""
    (member,) = dataset.members
    is_novel = member.labels.ids == key
    others = tuple(item for item in dataset.classes if item.id != key)
    without = replace(member, split=Split(member.split.roles * ~is_novel))
    fewer = replace(dataset, members=(without,), classes=others)
    onnx = stages.exported(fewer, genotype.changed(distil=False), NOVELTY_EFFORT)
    unknown = stages.mapped(onnx, stages.cube_of(dataset), unknown=True) == Legend(others).unknown
    return [float(unknown[mask].mean()) for mask in (is_novel, without.split.roles == TEST)]


def main() -> None:
    rows = []
    for name in common.at_hand(["salinas_a", "indian_pines_random", "potsdam_random"]):
        given, folder = setting(name), RUNS / "field" / name
        accuracies = remembered(folder / "light.json", light, *given)
        agreement = (
            None if "potsdam" in name else remembered(folder / "raw.json", raw_counts, *given)
        )
        shares = [
            remembered(folder / f"{c.id}.json", held_out, *given, c.id) for c in given[0].classes
        ]
        novel, known = np.mean(shares, axis=0)
        values = (*accuracies, agreement, novel, np.min(shares, axis=0)[0], known)
        rows.append(
            [
                name.removesuffix("_random"),
                *(f"{100 * v:.1f}" if v is not None else "" for v in values),
            ]
        )
    header = ["Scene", *(f"OA, light × {gain}" for gain in GAINS), "Raw counts agree"]
    print_table([*header, "Held-out class unknown", "The least", "Known pixels unknown"], rows)


if __name__ == "__main__":
    main()
