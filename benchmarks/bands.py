"""Accuracy against the number of bands on Indian Pines: chosen ones, and evenly spaced ones.

Every model is the default fit on an `indian_pines_random` split, scored through its export. Evenly
spaced bands are what `--drop-bands` leaves, so that model's teachers read no others either.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import common, stages
from benchmarks.accuracy import finished_run, metrics_of
from benchmarks.common import RUNS, SPLITS, mean_and_deviation, print_table, remembered
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.families import fit_model
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.job import Job
from elnas.report import charts
from elnas.scene.options import ReadOptions, format_ranges

NAME = "indian_pines_random"
ALL_BANDS = 200
MAIN_COUNT = 20
COUNTS = (5, 10, MAIN_COUNT)
CHOSEN = "Chosen"
EVEN = "Evenly spaced"
RANGES = 4
IN_RANGES = f"Chosen in {RANGES} runs"


class Trial(NamedTuple):
    method: str
    bands: int


def overall_accuracy(trial: Trial, seed: int) -> float:
    sources = common.sources(NAME, seed)
    sampling = SampleOptions()
    if trial.method == EVEN:
        kept = ((np.arange(trial.bands) + 0.5) * ALL_BANDS / trial.bands).astype(int)
        dropped = np.delete(np.arange(ALL_BANDS), kept) + 1
        read = ReadOptions(drop_bands=format_ranges(dropped.tolist()))
        sources = sources.model_copy(update={"read": read})
    else:
        ranges = RANGES if trial.method == IN_RANGES else None
        sampling = SampleOptions(max_bands=trial.bands, band_ranges=ranges)
    dataset = load_dataset(sources, common.RADIUS[NAME])
    fitted = fit_model(Job(sources=sources, sampling=sampling), dataset)
    return float(stages.scored(fitted.onnx, dataset)["oa"])


def plot(results: Mapping[Trial, list[float]], with_all: list[float], path: Path) -> None:
    """Draw the means over the splits that every trial has."""
    shared = min(map(len, results.values()))
    figure, (axes,) = charts.new_axes(1, 6, 3.6)
    for method in (CHOSEN, EVEN, IN_RANGES):
        own = {trial.bands: scores for trial, scores in results.items() if trial.method == method}
        means = [100 * np.mean(scores[:shared]) for scores in own.values()]
        axes.plot(list(own), means, marker="o", label=method)
    axes.axhline(100 * np.mean(with_all[:shared]), color=charts.GREY, label=f"All {ALL_BANDS}")
    counts = sorted({trial.bands for trial in results})
    axes.set(xlabel="Bands", ylabel="Overall accuracy, %", xticks=counts)
    axes.legend()
    charts.save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=COUNTS)
    parser.add_argument("--splits", type=int, default=2, help=f"{MAIN_COUNT} free bands get all")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    trials = [Trial(method, count) for count in given.counts for method in (CHOSEN, EVEN)]
    trials.append(Trial(IN_RANGES, max(given.counts)))
    results: dict[Trial, list[float]] = {}
    for trial in trials:
        is_main = trial.bands == MAIN_COUNT and trial.method != IN_RANGES
        seeds = range(SPLITS if is_main else given.splits)
        folder = RUNS / "bands" / f"{trial.method}-{trial.bands}"
        results[trial] = [
            remembered(folder / f"{seed}.json", overall_accuracy, trial, seed) for seed in seeds
        ]
    with_all = [metrics_of(finished_run(NAME, seed))["oa"] for seed in range(SPLITS)]
    rows = [[ALL_BANDS, "All", SPLITS, mean_and_deviation(with_all, 2), ""]]
    for trial, scores in results.items():
        loss = mean_and_deviation(np.subtract(with_all[: len(scores)], scores), 2)
        rows.append([trial.bands, trial.method, len(scores), mean_and_deviation(scores, 2), loss])
    print_table(["Bands", "Which", "Splits", "OA", "Below all bands, on the same splits"], rows)
    if given.plot:
        plot(results, with_all, given.plot)


if __name__ == "__main__":
    main()
