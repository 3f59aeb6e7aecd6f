"""Wraps the CUDA driver: every status is checked, and every resource is on an exit stack."""

import ctypes
import importlib
from contextlib import ExitStack
from typing import Any

import numpy as np

from elnas.errors import ElnasError

WARP = 32
LINES_IN_BLOCK = 4  # as in kernels/warp.cuh
ALIGNMENT = 256  # bytes, between arrays that share an allocation
NAME_BYTES = 256
NULL_STREAM = 0
INSTALL = (
    "In a clone of elnas, run "
    'pip install ".[jetpack6]", ".[jetpack7]" or ".[cuda]" for your platform.'
)


class Cuda:
    """The driver and device 0. The constructor raises if there is no working GPU.

    `gpu` is the device's name, and `is_integrated` says whether it shares the host's memory.
    """

    def __init__(self) -> None:
        try:
            self.api = importlib.import_module("cuda.bindings.driver")
        except ImportError as error:
            raise ElnasError(f"Running on a GPU needs NVIDIA's CUDA bindings. {INSTALL}") from error
        try:
            self.call("cuInit", 0)
            self._device = self.call("cuDeviceGet", 0)
        except (ElnasError, RuntimeError) as error:  # the bindings raise without a driver
            reason = str(error).rstrip(".")
            raise ElnasError(f"No usable NVIDIA GPU: {reason}. Run elnas doctor.") from error
        name = self.call("cuDeviceGetName", NAME_BYTES, self._device)
        self.gpu: str = name.split(b"\0")[0].decode()
        self.capability = (
            self._attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.is_integrated = bool(self._attribute("INTEGRATED"))
        self.driver_version: int = self.call("cuDriverGetVersion")
        self._context: Any = None

    @property
    def architecture(self) -> str:
        """The compiler's name for the device, such as sm_87."""
        return "sm_{}{}".format(*self.capability)

    def call(self, function: str, *arguments: object) -> Any:
        return checked_call(self.api, function, *arguments)

    def open_context(self, stack: ExitStack) -> None:
        """Retain and activate the primary context, which TensorRT and torch also use."""
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        stack.callback(self.call, "cuDevicePrimaryCtxRelease", self._device)
        self.activate()

    def activate(self) -> None:
        """Make the context current. Each thread must do this before any other call."""
        self.call("cuCtxSetCurrent", self._context)

    def own(self, stack: ExitStack, release: str, create: str, *arguments: object) -> Any:
        """Call `create`, return its handle, and register `release` on the stack."""
        self.activate()
        handle = self.call(create, *arguments)
        stack.callback(self.call, release, handle)
        stack.callback(self.activate)  # any thread may close the stack
        return handle

    def new_stream(self, stack: ExitStack) -> Any:
        """Return a non-blocking stream."""
        flags = int(self.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return self.own(stack, "cuStreamDestroy", "cuStreamCreate", flags)

    def new_event(self, stack: ExitStack) -> Any:
        return self.own(stack, "cuEventDestroy", "cuEventCreate", 0)

    def seconds_between(self, start: Any, end: Any) -> float:
        """Return the time between two completed events."""
        return float(self.call("cuEventElapsedTime", start, end)) / 1e3

    def allocate(self, stack: ExitStack, size: int) -> int:
        """Allocate uninitialised device memory, and return its address."""
        return int(self.own(stack, "cuMemFree", "cuMemAlloc", max(size, 1)))

    def allocate_pinned(self, stack: ExitStack, size: int) -> np.ndarray:
        """Return bytes of page-locked host memory. Drop the array before the stack closes."""
        flags = self.api.CU_MEMHOSTALLOC_DEVICEMAP
        address = int(self.own(stack, "cuMemFreeHost", "cuMemHostAlloc", max(size, 1), flags))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def mapped_address(self, address: int) -> int | None:
        """Return the device address of this host address, or None if it is not pinned."""
        status, mapped = self.api.cuMemHostGetDevicePointer(address, 0)
        return None if int(status) else int(mapped)

    def upload(self, stack: ExitStack, *arrays: np.ndarray) -> list[int]:
        """Copy arrays into one allocation, and return their addresses. An empty one gets 0."""
        starts = np.cumsum([0, *(round_up(array.nbytes, ALIGNMENT) for array in arrays)]).tolist()
        content = np.zeros(starts[-1], np.uint8)
        for start, array in zip(starts, arrays, strict=False):
            content[start : start + array.nbytes] = array.ravel().view(np.uint8)
        address = self.allocate(stack, len(content))
        self.call("cuMemcpyHtoD", address, content.ctypes.data, len(content))
        self.call("cuStreamSynchronize", NULL_STREAM)  # the copy returns before it has arrived
        return [address + start if x.size else 0 for start, x in zip(starts, arrays, strict=False)]

    def load(self, stack: ExitStack, cubin: bytes, *names: str) -> list[Any]:
        """Load a cubin, and return the kernels with these names."""
        image = np.frombuffer(cubin, np.uint8).copy()  # the copy is aligned
        module = self.own(stack, "cuModuleUnload", "cuModuleLoadData", image.ctypes.data)
        return [self.call("cuModuleGetFunction", module, name.encode()) for name in names]

    def launch(
        self, kernel: Any, warps: int, lines: int, job: ctypes.Structure, stream: Any
    ) -> None:
        """Queue a kernel with `warps` warps for each line. `job` is its only argument."""
        grid = warps, -(-lines // LINES_IN_BLOCK), 1
        arguments = ctypes.c_void_p(ctypes.addressof(job))
        shape = *grid, WARP, LINES_IN_BLOCK, 1
        self.call("cuLaunchKernel", kernel, *shape, 0, stream, ctypes.addressof(arguments), 0)

    def drain(self, *streams: Any) -> None:
        """Wait for queued work before its memory is freed or reused, also after an error."""
        self.api.cuCtxSetCurrent(self._context)
        for stream in streams:
            self.api.cuStreamSynchronize(stream)

    def _attribute(self, name: str) -> int:
        attribute = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", attribute, self._device))


class Buffer:
    """A growable buffer: pinned bytes `host`, and the address `device` that kernels use.

    With `in_place`, kernels use the host memory directly and nothing is copied.
    """

    def __init__(self, cuda: Cuda, stack: ExitStack, in_place: bool = False) -> None:
        self._cuda = cuda
        self.in_place = in_place
        self.host = np.empty(0, np.uint8)
        self.device = 0
        self._memory = ExitStack()
        stack.callback(self._free)

    def reserve(self, size: int) -> None:
        """Grow to at least this many bytes, which loses the contents. The buffer must be idle."""
        if size <= len(self.host):
            return
        size = max(size, len(self.host) * 5 // 4)  # so that it seldom grows
        self._free()
        cuda = self._cuda
        host = cuda.allocate_pinned(self._memory, size)
        if self.in_place:
            self.device = int(cuda.call("cuMemHostGetDevicePointer", host.ctypes.data, 0))
        else:
            self.device = cuda.allocate(self._memory, size)
        self.host = host

    def upload(self, size: int, stream: Any, source: np.ndarray | None = None) -> None:
        """Queue a copy of the first bytes to the device, from `host` or other pinned memory."""
        if not self.in_place:
            address = (self.host if source is None else source).ctypes.data
            self._cuda.call("cuMemcpyHtoDAsync", self.device, address, size, stream)

    def download(self, size: int, stream: Any) -> None:
        """Queue a copy of the first bytes from the device."""
        if not self.in_place:
            self._cuda.call("cuMemcpyDtoHAsync", self.host.ctypes.data, self.device, size, stream)

    def _free(self) -> None:
        self.host = np.empty(0, np.uint8)
        self._memory.close()


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def checked_call(api: Any, function: str, *arguments: object) -> Any:
    """Call a function of NVIDIA's bindings, raise if it fails, and return its first result."""
    status, *results = getattr(api, function)(*arguments)
    if int(status):
        raise ElnasError(f"{function} failed with {status.name} ({int(status)}).")
    return results[0] if results else None
