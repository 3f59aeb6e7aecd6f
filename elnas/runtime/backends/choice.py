"""Picks what runs an ONNX file: on a CPU the native engine, wherever that can."""

import os

from elnas.errors import ElnasError
from elnas.runtime.backends import onnx_runtime_library
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.native.backend import NativeBackend, obstacle
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions

MAX_DEFAULT_THREADS = 8  # each one holds working memory of its own


def default_threads() -> int:
    """Return the number of cores that this process may use, up to a limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_THREADS)


def open_onnx(content: bytes, source: object, options: EngineOptions | None = None) -> Backend:
    """Load an ONNX file's content. A back end that is asked for must be able to run it.

    Args:
        content: The file's bytes.
        source: What errors call it.
        options: The back end, the device and the number of threads.
    """
    options = options or EngineOptions()
    threads = options.threads or default_threads()
    is_cuda = options.device == "cuda"
    if options.backend != "onnxruntime":
        file = OnnxFile(content, source)
        reason = "The native engine runs only on a CPU." if is_cuda else obstacle(file)
        if reason is None:
            return NativeBackend(file, threads)
        if options.backend == "native":
            raise ElnasError(f"{reason} Without --backend, it runs on ONNX Runtime.")
        try:
            onnx_runtime_library.load()
        except ElnasError as error:
            raise ElnasError(f"{reason} That leaves ONNX Runtime. {error}") from error
    return OrtBackend(content, source, threads, is_cuda)
