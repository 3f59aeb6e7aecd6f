"""Ways to classify pixels, each as a function that does some work and says how many it did."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime
import torch
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

from elnas.network.genotype import Edge, Genotype
from elnas.network.network import Network
from elnas.network.operations import initialise
from elnas.pipeline.infer import map_scene
from elnas.pipeline.live import infer_stream
from elnas.runtime.backends.base import Backend
from elnas.runtime.card import INPUT
from elnas.runtime.mapper import Mapper
from elnas.scene.opening import open_scene

Contender = Callable[[], float]
Key = TypeVar("Key")
TILES_A_ROUND = 24


def race(entries: Mapping[Key, Contender], rounds: int, best: bool = False) -> dict[Key, float]:
    """Each one's median or best rate, over rounds in which they take turns after a warm-up."""
    rates: dict[Key, list[float]] = {name: [] for name in entries}
    for _ in range(rounds + 1):
        for name, work in entries.items():
            start = time.perf_counter()
            rates[name].append(work() / (time.perf_counter() - start))
    return {
        name: float(max(values[1:]) if best else np.median(values[1:]))
        for name, values in rates.items()
    }


def side_by_side(workers: Sequence[Contender]) -> Contender:
    pool = ThreadPoolExecutor(len(workers))
    return lambda: sum(pool.map(lambda worker: worker(), workers))


def repeated(step: Callable[[], object], count: int, amount: float) -> Contender:
    def work() -> float:
        for _ in range(count):
            step()
        return count * amount

    return work


def sgemm(threads: int, library: str) -> Contender:
    """Multiply-adds of `[1024, 512] @ [512, 512]`, one product for each thread."""
    left, right = np.ones((1024, 512), np.float32), np.ones((512, 512), np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["a", "b"], ["c"])],
        "sgemm",
        [helper.make_tensor_value_info("a", TensorProto.FLOAT, left.shape)],
        [helper.make_tensor_value_info("c", TensorProto.FLOAT, left.shape)],
        [numpy_helper.from_array(right, "b")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def worker() -> Contender:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        step = (
            (lambda: left @ right) if library == "NumPy" else lambda: session.run(None, {"a": left})
        )
        return repeated(step, 24, left.size * 512)

    return side_by_side([worker() for _ in range(threads)])


def backend_alone(backend: Backend, pixels: np.ndarray, rounds: int = TILES_A_ROUND) -> Contender:
    """Every lane runs these `[N, H+2r, W+2r, bands]` pixels, which are in its buffer already."""
    amounts = [lane.classify(pixels).classes.size for lane in backend.lanes]
    return side_by_side([repeated(lane.run, rounds, amounts[0]) for lane in backend.lanes])


def patches(tile: np.ndarray, radius: int, count: int) -> np.ndarray:
    windows = sliding_window_view(tile[0], (2 * radius + 1,) * 2, (0, 1))
    return np.moveaxis(windows[np.divmod(np.arange(count), windows.shape[1])], 1, 3).copy()


def openvino(onnx: bytes, tile: np.ndarray, radius: int, threads: int) -> Contender:
    """With a static shape and one request for each thread, which suits it best."""
    import openvino as ov

    core = ov.Core()
    model = core.read_model(onnx)
    model.reshape({INPUT: list(tile.shape)})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "ENABLE_CPU_PINNING": False,
    }
    requests = [
        core.compile_model(model, "CPU", settings).create_infer_request() for _ in range(threads)
    ]
    for request in requests:
        request.infer([tile])
    amount = (tile.shape[1] - 2 * radius) * (tile.shape[2] - 2 * radius)
    return side_by_side([repeated(request.infer, TILES_A_ROUND, amount) for request in requests])


def eager(
    module: Callable[[torch.Tensor], object],
    pixels: np.ndarray,
    amount: int,
    threads: int,
    rounds: int,
) -> Contender:
    def step() -> None:
        torch.set_num_threads(1)
        with torch.inference_mode():
            module(torch.from_numpy(pixels))

    return side_by_side([repeated(step, rounds, amount)] * threads)


def paper_sized_network(bands: int, classes: int) -> Network:
    """A patch network of about 270,000 parameters. Its weights do not matter for its speed."""
    names = ("ir3", "spectral", "ir5", "se", "ir3", "spatial", "ir5", "skip", "ir3", "ir5")
    cell = tuple(
        Edge(source=i % 2 + i // 4, target=2 + i // 2, op=op) for i, op in enumerate(names)
    )
    genotype = Genotype(mode="patch", radius=4, width=128, node_width=44, cells=(cell, cell))
    initialise(network := Network(genotype, bands, classes), torch.Generator())
    return network.eval()


def end_to_end(mapper: Mapper, scene: Path) -> Contender:
    def work() -> float:
        summary = map_scene(mapper, scene, scene.with_name("map.tif"))
        return summary.rows * summary.cols

    return work


def streamed(mapper: Mapper, scene: Path) -> Contender:
    def work() -> float:
        with scene.open("rb") as source, Path(os.devnull).open("wb") as sink:
            summary = infer_stream(mapper, Path(f"{scene}.hdr"), source, sink)
        return summary.rows * summary.cols

    return work


def reading(scene: Path) -> Contender:
    """The file's pixels to float32, and nothing more."""

    def work() -> float:
        with open_scene(scene) as source:
            rows, cols, bands = source.shape
            buffer = np.empty((4, cols, bands), np.float32)
            for top in range(0, rows, 4):
                buffer[...] = source.read(slice(top, top + 4))
        return rows * cols

    return work
