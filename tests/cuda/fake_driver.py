"""A strict stand-in for `cuda.bindings.driver`, which runs the real kernels on the CPU's warp.

Queued work happens as late as the rules allow: only when the host waits for it, or for something
that depends on it. Until then, what it will write is spoilt. So a missing wait gives wrong results
at once, and what else a driver would forgive by luck raises `Misuse`.
"""

import ctypes
import enum
import itertools
import re
import sys
import threading
import time
import zlib
from collections import deque
from types import SimpleNamespace

import numpy as np

from elnas.errors import ElnasError
from tests.cuda.fake_nvrtc import FOLDER, FakeNvrtc

Status = enum.IntEnum(
    "Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_INVALID_VALUE": 1, "CUDA_ERROR_OUT_OF_MEMORY": 2}
)
ATTRIBUTES = {"INTEGRATED": 18, "COMPUTE_CAPABILITY_MAJOR": 75, "COMPUTE_CAPABILITY_MINOR": 76}
WITHOUT_CONTEXT = ("cuInit", "cuDevice", "cuDriverGetVersion", "cuCtxSetCurrent")
SPOILT = 0xFF  # a NaN in every float, and -1 in every integer
ALIGNMENT = 256
NULL_STREAM = 0


class Misuse(AssertionError):
    """What would be a fault on a real device, if only sometimes."""


class Refused(Exception):
    """A call that returns CUDA_ERROR_INVALID_VALUE, as the driver's does."""


def require(condition, fault):
    if not condition:
        raise Misuse(fault)


