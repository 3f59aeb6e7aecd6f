"""Inference against the machine's limit. The contenders take turns.

Each rate is that of its best round, since other load on a machine only ever slows one.
"One core" pins the whole process to one, reading and writing included.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch

import elnas
from benchmarks import common, contenders, cuda, files
from benchmarks.accuracy import finished_run
from benchmarks.common import print_table
from benchmarks.contenders import Contender, backend_alone, race
from elnas.export.network_graph import network_graph
from elnas.export.parity import export_network
from elnas.export.torch_backend import PixelsToClasses
from elnas.network.checkpoint import load_model
from elnas.report import charts
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.tiling import tile_size

LIMIT, FUSED, UNFUSED = "SGEMM limit", "Back end: fused", "Back end: unfused"
OPENVINO, PATCHES = "OpenVINO, unfused", "ONNX Runtime, patch by patch"
TILES = (32, 56, 112, 176)
BATCHES = (1, 4, 16, 64, 256)
IMPORTS = "import numpy, onnxruntime, rasterio, typer; from pydantic import BaseModel, Field"


def pin(cores: list[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def cpu_rates(folder: Path, scenes: Mapping[str, Path], rounds: int) -> list[dict[str, float]]:
    """Pixels a second by contender, on one core and on all."""
    model, card = load_model(folder / "model.pt")
    fused, int8 = (export_network(model, card, p).content for p in ("fp32", "int8"))
    unfused = network_graph(model, card, fused=False).SerializeToString()
    cube, radius = next(files.strips(files.STRIP))[1].astype(np.float32), card.radius
    side, cores = tile_size(OrtBackend(fused, ""), None), sorted(os.sched_getaffinity(0))

    def tile(size: int) -> np.ndarray:
        return cube[None, : size + 2 * radius, : size + 2 * radius].copy()

    def field(threads: int) -> dict[str, Contender]:
        def alone(content: bytes, pixels: np.ndarray, count: int = 24) -> Contender:
            return backend_alone(OrtBackend(content, "", threads), pixels, count)

        mapper, large = (
            Mapper(OrtBackend(fused, "", threads)),
            contenders.paper_sized_network(200, 16),
        )
        entries = {
            **{f"SGEMM {name}": contenders.sgemm(threads, name) for name in ("NumPy", "ORT")},
            FUSED: alone(fused, tile(side)),
            UNFUSED: alone(unfused, tile(side)),
            "Back end: INT8": alone(int8, tile(side)),
            OPENVINO: contenders.openvino(unfused, tile(side), radius, threads),
            **{
                f"End to end: {name}": contenders.end_to_end(mapper, s)
                for name, s in scenes.items()
            },
            "End to end: BIL stream": contenders.streamed(mapper, scenes["ENVI BIL"]),
            "Eager PyTorch, by tile": contenders.eager(
                PixelsToClasses(model), tile(side), side**2, threads, 8
            ),
            "Eager PyTorch, patch network of the paper's size": contenders.eager(
                large, contenders.patches(tile(side), radius, 32), 32, threads, 4
            ),
            **{
                f"batch {n}": alone(fused, contenders.patches(tile(side), radius, n), 1024 // n)
                for n in BATCHES
            },
        }
        if threads == 1:
            entries |= {f"tile {n}": alone(fused, tile(n), 150_000 // n**2) for n in TILES}
            entries["Reading BIP alone"] = contenders.reading(scenes["ENVI BIP"])
        return entries

    def pinned(work: Contender, count: int) -> Contender:
        def run() -> float:
            pin(cores[:count])
            return work()

        return run

    fields = {count: field(count) for count in (1, len(cores))}
    entries = {
        (name, n): pinned(f[name], n) for name in fields[1] for n, f in fields.items() if name in f
    }
    rates, results = race(entries, rounds, best=True), []
    pin(cores)
    for count in (1, len(cores)):
        own = {name: rates[name, count] for name in fields[count]}
        limit = max(own.pop("SGEMM NumPy"), own.pop("SGEMM ORT")) / card.multiply_adds
        own[PATCHES] = max(own.pop(f"batch {n}") for n in BATCHES)
        results.append({LIMIT: limit, **own})
    print(
        f"{card.parameters:,} parameters, {card.multiply_adds:,} multiply-adds a pixel, tile {side}"
    )
    return results


def start_up(model: Path, folder: Path, rounds: int) -> float:
    """The time of `elnas-infer` on Indian Pines, over that of Python and the libraries alone."""
    scene, program = (
        common.scene_files("indian_pines")[0],
        Path(sys.executable).with_name("elnas-infer"),
    )
    compileall.compile_dir(Path(elnas.__file__).parent, quiet=1)  # as pip does when it installs
    commands: dict[str, list[str | Path]] = {
        "ours": [program, scene, "--engine", model, "-o", folder / "small.tif", "--overwrite"],
        "imports": [sys.executable, "-c", IMPORTS],
    }
    launch = partial(subprocess.run, check=True, capture_output=True)
    rates = race(
        {k: contenders.repeated(partial(launch, c), 1, 1) for k, c in commands.items()}, 3 * rounds
    )
    print(f"elnas-infer {1 / rates['ours']:.3f} s, imports alone {1 / rates['imports']:.3f} s\n")
    return rates["imports"] / rates["ours"]


def plot(rates: Mapping[str, float], path: Path) -> None:
    figure, (axes,) = charts.new_axes(1, 9, 4.2)
    names = sorted(rates, key=rates.__getitem__)
    colors = [charts.BLUE if name.startswith(("End", FUSED)) else charts.GREY for name in names]
    bars = axes.barh(names, [rates[name] / 1e6 for name in names], color=colors)
    axes.bar_label(bars, [f"{rates[name] / 1e6:.3g}" for name in names], padding=3)
    axes.set(xlabel="Megapixels a second on one core", xmargin=0.08)
    charts.save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--plot", type=Path)
    given, run = parser.parse_args(), finished_run("indian_pines_random", 0)
    with tempfile.TemporaryDirectory() as name:
        kinds = {"ENVI BIL": "bil", "ENVI BIP": "bip", "GeoTIFF": "tif"}
        scenes = {label: files.write_scene(Path(name), kind, 1024) for label, kind in kinds.items()}
        one, every = cpu_rates(run, scenes, given.rounds)
        start = start_up(run / "model.onnx", Path(name), given.rounds)
    rows = [(k, f"{v:,.0f}", f"{every[k]:,.0f}" if k in every else "") for k, v in one.items()]
    print_table(["Pixels a second", "One core", "All cores"], rows)
    scaling = {
        key: every[key] / one[key] / (every[LIMIT] / one[LIMIT])
        for key in (FUSED, "End to end: ENVI BIP")
    }
    ratios = [
        ("Back end / SGEMM limit", one[FUSED] / one[LIMIT], "≥ 0.45"),
        ("Fused / unfused", one[FUSED] / one[UNFUSED], "≥ 1.2"),
        ("Back end / OpenVINO", one[FUSED] / one[OPENVINO], "≥ 1"),
        ("Tiles / patch by patch", one[FUSED] / one[PATCHES], "≥ 60"),
        *((f"{k} / back end", one[k] / one[FUSED], "≥ 0.75") for k in one if "end: ENVI" in k),
        *((f"Scaling / SGEMM's scaling. {key}", value, "≥ 0.9") for key, value in scaling.items()),
        ("elnas-infer / importing its libraries", start, "≤ 1.5"),
    ]
    print_table(["Ratio", "Measured", "Goal"], [(k, f"{v:.3g}", goal) for k, v, goal in ratios])
    if given.plot:
        plot({k: v for k, v in one.items() if k in every}, given.plot)
    if torch.cuda.is_available():
        cuda.report(run, given.rounds)


if __name__ == "__main__":
    main()
