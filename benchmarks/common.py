"""What the benchmarks share: the reference scenes, and results that survive a kill."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from elnas.errors import ElnasError
from elnas.files import write_atomic
from elnas.scene.datasets import packaged

RUNS = Path(os.environ.get("ELNAS_RUNS", "runs"))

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


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    """The JSON result stored at `path`, computed first if an earlier run did not get to it."""
    if not path.exists():
        write_atomic(path, json.dumps(compute(), indent=1))
    return json.loads(path.read_text())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)
