"""Ways to classify pixels, each as a function that does some work and says how many it did."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.timing import Contender, repeated, side_by_side
from elnas.pipeline.live import infer_stream
from elnas.runtime.backends.base import WIDEST_SWEEP, Backend, spans
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.mapping.tiling import TiledBackend
from elnas.runtime.model.card import INPUT
from elnas.runtime.options import Sensor
from elnas.runtime.streaming import classify_lines
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding

TILES_A_ROUND = 24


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


def backend_alone(
    backend: TiledBackend, pixels: np.ndarray, rounds: int = TILES_A_ROUND
) -> Contender:
    """Every lane runs these `[N, H+2r, W+2r, bands]` pixels, which are in its buffer already."""
    amounts = [lane.classify(pixels)["classes"].size for lane in backend.lanes]
    return side_by_side([repeated(lane.run, rounds, amounts[0]) for lane in backend.lanes])


def engine_alone(backend: Backend, lines: np.ndarray, rounds: int) -> Contender:
    """Every worker sweeps these stored `[rows, cols, bands]` lines, as part of a longer scene."""
    scene = open_scene(lines)
    recipe = Binding(backend.card.bands, scene.meta, ReadOptions()).recipe
    radius = backend.card.radius
    rows = slice(radius, len(lines) - radius)
    height = rows.stop - rows.start

    def worker() -> Contender:
        sweeps = Sweeps(backend)

        def step() -> None:
            for cols in spans(slice(0, scene.grid.cols), WIDEST_SWEEP):
                sweeps.map(scene, recipe, rows, cols)
            sweeps.drop_rows(height)

        return repeated(step, rounds, height * scene.grid.cols)

    return side_by_side([worker() for _ in range(backend.workers)])


def openvino(onnx: bytes, tile: np.ndarray, radius: int, threads: int, rounds: int) -> Contender:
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
    return side_by_side([repeated(request.infer, rounds, amount) for request in requests])


def streamed(mapper: Mapper, scene: Path, batch: int) -> Contender:
    """As the command, which is always behind a file and so takes waiting lines together."""

    def work() -> float:
        header = Path(f"{scene}.hdr")
        with scene.open("rb") as source, Path(os.devnull).open("wb") as sink:
            summary = infer_stream(mapper, header, source, sink, sensor=Sensor(batch=batch))
        return summary.rows * summary.cols

    return work


def line_by_line(mapper: Mapper, scene: Path, rows: int) -> Contender:
    """As Python's `classify_lines` with a batch of 1: each line is copied, and classified alone."""

    def work() -> float:
        with open_scene(scene) as source:
            lines = source.read(slice(rows))
            return sum(len(ids) for ids in classify_lines(mapper, lines, source.meta, batch=1))

    return work
