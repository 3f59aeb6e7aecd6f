"""The CUDA engine on this GPU, as a table to paste. It takes a few minutes, and about 2 GB.

It needs only the base install with its CUDA extra. TensorRT and torch compete if they are there.
"""

import argparse
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import print_table
from benchmarks.timing import Contender, end_to_end, race, repeated
from elnas.errors import ElnasError
from elnas.pipeline.doctor.system import describe_system
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.cpu import default_threads, open_on_cpu
from elnas.runtime.backends.cuda.backend import CudaBackend
from elnas.runtime.backends.cuda.stages import Stages
from elnas.runtime.backends.cuda.staging import describe_lines
from elnas.runtime.backends.cuda.toolchain import Toolchain
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.backend import TrtBackend
from elnas.runtime.backends.trt.engine_files import build_unchecked
from elnas.runtime.mapper import Mapper
from elnas.runtime.mapping.tiling import TiledBackend
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import Sensor
from elnas.runtime.profiling.latency import replay, synthetic_binding, synthetic_lines
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.conversion import reflect

DEFAULT_MODEL = Path(__file__).with_name("indian_pines.onnx")
PASSES = 4  # over the lines in a round; the file holds as many copies of them
LINE_RATE = 400
DEVICE, PINNED, FILE = "From device memory", "From pinned memory", "File to GeoTIFF"
ENGINE = "CUDA engine"
COPY = "The copy to the device alone"
TILES = ", float32 tiles from the host"

Entries = dict[tuple[str, str], Contender]  # by route and contender


class Field:
    """The same uint16 BIL lines in pinned memory, on the device and in a file."""

    def __init__(
        self, stack: ExitStack, backend: CudaBackend, folder: Path, rows: int, cols: int
    ) -> None:
        self.stack = stack
        self.backend = backend
        self.cuda = cuda = backend.cuda
        self.stream = cuda.new_stream(stack)
        self.wait = partial(cuda.call, "cuStreamSynchronize", self.stream)
        values = synthetic_lines(backend.card.bands, rows, cols)[1].swapaxes(1, 2)
        self.bil = cuda.allocate_pinned(stack, 2 * values.size).view("<u2").reshape(values.shape)
        self.bil[...] = values.clip(0, np.iinfo(np.uint16).max)
        (self.on_device,) = cuda.upload(stack, self.bil)
        self.pixels = rows * cols
        self.path = folder / "scene.bil"
        self.path.write_bytes(self.bil.tobytes() * PASSES)
        self.path.with_suffix(".hdr").write_text(
            f"ENVI\nsamples = {cols}\nlines = {PASSES * rows}\nbands = {values.shape[1]}\n"
            "data type = 12\ninterleave = bil\nbyte order = 0\n"
        )

    def from_file(self, backend: Backend) -> Contender:
        mapper = self.stack.enter_context(Mapper(backend))
        return end_to_end(mapper, self.path, read=ReadOptions(scale=1))


def engine_entries(field: Field) -> Entries:
    backend = field.backend
    cuda = field.cuda
    lines = field.bil.swapaxes(1, 2)
    rows, cols = len(lines), field.pixels // len(lines)
    with Mapper(backend) as mapper:
        recipe = synthetic_binding(mapper, open_scene(lines).meta).recipe
    columns = reflect(-backend.card.radius, cols + backend.card.radius, cols)
    stages = Stages(cuda, field.stack, backend.model, recipe, columns, batch=rows)
    arrays = backend.new_outputs((rows, cols), probabilities=False)
    outputs = {name: cuda.allocate(field.stack, array.nbytes) for name, array in arrays.items()}
    on_device = describe_lines(lines, field.on_device)
    launch = partial(stages.launch, on_device, lines.dtype, outputs, field.stream)
    source = field.bil.ctypes.data, field.bil.nbytes
    copy = partial(cuda.call, "cuMemcpyHtoDAsync", field.on_device, *source, field.stream)
    sweep = field.stack.enter_context(closing(backend.open_sweep(recipe, columns, False)))
    run = partial(sweep.run, lines, np.arange(rows), continues=True)
    return {
        (DEVICE, ENGINE): repeated(launch, PASSES, field.pixels, field.wait),
        (PINNED, ENGINE): repeated(run, PASSES, field.pixels),
        (PINNED, COPY): repeated(copy, PASSES, field.pixels, field.wait),
        (FILE, ENGINE): field.from_file(backend),
    }


