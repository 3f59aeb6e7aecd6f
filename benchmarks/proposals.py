"""Two rounds of proposed patches, beside as many random ones, on the `drawn` tasks.

The truth stands in for the user: it splits each patch by class, and leaves empty the pixels that
have none. Random patches have the same size, and also avoid the labels and each other. Each pair of
models is scored on the same pixels: those that neither was given or asked about.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine, features

import elnas
from benchmarks.common import RUNS, print_table, remembered
from benchmarks.task_files import task_folder, task_names
from benchmarks.tasks import macro_f1
from elnas.pipeline.data import Sources
from elnas.pipeline.engines import open_backend
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.pipeline.proposals import PatchOptions, ProposalInputs, propose_patches
from elnas.scene.options import LabelOptions

ROUNDS = 2
SIDE = PatchOptions().patch_size


class Task:
    """One draw of a task. Its models and patches are kept in a folder."""

    def __init__(self, path: Path) -> None:
        self._folder = RUNS / "proposals" / path.name
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._entry,) = Sources(scene=path / "train.csv").entries()
        given, tested = (
            load_dataset(Sources(scene=path / name), 0).members[0].labels
            for name in ("train.csv", "test.csv")
        )
        self._grid = given.grid
        self.is_given = given.ids >= 0
        self.truth = np.where(self.is_given, given.ids, tested.ids)

    def fit(self, name: str, more_labels: list[Path]) -> Path:
        """Return the default model of the task's labels and these."""
        path = self._folder / f"{name}.onnx"
        if not path.exists():
            elnas.fit(self._entry.scene, self._entry.labels, more_labels=more_labels).save(path)
        return path

    def map_with(self, model: Path) -> np.ndarray:
        with elnas.load(model) as loaded:
            return loaded.predict(self._entry.scene)

    def propose(self, name: str, model: Path, earlier: list[Path]) -> list[tuple[int, int]]:
        """Return the first row and column of each patch that the defaults propose."""
        meaning = LabelOptions(more_labels=earlier)
        ground = ProposalInputs(self._entry.scene, labels=self._entry.labels, meaning=meaning)
        output = self._folder / f"{name}.gpkg"
        with open_backend(model) as backend:
            proposals = propose_patches(backend, ground, output, overwrite=True)
        return [(patch.row, patch.col) for patch in proposals.patches]

    def random_patches(self, count: int, seed: int) -> list[tuple[int, int]]:
        rng = np.random.default_rng(seed)
        corners: list[tuple[int, int]] = []
        while len(corners) < count:
            row, col = rng.integers(np.array(self._grid.shape) - SIDE + 1).tolist()
            if not (self.is_given | self.covered(corners))[self.covered([(row, col)])].any():
                corners.append((row, col))
        return corners

    def covered(self, corners: list[tuple[int, int]]) -> np.ndarray:
        inside = np.zeros(self._grid.shape, bool)
        for row, col in corners:
            inside[row : row + SIDE, col : col + SIDE] = True
        return inside

    def fill_in(self, name: str, corners: list[tuple[int, int]]) -> Path:
        """Write the patches as a user who knows the truth would save them."""
        transform = self._grid.transform or Affine.scale(1, -1)
        parts = features.shapes(self.truth, self.covered(corners), transform=transform)
        document: dict[str, Any] = {
            "features": [
                {"geometry": shape, "properties": {"class": int(key) if key >= 0 else None}}
                for shape, key in parts
            ]
        }
        if self._grid.crs:
            document["crs"] = {"properties": {"name": self._grid.crs.to_string()}}
        path = self._folder / f"{name}.geojson"
        path.write_text(json.dumps(document))
        return path


def drawn_tasks() -> list[str]:
    """The tasks whose labels are squares drawn in one scene, with truth for the rest of it."""
    return [name for name in task_names() if "drawn" in name]


def compare(path: Path, seed: int) -> dict[str, float]:
    """Macro-F1 before, after the proposed patches and after random ones from this seed."""
    task = Task(path)
    first = model = task.fit("first", [])
    proposed: list[tuple[int, int]] = []
    filled: list[Path] = []
    for name in (f"round-{number + 1}" for number in range(ROUNDS)):
        corners = task.propose(name, model, filled)
        proposed += corners
        filled.append(task.fill_in(name, corners))
        model = task.fit(name, filled)
    drawn = task.random_patches(len(proposed), seed)  # they need no model between the rounds
    by_chance = task.fit(f"random-{seed}", [task.fill_in(f"random-{seed}", drawn)])
    tested = np.where(task.is_given | task.covered(proposed + drawn), -1, task.truth)
    models = {"first": first, "random": by_chance, "proposed": model}
    return {
        "patches": len(proposed),
        **{
            key: macro_f1([task.map_with(file)], [(tested, tested)]) for key, file in models.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tasks; by default the drawn ones")
    parser.add_argument("--seeds", type=int, default=2, help="sets of random patches for each")
    given = parser.parse_args()
    names = given.names or drawn_tasks()
    results = defaultdict(list)
    for seed in range(given.seeds):
        for name in names:
            kept = RUNS / "proposals" / f"{name}-{seed}.json"
            result = remembered(kept, compare, task_folder(name), seed)
            results[re.sub(r"_\d$", "", name)].append(result)
    rows = []
    means = []
    for name, own in results.items():
        gains = [result["proposed"] - result["random"] for result in own]
        scores = [
            np.mean([result[key] for result in own]) for key in ("first", "random", "proposed")
        ]
        means.append([*scores, np.mean(gains)])
        spread = f"{min(gains):.1f} to {max(gains):.1f}"
        rows.append([f"`{name}`", own[0]["patches"], *(f"{v:.1f}" for v in means[-1]), spread])
    rows.append(["Mean", "", *(f"{value:.1f}" for value in np.mean(means, axis=0)), ""])
    print_table(["Task", "Patches", "Before", "Random", "Proposed", "Gain", "Its range"], rows)


if __name__ == "__main__":
    main()
