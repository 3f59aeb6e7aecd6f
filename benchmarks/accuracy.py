"""The default configuration on the seeded splits: `elnas run`, scored on the test pixels."""

import argparse
import json
from pathlib import Path
from typing import Any, Literal

from benchmarks import common
from benchmarks.common import RADIUS, RUNS, SPLITS, mean_and_deviation, print_table
from elnas.evaluate.splits import SplitOptions
from elnas.pipeline.job import Job
from elnas.pipeline.run import run


def finished_run(name: str, index: int, model: Literal["nas", "mkl"] = "nas") -> Path:
    """The folder of the default run on a seeded split. It is made if it is not there."""
    folder = RUNS / "accuracy" / model / f"{name}-{index}"
    if not (folder / "metrics.json").exists():
        splitting = SplitOptions(radius=RADIUS[name])
        run(Job(sources=common.sources(name, index), model=model, splitting=splitting), folder)
    return folder


def metrics_of(folder: Path) -> Any:
    return json.loads((folder / "metrics.json").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RADIUS), help="kinds of splits")
    parser.add_argument("--model", choices=["nas", "mkl"], default="nas")
    given = parser.parse_args()
    rows = []
    for name in common.at_hand(given.names):
        runs = [metrics_of(finished_run(name, index, given.model)) for index in range(SPLITS)]
        scores = [mean_and_deviation((r[k] for r in runs), 2) for k in ("macro_f1", "oa", "ece")]
        parameters = max(r["model"]["parameters"] for r in runs)
        work = max(r["model"]["multiply_adds"] for r in runs)
        rows.append([f"`{name}`", *scores, f"{parameters:,}", f"{work:,}"])
    print_table(["Splits", "Macro-F1", "OA", "ECE", "Most parameters", "Most multiply-adds"], rows)


if __name__ == "__main__":
    main()
