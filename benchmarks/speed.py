"""Inference against the machine's limit, and against other runtimes on the same fused graph.

The contenders take turns, and each rate is the median of its rounds. "One core" pins the whole
process to one, reading and writing included.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import elnas
from benchmarks import common, contenders, files
from benchmarks.accuracy import finished_run
from benchmarks.common import print_table
from benchmarks.contenders import backend_alone
from benchmarks.routes import print_routes
from benchmarks.timing import Contender, end_to_end, pinned_to, race, repeated
from elnas.export.network_graph import network_graph, network_work
from elnas.network.blocks import initialise
from elnas.network.checkpoint import Model, load_model
from elnas.network.genotype import NODES, Edge
from elnas.network.network import Network
from elnas.network.operations import PAPER_OPS
from elnas.report import charts
from elnas.runtime.backends.native.backend import NativeBackend
from elnas.runtime.backends.native.library import NOT_BUILT, available_kernels
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.checksum import seal
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import Sensor
from elnas.runtime.profiling.latency import replay

LIMIT = "SGEMM limit"
ENGINE = "Engine alone"
RIVALS = ("ONNX Runtime alone", "OpenVINO alone")
EVERY_OPERATION = "Every operation: "
STREAM = "Stream, BIL, batch 1"
SINGLE_LINES = "Stream, BIL, one line at a time"
LAYOUTS = {"BIL": "bil", "BIP": "bip", "BSQ": "bsq"}
ROWS = 2048
TILES = (48, 80, 144)  # each rival gets the best of these
ROUND_WORK = 2e9  # multiply-adds that a rival does in a round
LINE_RATE = 400  # lines a second, for the delay
IMPORTS = "import numpy, rasterio, typer; from pydantic import BaseModel, Field"

Entries = dict[tuple[str, object], Contender]  # by row; a row's rate is that of its best entry


def exported(model: Model, card: ModelCard) -> OnnxFile:
    return OnnxFile(seal(network_graph(model, card).SerializeToString()), "The model")


def with_every_operation(model: Model, card: ModelCard) -> OnnxFile:
    """Return the model with two full cells of the paper's operations. Weights do not matter."""
    names = cycle(("skip", *PAPER_OPS))
    pairs = [(source, target) for target in range(2, 2 + NODES) for source in (0, target - 1)]
    cells = [[Edge(source=s, target=t, op=next(names)) for s, t in pairs] for _ in range(2)]
    genotype = model.genotype.changed(cells=cells, radius=16)
    network = Network(genotype, model.front.matrix.shape[1], len(card.classes))
    initialise(network, torch.Generator())
    model = replace(model, network=network.eval())
    changes = {"radius": genotype.read_radius, **network_work(model)._asdict()}
    return exported(model, card.model_copy(update=changes))


def runtimes_alone(
    file: OnnxFile, threads: int, tiles: tuple[int, ...], prefix: str = ""
) -> Entries:
    """The engine reads uint16 BIL. Its rivals get float32 tiles that are in their buffers."""
    cube = next(files.strips(files.STRIP))[1]
    lines = np.ascontiguousarray(cube.swapaxes(1, 2)).swapaxes(1, 2)
    radius = file.card.radius
    pixels = ROUND_WORK / file.card.multiply_adds
    engine = contenders.engine_alone(NativeBackend(file, threads), lines, 2)
    entries: Entries = {(prefix + ENGINE, None): engine}
    for side in tiles:
        tile = cube[None, : side + 2 * radius, : side + 2 * radius].astype(np.float32)
        count = max(round(pixels / side**2), 1)
        session = OrtBackend(file.content, file.source, threads)
        entries[prefix + RIVALS[0], side] = backend_alone(session, tile, count)
        entries[prefix + RIVALS[1], side] = contenders.openvino(
            file.content, tile, radius, threads, count
        )
    return entries


