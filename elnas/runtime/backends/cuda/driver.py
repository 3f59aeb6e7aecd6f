"""The CUDA driver, with every status checked and every resource on an exit stack."""

import ctypes
import importlib
from contextlib import ExitStack
from typing import Any

import numpy as np

from elnas.errors import ElnasError

WARP = 32
LINES_IN_BLOCK = 4  # as in kernels/warp.cuh
ALIGNMENT = 256  # bytes, between arrays that share an allocation
LONGEST_NAME = 256
NULL_STREAM = 0


class Cuda:
    """The driver and device 0. Creating it raises if there is no GPU that works.

    Attributes:
        gpu: The device's name.
        capability: Its compute capability, such as (8, 7).
        is_integrated: Whether it shares the host's memory, as on a Jetson.
    """

    def __init__(self) -> None:
        try:
            self.api = importlib.import_module("cuda.bindings.driver")
        except ImportError as error:
            raise ElnasError(
                "Running on a GPU needs NVIDIA's CUDA bindings. In a clone of elnas, run "
                'pip install ".[jetpack6]", ".[jetpack7]" or ".[cuda]" for your platform.'
            ) from error
        try:
            self.call("cuInit", 0)
            self._device = self.call("cuDeviceGet", 0)
        except (ElnasError, RuntimeError) as error:  # the bindings raise without a driver
            reason = str(error).rstrip(".")
            raise ElnasError(f"No usable NVIDIA GPU: {reason}. Run elnas doctor.") from error
        name = self.call("cuDeviceGetName", LONGEST_NAME, self._device)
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
        """Call a driver function, raise on a failure, and return its first result."""
        status, *results = getattr(self.api, function)(*arguments)
        if int(status):
            raise ElnasError(f"{function} failed with {status.name} ({int(status)}).")
        return results[0] if results else None

    def open_context(self, stack: ExitStack) -> None:
        """Hold the device's primary context, which TensorRT and torch use too, and activate it."""
        self._context = self.call("cuDevicePrimaryCtxRetain", self._device)
        stack.callback(self.call, "cuDevicePrimaryCtxRelease", self._device)
        self.activate()

    def activate(self) -> None:
        """Make the context current. Each thread must, before its other calls."""
        self.call("cuCtxSetCurrent", self._context)

    def own(self, stack: ExitStack, release: str, create: str, *arguments: object) -> Any:
        """Return the handle that `create` makes, and have the stack `release` it."""
        self.activate()
        handle = self.call(create, *arguments)
        stack.callback(self.call, release, handle)
        stack.callback(self.activate)  # any thread may close the stack
        return handle

    def new_stream(self, stack: ExitStack) -> Any:
        """Return a stream that waits for no other."""
        flags = int(self.api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return self.own(stack, "cuStreamDestroy", "cuStreamCreate", flags)

    def new_event(self, stack: ExitStack) -> Any:
        return self.own(stack, "cuEventDestroy", "cuEventCreate", 0)

    def seconds_between(self, start: Any, end: Any) -> float:
        """Return the time between two events that have happened."""
        return float(self.call("cuEventElapsedTime", start, end)) / 1e3

    def allocate(self, stack: ExitStack, size: int) -> int:
        """Return the address of so many bytes of device memory, which are not cleared."""
        return int(self.own(stack, "cuMemFree", "cuMemAlloc", max(size, 1)))

    def allocate_pinned(self, stack: ExitStack, size: int) -> np.ndarray:
        """Return bytes of page-locked host memory. Drop the array before the stack closes."""
        flags = self.api.CU_MEMHOSTALLOC_DEVICEMAP
        address = int(self.own(stack, "cuMemFreeHost", "cuMemHostAlloc", max(size, 1), flags))
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def mapped_address(self, address: int) -> int | None:
        """Return where kernels see this byte of host memory, or None if it is not pinned."""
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
        """Return the kernels of these names."""
        image = np.frombuffer(cubin, np.uint8).copy()  # which aligns it
        module = self.own(stack, "cuModuleUnload", "cuModuleLoadData", image.ctypes.data)
        return [self.call("cuModuleGetFunction", module, name.encode()) for name in names]

    def launch(
        self, kernel: Any, warps: int, lines: int, job: ctypes.Structure, stream: Any
    ) -> None:
        """Queue a kernel with a warp for each place along each line. `job` is its one argument."""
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
    """Pinned host memory and where kernels see it. It grows on request, while it is idle.

    Args:
        cuda: The device, with its context open.
        stack: What frees the memory.
        in_place: Whether kernels use the host's memory itself, and nothing is copied.

    Attributes:
        host: The bytes on the host.
        device: The address for kernels.
    """

    def __init__(self, cuda: Cuda, stack: ExitStack, in_place: bool = False) -> None:
        self._cuda = cuda
        self.in_place = in_place
        self.host = np.empty(0, np.uint8)
        self.device = 0
        self._memory = ExitStack()
        stack.callback(self._free)

    def reserve(self, size: int) -> None:
        """Make room for so many bytes. If it must grow, its contents are lost."""
        if size <= len(self.host):
            return
        size = max(size, len(self.host) * 5 // 4)  # so that it seldom has to
        self._free()
        cuda = self._cuda
        host = cuda.allocate_pinned(self._memory, size)
        if self.in_place:
            self.device = int(cuda.call("cuMemHostGetDevicePointer", host.ctypes.data, 0))
        else:
            self.device = cuda.allocate(self._memory, size)
        self.host = host

    def upload(self, size: int, stream: Any) -> None:
        """Queue a copy of the first bytes to the device."""
        if not self.in_place:
            self._cuda.call("cuMemcpyHtoDAsync", self.device, self.host.ctypes.data, size, stream)

    def download(self, size: int, stream: Any) -> None:
        """Queue a copy of the first bytes from the device."""
        if not self.in_place:
            self._cuda.call("cuMemcpyDtoHAsync", self.host.ctypes.data, self.device, size, stream)

    def _free(self) -> None:
        self.host = np.empty(0, np.uint8)
        self._memory.close()


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step
