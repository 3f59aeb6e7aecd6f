"""Picks the back end for an ONNX file: the CUDA engine if it is faster, else the CPU.

The CUDA modules are imported on first use, so that a small job starts quickly.
"""

import math

from elnas.errors import ElnasError, Option
from elnas.progress import log
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.cpu import default_threads, open_on_cpu
from elnas.runtime.backends.lowering import lowering_obstacle
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions

CORE_MULTIPLY_ADDS = 2e10  # per second; between an Orin's core and a server's
GPU_START_SECONDS = 0.5  # for the driver and a context
COMPILE_SECONDS = 5.0  # where the cache has no cubin


def open_onnx(
    content: bytes, source: object, options: EngineOptions | None = None, values: float = math.inf
) -> Backend:
    """Load an ONNX file's bytes. If a requested back end or device fails, that is an error.

    `source` names the file in errors. `values` is roughly how many stored values will be mapped:
    a small job stays on the CPU.
    """
    options = options or EngineOptions()
    threads = options.threads or default_threads()
    if options.backend == "onnxruntime":
        return OrtBackend(content, source, threads, options.device == "cuda")
    file = OnnxFile(content, source)
    if options.asks_for_gpu:
        return _open_on_gpu(file, options, threads)
    if options.backend == "auto" and options.device == "auto":
        multiply_adds = values / file.card.bands.count * file.card.multiply_adds
        if backend := _try_gpu(file, threads, multiply_adds / (threads * CORE_MULTIPLY_ADDS)):
            return backend
    return open_on_cpu(file, threads, must_be_native=options.backend == "native")


def _open_on_gpu(file: OnnxFile, options: EngineOptions, threads: int) -> Backend:
    """Return the CUDA engine. Unless it was requested by name, fall back on ONNX Runtime."""
    from elnas.runtime.backends.cuda.toolchain import Toolchain

    if options.backend == "native":
        raise ElnasError("The native engine runs only on a CPU. Leave ", Option("backend"), " out.")
    if options.device == "cpu":
        raise ElnasError(
            "The CUDA engine runs only on a GPU. Leave ", Option("device", "cpu"), " out."
        )
    try:
        if reason := lowering_obstacle(file, "the CUDA engine"):
            raise ElnasError(reason)
        toolchain = Toolchain.find()
    except ElnasError as error:
        if options.backend == "cuda":
            raise
        try:
            return OrtBackend(file.content, file.source, threads, cuda=True)
        except ElnasError as other:
            raise ElnasError(error, " ", other) from error
    return toolchain.open(file, threads)


def _try_gpu(file: OnnxFile, threads: int, cpu_seconds: float) -> Backend | None:
    """Return the CUDA engine, if there is a working GPU that would finish before the CPU."""
    if cpu_seconds < GPU_START_SECONDS or lowering_obstacle(file, "the CUDA engine"):
        return None
    from elnas.runtime.backends.cuda.driver import Cuda

    try:
        cuda = Cuda()
    except ElnasError:
        return None
    from elnas.runtime.backends.cuda.toolchain import Toolchain

    try:
        toolchain = Toolchain.find(cuda)
        if cpu_seconds < GPU_START_SECONDS + COMPILE_SECONDS and not toolchain.is_compiled(file):
            return None
        return toolchain.open(file, threads)
    except ElnasError as error:
        log.warning(f"{file.source} runs on the CPU, and not on {cuda.gpu}. {error}")
        return None