def field(model: Model, card: ModelCard, folder: Path, threads: int) -> Entries:
    """Return all that is timed with this number of threads."""
    file = exported(model, card)
    mapper = Mapper(NativeBackend(file, threads))
    scenes = {name: folder / f"scene-{ROWS}.{kind}" for name, kind in LAYOUTS.items()}
    entries: Entries = {(LIMIT, name): contenders.sgemm(threads, name) for name in ("NumPy", "ORT")}
    entries |= runtimes_alone(file, threads, TILES)
    for name, scene in scenes.items():
        entries[f"File, {name}", None] = end_to_end(mapper, scene)
    entries[STREAM, None] = contenders.streamed(mapper, scenes["BIL"], batch=1)
    entries[SINGLE_LINES, None] = contenders.line_by_line(mapper, scenes["BIL"], ROWS // 2)
    if threads > 1:
        return entries
    calibrated = card.model_copy(
        update={"bands": card.bands.model_copy(update={"calibrated": True})}
    )
    mapper = Mapper(NativeBackend(exported(model, calibrated)))
    references = files.write_references(folder)
    for name, scene in scenes.items():
        entries[f"File, {name} with references", None] = end_to_end(mapper, scene, read=references)
    return entries | runtimes_alone(
        with_every_operation(model, card), 1, TILES[1:], EVERY_OPERATION
    )


def cpu_rates(model: Model, card: ModelCard, folder: Path, rounds: int) -> list[dict[str, float]]:
    """Return pixels a second by row, on one core and on all."""
    cores = sorted(os.sched_getaffinity(0))

    fields = {count: field(model, card, folder, count) for count in (1, len(cores))}
    entries = {
        (count, *key): pinned_to(cores[:count], fields[count][key])
        for key in fields[1]
        for count in fields
        if key in fields[count]
    }
    rates: dict[int, dict[str, float]] = {count: {} for count in fields}
    for (count, row, _), rate in race(entries, rounds).items():
        rate /= card.multiply_adds if row == LIMIT else 1
        rates[count][row] = max(rates[count].get(row, 0), rate)
    return [rates[1], rates[len(cores)]]


def print_start_up(file: OnnxFile, folder: Path, rounds: int) -> None:
    """Time `elnas-infer` on Indian Pines itself, where starting is most of the work."""
    scene = common.scene_files("indian_pines")[0]
    program = Path(sys.executable).with_name("elnas-infer")
    model = folder / "model.onnx"
    model.write_bytes(file.content)
    compileall.compile_dir(Path(elnas.__file__).parent, quiet=1)  # as pip does when it installs
    infer = [program, scene, "--engine", model, "-o", folder / "small.tif", "--overwrite"]
    commands: dict[str, list[Any]] = {
        "elnas-infer": infer,
        "with --backend onnxruntime": [*infer, "--backend", "onnxruntime"],
        "importing its libraries": [sys.executable, "-c", IMPORTS],
    }
    launch = partial(subprocess.run, check=True, capture_output=True)
    entries = {k: repeated(partial(launch, c), 1, 1) for k, c in commands.items()}
    print("; ".join(f"{name}: {1 / rate:.2f} s" for name, rate in race(entries, rounds).items()))


def print_delay(file: OnnxFile) -> None:
    with Mapper(NativeBackend(file)) as mapper:
        found = replay(mapper, files.COLS, Sensor(line_rate=LINE_RATE, batch=1), seconds=5)
    waiting = 1e3 * file.card.radius / LINE_RATE
    print(
        f"At {LINE_RATE} lines a second and batch 1, the delay is {found.delay_p50_ms:.1f} ms "
        f"(p50) and {found.delay_p99_ms:.1f} ms (p99), of which {waiting:.1f} ms is the wait for "
        f"{file.card.radius} more lines."
    )


def ratios(one: Mapping[str, float], every: Mapping[str, float]) -> list[tuple[str, float]]:
    """Return each ratio's name and value."""

    def lead(prefix: str) -> float:
        return one[prefix + ENGINE] / max(one[prefix + rival] for rival in RIVALS)

    rows = [
        ("Engine / SGEMM limit", one[ENGINE] / one[LIMIT]),
        ("Engine / the faster rival", lead("")),
        ("The same, with every operation", lead(EVERY_OPERATION)),
    ]
    files_rows = [f"File, {name}" for name in LAYOUTS]
    for row in files_rows:
        rows.append((f"{row} / SGEMM limit", one[row] / one[LIMIT]))
    for row in files_rows:
        rows.append((f"{row}: with / without references", one[f"{row} with references"] / one[row]))
    for row in (ENGINE, *files_rows):
        scaling = every[row] / one[row] / (every[LIMIT] / one[LIMIT])
        rows.append((f"{row}: scaling / SGEMM's", scaling))
    for cores, rates in (("one core", one), ("all cores", every)):
        rows.append((f"Stream / file, {cores}", rates[STREAM] / rates["File, BIL"]))
        rows.append(
            (f"One line at a time / file, {cores}", rates[SINGLE_LINES] / rates["File, BIL"])
        )
    return rows


def plot(rates: Mapping[str, float], path: Path) -> None:
    figure, (axes,) = charts.new_axes(1, 9, 3.4)
    names = sorted(rates, key=rates.__getitem__)
    colors = [charts.GREY if name in (LIMIT, *RIVALS) else charts.BLUE for name in names]
    bars = axes.barh(names, [rates[name] / 1e6 for name in names], color=colors)
    axes.bar_label(bars, [f"{rates[name] / 1e6:.3g}" for name in names], padding=3)
    axes.set(xlabel="Megapixels a second on one core", xmargin=0.08)
    charts.save(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--run", type=Path, help="a folder with a model.pt of Indian Pines")
    given = parser.parse_args()
    if not available_kernels():
        raise SystemExit(NOT_BUILT)
    run = given.run or finished_run("indian_pines_random", 0)
    model, card = load_model(run / "model.pt")
    print(
        f"{card.parameters:,} parameters, {card.multiply_adds:,} multiply-adds a pixel, radius "
        f"{card.radius}, {available_kernels()[0].name}."
    )
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        for kind in LAYOUTS.values():
            files.write_scene(Path(name), kind, ROWS)
        one, every = cpu_rates(model, card, Path(name), given.rounds)
        print_delay(exported(model, card))
        print_start_up(exported(model, card), Path(name), given.rounds)
    print()
    rows = [(k, f"{v:,.0f}", f"{every[k]:,.0f}" if k in every else "") for k, v in one.items()]
    print_table(["Pixels a second", "One core", "All cores"], rows)
    found = ratios(one, every)
    print_table(["Ratio", "Measured"], [(name, f"{value:.2f}") for name, value in found])
    if given.plot:
        plot({k: v for k, v in one.items() if k in every}, given.plot)
    print_routes(given.rounds, exported(model, card))


if __name__ == "__main__":
    main()
