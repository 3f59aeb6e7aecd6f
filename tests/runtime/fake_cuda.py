"""A stand-in for `cuda.bindings.runtime`. Queued work happens only when a stream is waited for."""

import ctypes
import enum
import itertools
import threading
from types import SimpleNamespace

Status = enum.IntEnum("Status", {"cudaSuccess": 0, "cudaErrorMemoryAllocation": 2})


class FakeCuda:
    cudaHostAllocDefault = 0
    cudaMemcpyKind = enum.Enum("cudaMemcpyKind", "cudaMemcpyHostToDevice cudaMemcpyDeviceToHost")

    def __init__(self):
        self.gpu = "Orin"
        self.calls = 0
        self.failing_call = None  # the number of the call that reports an error
        self.pinned = {}  # host memory, by address
        self.device = {}  # device memory, by address
        self.streams = {}  # each stream's queued work
        self.events = set()
        self.allocations = 0
        self.used_streams = set()
        self._handles = itertools.count(1)
        self._lock = threading.RLock()

    @property
    def live(self):
        """How many buffers, streams and events have not been freed."""
        return len(self.pinned) + len(self.device) + len(self.streams) + len(self.events)

    def __getattr__(self, name):
        if not name.startswith("cuda"):
            raise AttributeError(name)
        function = getattr(self, "_" + name.removeprefix("cuda"))

        def call(*arguments):
            with self._lock:
                self.calls += 1
                if self.calls == self.failing_call:
                    return Status.cudaErrorMemoryAllocation, None
                result = function(*arguments)
            return (Status.cudaSuccess,) if result is None else (Status.cudaSuccess, result)

        return call

    def _GetDeviceCount(self):
        return 1

    def _GetDeviceProperties(self, index):
        return SimpleNamespace(name=self.gpu.encode())

    def _allocate(self, table, size):
        self.allocations += 1
        memory = ctypes.create_string_buffer(size)
        table[ctypes.addressof(memory)] = memory
        return ctypes.addressof(memory)

    def _HostAlloc(self, size, flags):
        return self._allocate(self.pinned, size)

    def _Malloc(self, size):
        return self._allocate(self.device, size)

    def _FreeHost(self, pointer):
        del self.pinned[pointer]

    def _Free(self, pointer):
        del self.device[pointer]

    def _StreamCreate(self):
        self.streams[handle := next(self._handles)] = []
        return handle

    def _StreamDestroy(self, stream):
        assert not self.streams.pop(stream), "the stream still has work"

    def _StreamSynchronize(self, stream):
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def _EventCreate(self):
        self.events.add(handle := next(self._handles))
        return handle

    def _EventDestroy(self, event):
        self.events.remove(event)

    def _EventRecord(self, event, stream):
        assert event in self.events
        assert stream in self.streams

    def _EventElapsedTime(self, start, end):
        return 0.001

    def _MemcpyAsync(self, target, source, size, kind, stream):
        is_upload = kind is self.cudaMemcpyKind.cudaMemcpyHostToDevice
        host, device = (source, target) if is_upload else (target, source)

        def copy():
            assert size <= min(len(self.pinned[host]), len(self.device[device]))
            ctypes.memmove(target, source, size)

        self.used_streams.add(stream)
        self.streams[stream].append(copy)
