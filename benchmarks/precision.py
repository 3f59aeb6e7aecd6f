"""FP16 and INT8 against FP32 on whole scenes, rounding after every operator."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from benchmarks import common, stages
from benchmarks.accuracy import finished_run
from benchmarks.common import RUNS, print_table, remembered
from elnas.export.parity import export_network
from elnas.export.rounding import run_rounded
from elnas.network.checkpoint import load_model
from elnas.network.genotype import Genotype
from elnas.pipeline.fitting.dataset import Dataset
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.runtime.backends.onnx_runtime import OrtBackend

SPLITS = 2


def rounded_map(content: bytes, cube: np.ndarray) -> np.ndarray:
    card = OrtBackend(content, "The model").card
    pixels, valid = stages.graph_input(cube, card.bands, card.radius)
    index = run_rounded(onnx.load_from_string(content), pixels).classes[0]
    return np.where(valid, np.array([item.id for item in card.classes])[index], 0)


def agreement(fp32: bytes, fp16: bytes, cube: np.ndarray) -> float:
    exact = stages.mapped(fp32, cube)
    return float(np.mean((rounded_map(fp16, cube) == exact)[exact > 0]))


def measure(dataset: Dataset, run: Path) -> list[float]:
    loaded, cube = load_model(run / "model.pt"), stages.cube_of(dataset)
    fp32, fp16, int8 = (export_network(*loaded, p).content for p in ("fp32", "fp16", "int8"))
    maps = stages.mapped(fp32, cube), rounded_map(int8, cube)
    exact, low = (stages.overall_accuracy(ids, dataset) for ids in maps)
    loud, genotype = np.round(cube * 65_535 / np.nanmax(cube)), Genotype.read(run / "genotype.json")
    with tempfile.TemporaryDirectory() as folder:
        scaled = stages.with_cube(dataset, Path(folder) / "loud.npy", loud)
        model = stages.fitted(scaled, genotype)
        pair = [export_network(*model, precision).content for precision in ("fp32", "fp16")]
    return [agreement(fp32, fp16, cube), agreement(pair[0], pair[1], loud), exact - low]


def main() -> None:
    rows = []
    for name in common.at_hand(["indian_pines_random", "potsdam_random"]):
        results = 100 * np.array(
            [
                remembered(
                    RUNS / "precision" / f"{name}-{index}.json",
                    measure,
                    load_dataset(common.sources(name, index), 4),
                    finished_run(name, index),
                )
                for index in range(SPLITS)
            ]
        )
        worst = (*results[:, :2].min(0), results[:, 2].max())
        rows.append([f"`{name}`", *(f"{value:.2f}" for value in worst)])
    print_table(
        [f"Worst of {SPLITS} splits", "FP16 agrees, %", "With counts to 65,535", "INT8 loses, OA"],
        rows,
    )


if __name__ == "__main__":
    main()