def view(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Memory(dict):
    """Allocations by address."""

    def __init__(self):
        self._freed = deque(maxlen=64)  # kept for a while, so that their addresses stay unused

    def allocate(self, size):
        require(size > 0, "an allocation of no bytes")
        room = np.full(size + 2 * ALIGNMENT, SPOILT, np.uint8)
        start = -room.ctypes.data % ALIGNMENT
        self[room.ctypes.data + start] = room[start : start + size]
        return room.ctypes.data + start

    def free(self, address):
        require(address in self, "an address is freed that is not allocated")
        self._freed.append(self.pop(address))
        self._freed[-1][:] = SPOILT

    def holds(self, address, size):
        return any(a <= address and address + size <= a + len(x) for a, x in self.items())

    def ranges(self):
        return [(address, address + len(memory)) for address, memory in self.items()]


class Stream:
    def __init__(self):
        self.work = deque()
        self.queued = 0

    def add(self, step):
        self.work.append(step)
        self.queued += 1

    def run(self, until=None):
        """Do the work that was queued before there were so many steps, or all of it."""
        while self.work and (until is None or self.queued - len(self.work) < until):
            self.work.popleft()()


class FakeDriver:
    __spec__ = None
    CU_MEMHOSTALLOC_DEVICEMAP = 2
    CUstream_flags = SimpleNamespace(CU_STREAM_NON_BLOCKING=1)
    CUdevice_attribute = SimpleNamespace(
        **{f"CU_DEVICE_ATTRIBUTE_{name}": number for name, number in ATTRIBUTES.items()}
    )

    def __init__(self, is_integrated=False):
        self.gpu = "Orin"
        self.capability = (8, 7)
        self.is_integrated = is_integrated
        self.nvrtc = FakeNvrtc()
        self.calls = []  # their names
        self.failing_call = None  # the number of the call that reports an error
        self.uploaded = 0  # bytes of asynchronous copies
        self.launches = []  # each kernel's name and grid
        self.pinned = Memory()
        self.device = Memory()
        self.streams = {NULL_STREAM: Stream()}
        self.used_streams = set()
        self._events = {}
        self._modules = {}
        self._kernels = {}
        self._holders = 0  # of the context
        self._context = None
        self._thread = threading.local()
        self._handles = itertools.count(1)
        self._lock = threading.RLock()

    @property
    def modules(self):
        """What to put into `sys.modules`."""
        return {
            "cuda.bindings.driver": self,
            "cuda.bindings.nvrtc": self.nvrtc,
            "cuda.pathfinder": self.nvrtc,
            "cuda.bindings.runtime": None,  # which torch tries, and which needs the real driver
        }

    def install(self, monkeypatch):
        for name, module in self.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        return self

    @property
    def leaks(self):
        """What has not been freed."""
        counts = {
            "pinned": len(self.pinned),
            "device": len(self.device),
            "streams": len(self.streams) - 1,
            "events": len(self._events),
            "modules": len(self._modules),
            "context": self._holders,
            "programs": len(self.nvrtc.programs),
        }
        return {name: count for name, count in counts.items() if count}

    def require_context(self, caller):
        current = getattr(self._thread, "context", None)
        require(self._holders and current == self._context, f"{caller} without a current context")

    def __getattr__(self, name):
        if not name.startswith("cu"):
            raise AttributeError(name)
        function = getattr(self, "_" + name.removeprefix("cu"))

        def call(*arguments):
            with self._lock:
                if not name.startswith(WITHOUT_CONTEXT):
                    self.require_context(name)
                self.calls.append(name)
                if len(self.calls) == self.failing_call:
                    if name.endswith("Synchronize"):  # which reports a fault once it has waited
                        function(*arguments)
                    return Status.CUDA_ERROR_OUT_OF_MEMORY, None
                try:
                    return Status.CUDA_SUCCESS, function(*arguments)
                except Refused:
                    return Status.CUDA_ERROR_INVALID_VALUE, None

        return call

    # The device and its context

    def _Init(self, flags):
        pass

    def _DriverGetVersion(self):
        return 12060

    def _DeviceGet(self, index):
        return index

    def _DeviceGetName(self, length, device):
        return self.gpu.encode().ljust(length, b"\0")

    def _DeviceGetAttribute(self, attribute, device):
        values = int(self.is_integrated), *self.capability
        return dict(zip(ATTRIBUTES.values(), values, strict=True))[attribute]

    def _DevicePrimaryCtxRetain(self, device):
        if not self._holders:
            self._context = next(self._handles)
        self._holders += 1
        return self._context

    def _DevicePrimaryCtxRelease(self, device):
        require(self._holders, "the context is released too often")
        self._holders -= 1
        require(self._holders or not self.streams[NULL_STREAM].work, "a copy was never waited for")

    def _CtxSetCurrent(self, context):
        require(self._holders and context == self._context, "a context that is gone is activated")
        self._thread.context = context

    # Memory

    def _MemAlloc(self, size):
        return self.device.allocate(size)

    def _MemFree(self, address):
        self.device.free(address)

    def _MemHostAlloc(self, size, flags):
        require(flags & self.CU_MEMHOSTALLOC_DEVICEMAP, "pinned memory is not mapped")
        return self.pinned.allocate(size)

    def _MemFreeHost(self, address):
        self.pinned.free(address)

    def _MemHostGetDevicePointer(self, address, flags):
        if not self.pinned.holds(address, 1):
            raise Refused
        return address

    def _MemcpyHtoD(self, target, source, size):
        """From pageable memory, this returns once the bytes have left, and before they arrive."""
        content = view(source, size).copy()
        self.streams[NULL_STREAM].add(
            lambda: np.copyto(self._on(self.device, target, size), content)
        )

    def _MemcpyHtoDAsync(self, target, source, size, stream):
        checksum = zlib.crc32(self._on(self.pinned, source, size))
        self.uploaded += size

        def copy():
            content = self._on(self.pinned, source, size)
            require(
                zlib.crc32(content) == checksum, "the host changed memory that was being copied"
            )
            self._on(self.device, target, size)[:] = content

        self._queue(stream, copy)

    def _MemcpyDtoHAsync(self, target, source, size, stream):
        self._on(self.pinned, target, size)[:] = SPOILT

        def copy():
            self._on(self.pinned, target, size)[:] = self._on(self.device, source, size)

        self._queue(stream, copy)

    def _on(self, memory, address, size):
        require(memory.holds(address, size), "a copy touches memory that is freed or not its kind")
        return view(address, size)

    # Streams and events

    def _queue(self, stream, step):
        self.used_streams.add(stream)
        self.streams[stream].add(step)

    def _StreamCreate(self, flags):
        self.streams[handle := next(self._handles)] = Stream()
        return handle

    def _StreamDestroy(self, stream):
        require(not self.streams.pop(stream).work, "a stream is destroyed with work to do")

    def _StreamSynchronize(self, stream):
        self.streams[stream].run()

    def _StreamWaitEvent(self, stream, event, flags):
        record = self._events[event]
        self._queue(stream, lambda: record.stream.run(record.position))

    def _EventCreate(self, flags):
        self._events[handle := next(self._handles)] = None
        return handle

    def _EventDestroy(self, event):
        del self._events[event]

    def _EventRecord(self, event, stream):
        require(event in self._events, "an event that is gone is recorded")
        record = self._events[event] = SimpleNamespace(stream=self.streams[stream], time=None)
        record.stream.add(lambda: setattr(record, "time", time.perf_counter()))
        record.position = record.stream.queued

    def _EventSynchronize(self, event):
        self._events[event].stream.run(self._events[event].position)

    def _EventElapsedTime(self, start, end):
        times = [self._events[event].time for event in (start, end)]
        require(None not in times, "an event is read before it has been waited for")
        return 1e3 * (times[1] - times[0])

    # Kernels

    def _ModuleLoadData(self, image):
        library = ctypes.CDLL(FOLDER / ctypes.string_at(image).decode())
        library.launch.restype = ctypes.c_char_p
        self._modules[handle := next(self._handles)] = library
        return handle

    def _ModuleUnload(self, module):
        del self._modules[module]

    def _ModuleGetFunction(self, module, name):
        self._kernels[handle := next(self._handles)] = module, name.decode()
        return handle

    def _LaunchKernel(self, kernel, *arguments):
        across, down, deep, lanes, warps, layers, shared, stream, parameters, extra = arguments
        require(
            0 < across < 2**31 and 0 < down < 2**16 and deep == 1, "a grid is beyond the limits"
        )
        require((lanes, layers, shared, extra) == (32, 1, 0, 0), "a block has another shape")
        module, name = self._kernels[kernel]
        entry = (ctypes.c_size_t * 2).in_dll(self._modules[module], f"entry_{name}")
        job = ctypes.string_at(ctypes.c_void_p.from_address(parameters).value, entry[1])
        self.launches.append((name, across, down))

        def run():
            require(module in self._modules, "a module is unloaded before its kernel has run")
            visible = self.device.ranges() + (self.pinned.ranges() if self.is_integrated else [])
            ranges = np.array(visible, np.uintp)
            memory = ctypes.c_void_p(ranges.ctypes.data), len(ranges)
            fault = self._modules[module].launch(entry, job, across, down, warps, *memory)
            require(not fault, f"{name}: {fault.decode()}")

        self._queue(stream, run)


def fail_each_call(driver, work):
    """Let one driver call after another fail. `work` must raise or be right, and leak nothing."""
    expected = work()  # which also fills the caches
    start = len(driver.calls)
    work()
    names = driver.calls[start:]
    for number, name in enumerate(names, 1):
        if re.search("Free|Destroy|Unload|Release|SetCurrent", name):  # that would leak by itself
            continue
        driver.failing_call = len(driver.calls) + number
        try:
            assert np.array_equal(work(), expected), name
        except ElnasError as error:
            assert "OUT_OF_MEMORY" in str(error), name
        assert driver.leaks == {}, f"{driver.leaks} after {name} failed"
