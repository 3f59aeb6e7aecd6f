"""What the benchmarks share: the scenes, and results that survive a kill."""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.files import write_atomic
from elnas.pipeline.data import Sources
from elnas.scene.datasets import packaged

RUNS = Path(os.environ.get("ELNAS_RUNS", "runs"))
OWN_SCENES = ("pavia-university", "houston", "salinas", "chikusei")  # that users bring

RADIUS = {
    "indian_pines_random": 4,
    "indian_pines_disjoint": 2,
    "potsdam_random": 4,
    "indian_pines_10": 4,
    "indian_pines_20": 4,
}


def reference() -> Path:
    """The folder with `scenes/` and `splits/` that docs/benchmarks.md describes."""
    if "ELNAS_REFERENCE_DATA" not in os.environ:
        raise ElnasError("Set ELNAS_REFERENCE_DATA to the folder of scenes and frozen splits.")
    return Path(os.environ["ELNAS_REFERENCE_DATA"])


def scene_files(name: str) -> tuple[Path, Path]:
    """The cube and the labels of a scene, or of the scene that a frozen split belongs to."""
    if name.startswith("indian_pines"):
        return packaged("Indian_pines_corrected.npy"), packaged("Indian_pines_gt.npy")
    if name.startswith("potsdam"):
        folder = reference() / "scenes" / "potsdam"
        return folder / "potsdam.tif", folder / "potsdam_labels.tif"
    if name.startswith("salinas_a"):
        folder = reference() / "scenes" / "salinas_a"
        return folder / "SalinasA_corrected.mat", folder / "SalinasA_gt.mat"
    raise ElnasError(f"No reference scene is called {name}.")


def split_file(name: str, index: int) -> Path:
    return reference() / "splits" / f"{name}_{index}.npy"


def sources(name: str, index: int | None = None) -> Sources:
    """A reference scene, with one of its frozen splits if an index is given."""
    scene, labels = scene_files(name)
    return Sources(
        scene=scene, labels=labels, split=None if index is None else split_file(name, index)
    )


def add_scene_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scene",
        nargs=3,
        metavar=("NAME", "CUBE", "LABELS"),
        help=f"your own files of one of {', '.join(OWN_SCENES)}",
    )


def own_scene(given: Sequence[str]) -> tuple[str, Sources]:
    name, cube, labels = given
    if name not in OWN_SCENES:
        raise SystemExit(f"--scene takes one of {', '.join(OWN_SCENES)}, not {name}.")
    return name, Sources(scene=Path(cube), labels=Path(labels))


def remembered(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """The JSON result stored at `path`, computed first if an earlier run did not get to it."""
    if not path.exists():
        write_atomic(path, json.dumps(compute(*arguments), indent=1))
    return json.loads(path.read_text())


def mean_and_deviation(fractions: Iterable[float], digits: int = 1) -> str:
    values = 100 * np.array(list(fractions))
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
