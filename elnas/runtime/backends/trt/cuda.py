"""The CUDA runtime, with every status checked and every resource on an exit stack."""

import ctypes
import importlib
from contextlib import ExitStack
from typing import Any

import numpy as np

from elnas.errors import ElnasError


class Cuda:
    """The CUDA runtime on device 0. Creating it raises if there is no GPU that works."""

    def __init__(self) -> None:
        try:
            self.api = importlib.import_module("cuda.bindings.runtime")
        except ImportError as error:
            raise ElnasError(
                "Running an engine needs NVIDIA's CUDA bindings. In a clone of elnas, run "
                'pip install ".[jetpack6]", ".[jetpack7]" or ".[rtx]" for your platform.'
            ) from error
        try:
            self.call("cudaGetDeviceCount")
            name = self.call("cudaGetDeviceProperties", 0).name
        except (ElnasError, RuntimeError) as error:  # bindings 12.6 raise without a driver
            raise ElnasError(f"No usable NVIDIA GPU: {error} Run elnas doctor.") from error
        self.gpu: str = name.split(b"\0")[0].decode()

    def call(self, function: str, *arguments: object) -> Any:
        """Call a runtime function, raise on a failure, and return its first result."""
        status, *results = getattr(self.api, function)(*arguments)
        if int(status):
            raise ElnasError(f"{function} failed with {status.name} ({int(status)}).")
        return results[0] if results else None

    def own(self, stack: ExitStack, release: str, create: str, *arguments: object) -> Any:
        """Return the handle that `create` makes, and have the stack `release` it."""
        handle = self.call(create, *arguments)
        stack.callback(self.call, release, handle)
        return handle


class MirroredBuffer:
    """Pinned host memory and its twin on the device."""

    def __init__(self, cuda: Cuda, stack: ExitStack, count: int, dtype: type) -> None:
        self._cuda = cuda
        size = count * np.dtype(dtype).itemsize
        flags = cuda.api.cudaHostAllocDefault
        self._host = int(cuda.own(stack, "cudaFreeHost", "cudaHostAlloc", size, flags))
        self.device = int(cuda.own(stack, "cudaFree", "cudaMalloc", size))
        memory = (ctypes.c_byte * size).from_address(self._host)
        self.array: np.ndarray = np.ctypeslib.as_array(memory).view(dtype)
        stack.callback(delattr, self, "array")

    def upload(self, count: int, stream: object) -> None:
        """Queue a copy of the first values to the device."""
        kind = self._cuda.api.cudaMemcpyKind.cudaMemcpyHostToDevice
        size = count * self.array.itemsize
        self._cuda.call("cudaMemcpyAsync", self.device, self._host, size, kind, stream)

    def download(self, count: int, stream: object) -> None:
        """Queue a copy of the first values from the device."""
        kind = self._cuda.api.cudaMemcpyKind.cudaMemcpyDeviceToHost
        size = count * self.array.itemsize
        self._cuda.call("cudaMemcpyAsync", self._host, self.device, size, kind, stream)
