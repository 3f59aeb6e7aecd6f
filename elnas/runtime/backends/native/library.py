"""Loads the C extension, if it was built, and allocates aligned arrays for it."""

import importlib
import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

CACHE_LINE = 64  # bytes
NOT_BUILT = (
    "The native engine is not built, so models run on ONNX Runtime, which is slower. Install a C "
    "compiler and Python's headers (apt-get install gcc python3-dev), then install elnas again."
)


class Kernels(NamedTuple):
    """The engine, compiled for one instruction set."""

    name: str
    block: int  # pixels that go through the layers together
    run: Callable[[str, tuple[np.ndarray, ...]], None]  # a job of c/engine.h, and its arrays


@cache
def available_kernels() -> tuple[Kernels, ...]:
    """Return the engine for each instruction set of this CPU, fastest first; none if not built."""
    try:
        engine = importlib.import_module(f"{__package__}._engine")
    except ImportError:
        return ()
    sets = engine.instruction_sets()
    return tuple(Kernels(name, block, partial(engine.run, name)) for name, block in sets)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float32 zeros aligned to a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE // 4, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // 4
    return memory[start : start + size].reshape(shape)
