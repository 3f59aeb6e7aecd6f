"""The builds of the engine that run in another process; `make drivers` compiles them."""

import ctypes
import subprocess
import threading
from functools import partial
from pathlib import Path

import numpy as np

from elnas.runtime.backends.native.library import Kernels

FOLDER = Path(__file__).parents[2] / "build" / "drivers"
TEXT = 256  # bytes, as in driver.c
EMULATORS = {"neon": ["qemu-aarch64-static", "-cpu", "cortex-a76"]}


class Driver:
    """A running driver, with the `Kernels` that it offers by name."""

    def __init__(self, build):
        command = [*EMULATORS.get(build, []), FOLDER / build]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lock = threading.Lock()
        offers = (word.split("=") for word in self._process.stdout.readline().decode().split())
        self.kernels = {
            name: Kernels(name, int(block), partial(self._run, name)) for name, block in offers
        }

    def close(self):
        self._process.stdin.close()
        self._process.stdout.close()
        assert self._process.wait() == 0, "the driver reports a fault on stderr"

    def _run(self, kernels, job, arrays):
        memories = [_memory(array) for array in arrays]
        request = [kernels.encode().ljust(TEXT, b"\0"), job.encode().ljust(TEXT, b"\0")]
        request.append(np.int64(len(arrays)).tobytes())
        for array, (start, size) in zip(arrays, memories, strict=True):
            request.append(_header(array, start, size))
            request.append(ctypes.string_at(start, size))
        with self._lock:
            self._process.stdin.write(b"".join(request))
            self._process.stdin.flush()
            fault = self._receive(TEXT).rstrip(b"\0").decode()
            for array, (start, size) in zip(arrays, memories, strict=True):
                if array.flags.writeable:
                    ctypes.memmove(start, self._receive(size), size)
        if fault:
            raise ValueError(fault)

    def _receive(self, size):
        content = self._process.stdout.read(size)
        assert len(content) == size, "the driver died; its report is on stderr"
        return content


def _memory(array):
    """Return the lowest address of an array's values, and the bytes up to the end of the last."""
    if not array.size:
        return array.ctypes.data, 0
    spans = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(span for span in spans if span < 0)
    return start, sum(map(abs, spans)) + array.itemsize


def _header(array, start, size):
    """Return the size of an array's memory, and its `Array`."""
    shape = (*array.shape, 1, 1)[:3]
    strides = (*array.strides, 0, 0)[:3]
    flags = not array.dtype.isnative, array.flags.writeable
    place = size, array.ctypes.data - start, *shape, *strides
    return np.array([*place, ord(array.dtype.kind), array.itemsize, *flags], np.int64).tobytes()
