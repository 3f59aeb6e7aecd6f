"""Picks the CPU back end for an ONNX file: the native engine whenever it can run it."""

import os

from elnas.errors import ElnasError, Option
from elnas.runtime.backends import onnx_runtime_library
from elnas.runtime.backends.base import Backend
from elnas.runtime.backends.native.backend import NativeBackend, obstacle
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.model.onnx_file import OnnxFile

MAX_DEFAULT_THREADS = 8  # each one has its own buffers


def default_threads() -> int:
    """Return the number of cores that this process may use, up to a limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_THREADS)


def open_on_cpu(file: OnnxFile, threads: int, must_be_native: bool = False) -> Backend:
    """Return the native engine, or ONNX Runtime for a file that it cannot run."""
    reason = obstacle(file)
    if reason is None:
        return NativeBackend(file, threads)
    if must_be_native:
        raise ElnasError(f"{reason} Without ", Option("backend"), ", it runs on ONNX Runtime.")
    try:
        onnx_runtime_library.load()
    except ElnasError as error:
        raise ElnasError(f"{reason} That leaves ONNX Runtime. ", error) from error
    return OrtBackend(file.content, file.source, threads)


def open_reference(content: bytes, source: object) -> Backend:
    """Return the reference that other back ends are compared with: the CPU, on one core."""
    return open_on_cpu(OnnxFile(content, source), threads=1)