def tensorrt_entries(field: Field, file: OnnxFile) -> Entries:
    """From device memory it has less to do than the others: its input is float32 already."""
    library = tensorrt.load()
    built = build_unchecked(file.content, file.source)
    backends = [TrtBackend(library, field.cuda, *built) for _ in range(3)]
    alone, tiled, fed = map(field.stack.enter_context, backends)
    assert alone.max_shape
    lane = alone.lanes[0]
    pixels = lane.classify(synthetic_pixels(file.card.bands, alone.max_shape))["classes"].size
    run = partial(lane.context.execute_async_v3, int(lane.stream))
    wait = partial(field.cuda.call, "cuStreamSynchronize", lane.stream)
    return {
        (DEVICE, library.name): repeated(run, PASSES * -(-field.pixels // pixels), pixels, wait),
        (FILE, library.name): field.from_file(fed.feed_on_device()),
        (FILE, library.name + TILES): field.from_file(tiled),
    }


def compiled_entries(field: Field, file: OnnxFile) -> Entries:
    """`torch.compile` with static shapes, in FP32 and with TF32, which blurs the spectra."""
    import torch

    from benchmarks.torch_layers import FusedLayers

    module = FusedLayers(file, "cuda")
    used = torch.tensor(file.card.bands.used, device="cuda")
    bits = torch.from_numpy(field.bil.view(np.int16).copy()).cuda()

    def classify(bil: torch.Tensor) -> Any:
        return module((bil[:, used].int() & 0xFFFF).float().transpose(1, 2)[None])[:3]

    compiled = torch.compile(classify, dynamic=False)

    def run(precision: str) -> None:
        torch.set_float32_matmul_precision(precision)
        compiled(bits)

    run("highest")  # so that a compiler that does not work shows now
    return {
        (DEVICE, f"torch.compile, {name}"): repeated(
            partial(run, precision), PASSES, field.pixels, torch.cuda.synchronize
        )
        for name, precision in {"FP32": "highest", "TF32": "high"}.items()
    }


class _Lanes(TiledBackend):
    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        return {}


def torch_entries(field: Field, file: OnnxFile) -> Entries:
    """The same layers on the lanes of the torch back end, with their CUDA graphs."""
    from benchmarks.torch_layers import FusedLayers
    from elnas.export.torch_backend import CudaLane

    backend = _Lanes(file.card, "torch", field.cuda.gpu)
    module = FusedLayers(file, "cuda")
    launching = threading.Lock()
    for _ in range(2):
        backend.add_lane(CudaLane(module, launching, backend.seconds))
    return {(FILE, "torch" + TILES): field.from_file(backend)}


def rivals(field: Field, file: OnnxFile) -> Entries:
    """Return the contenders that this machine can run, and name the others."""
    entries: Entries = {}
    makers: dict[str, Callable[[Field, OnnxFile], Entries]] = {
        "TensorRT": tensorrt_entries,
        "torch.compile": compiled_entries,
        "The torch back end": torch_entries,
    }
    for name, make in makers.items():
        try:
            entries |= make(field, file)
        except Exception as error:  # torch's errors share no base class
            print(f"{name} is left out: {error!r:.200}", file=sys.stderr)
    return entries


def ratios(rates: dict[tuple[str, str], float]) -> list[tuple[str, str]]:
    """Return the engine's rate over the fastest rival's, on each route that has a rival."""
    measures: dict[str, tuple[str, Callable[[str], bool]]] = {
        "the faster of torch.compile and TensorRT": (DEVICE, lambda name: name != ENGINE),
        "the copy alone": (PINNED, lambda name: name == COPY),
        "float32 tiles from the host": (FILE, lambda name: name.endswith(TILES)),
    }
    rows = []
    for rival, (route, counts) in measures.items():
        found = [rate for (own, name), rate in rates.items() if own == route and counts(name)]
        if found:
            rows.append((f"{route}: engine / {rival}", f"{rates[route, ENGINE] / max(found):.2f}"))
    return rows


def print_delay(backend: Backend, cols: int, seconds: float) -> None:
    with Mapper(backend) as mapper:
        found = replay(mapper, cols, Sensor(line_rate=LINE_RATE, batch=1), seconds)
    waiting = 1e3 * backend.card.radius / LINE_RATE
    print(
        f"At {LINE_RATE} lines a second, a line's classes leave {found.delay_p50_ms - waiting:.2f} "
        f"ms (p50) and {found.delay_p99_ms - waiting:.2f} ms (p99) after the "
        f"{backend.card.radius} lines that they wait for."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=DEFAULT_MODEL, help="of raw counts")
    parser.add_argument("--rows", type=int, default=512, help="of the lines in memory")
    parser.add_argument("--cols", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args(arguments)
    file = OnnxFile(given.model.read_bytes(), given.model)
    threads = default_threads()
    with ExitStack() as stack:
        backend = stack.enter_context(Toolchain.find().open(file, threads))
        system = describe_system()
        facts = backend.device, system["board"], system["power_mode"], f"{threads} threads"
        print(f"{', '.join(filter(None, facts))}; {backend.name}.")
        print(f"{given.model.name}: {file.card.multiply_adds:,} multiply-adds a pixel.\n")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        field = Field(stack, backend, folder, given.rows, given.cols)
        entries = engine_entries(field) | rivals(field, file)
        entries[FILE, "The CPU"] = field.from_file(open_on_cpu(file, threads))
        rates = race(entries, given.rounds)
        rows = [(*key, f"{rate / 1e6:,.1f}") for key, rate in sorted(rates.items())]
        print_table(["Route", "Contender", "Megapixels a second"], rows)
        print_table(["Ratio", "Measured"], ratios(rates))
        print_delay(backend, given.cols, seconds=given.rounds)


if __name__ == "__main__":
    try:
        main()
    except ElnasError as error:
        raise SystemExit(str(error)) from None
