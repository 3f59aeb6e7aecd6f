"""What the search for size gains: each task's default model against one of the largest size.

Both map the task's first scene, repeated to about half a million pixels, from a file to a GeoTIFF
on one core. The large model trains only briefly, since its speed does not depend on its weights.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import stages
from benchmarks.common import RUNS, print_table
from benchmarks.task_files import task_folder, task_names
from benchmarks.tasks import read_list, timed_run
from benchmarks.timing import end_to_end, pinned_to, race
from elnas.network.genotype import Genotype
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.search.budget import SIZES

TASKS = ("samson_drawn_0", "floods_drawn_0", "powders", "aircraft")
PIXELS = 500_000
ROUNDS = 7


def largest(task: Path, found: Genotype) -> bytes:
    """Return the ONNX file of the found cells and window at the largest size for single pixels."""
    size = SIZES[1]
    front = found.front.model_copy(
        update={"components": size.components, "discriminants": size.discriminants}
    )
    genotype = found.changed(
        front=front, width=size.width, node_width=size.node_width, distil=False
    )
    return stages.exported(load_dataset(Sources(scene=task / "train.csv")), genotype, effort=0.05)


def measure(task: Path, run: Path) -> list[str]:
    """Return the multiply-adds and the rates of both models, and the ratio of the rates."""
    if not (run / "model.onnx").exists():
        timed_run(task, run, ["--folds", "0"])
    files = [
        OnnxFile(largest(task, Genotype.read(run / "genotype.json")), "The largest model"),
        OnnxFile((run / "model.onnx").read_bytes(), run),
    ]
    cube = read_list(task / "train.csv")[0][0]
    repeats = max(round(np.sqrt(PIXELS / cube[..., 0].size)), 1)
    with tempfile.TemporaryDirectory() as folder:
        np.save(scene := Path(folder) / "scene.npy", np.tile(cube, (repeats, repeats, 1)))
        mappers = [Mapper(NativeBackend(file)) for file in files]
        entries = {key: pinned_to([0], end_to_end(item, scene)) for key, item in enumerate(mappers)}
        large, default = race(entries, ROUNDS).values()
    costs = [f"{file.card.multiply_adds:,}" for file in files]
    return [*costs, f"{large / 1e6:.1f}", f"{default / 1e6:.1f}", f"{default / large:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default="tasks", help="in runs/, with the tasks' default runs")
    folder = RUNS / parser.parse_args().folder
    names = [name for name in TASKS if name in task_names()]
    rows = [[f"`{name}`", *measure(task_folder(name), folder / name)] for name in names]
    costs = ["Largest: multiply-adds", "Default: multiply-adds"]
    print_table(["Task", *costs, "Largest: Mpx/s", "Default: Mpx/s", "Times as fast"], rows)


if __name__ == "__main__":
    main()
