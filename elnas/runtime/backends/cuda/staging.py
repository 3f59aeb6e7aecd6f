"""Copies stored lines to the device unconverted: in their own type, byte order and layout."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from elnas.runtime.backends.cuda.device_tables import RecipeTables
from elnas.runtime.backends.cuda.driver import Buffer, Cuda, round_up
from elnas.runtime.backends.cuda.structs import Lines
from elnas.scene.values.conversion import index_runs

ALIGNED_COLUMNS = 16  # a sector of uint16
ALL_BANDS = [(slice(None), slice(None))]


def describe_lines(lines: np.ndarray, address: int, is_picked: bool = False) -> Lines:
    """Describe `[rows, cols, bands]` at this device address, for the kernels.

    `is_picked` means that the lines hold only the used bands.
    """
    kind = ord("u" if lines.dtype.kind == "b" else lines.dtype.kind)
    is_swapped = not lines.dtype.isnative
    return Lines(address, *lines.strides, kind, lines.itemsize, is_swapped, is_picked, len(lines))


def stage_lines(
    cuda: Cuda, buffer: Buffer, tables: RecipeTables, stored: np.ndarray, rows: np.ndarray
) -> tuple[Lines, Callable[[Any], None]]:
    """Copy these rows into the idle buffer, unless they are contiguous pinned memory already.

    The copy keeps the order of the axes, so it moves whole runs of bytes. Except in BIP, it leaves
    out the unused bands. Returns the lines for the kernels, and a function that queues their
    upload on a stream.
    """
    row_runs = index_runs(rows)
    if len(row_runs) == 1 and (mapped := _pinned_address(cuda, lines := stored[row_runs[0][1]])):
        if not buffer.in_place:
            buffer.reserve(lines.nbytes)
            mapped = buffer.device
        return describe_lines(lines, mapped), partial(buffer.upload, lines.nbytes, source=lines)

    _, cols, bands = stored.shape
    order = _axes_in_memory(stored)
    is_picked = order[-1] != 2
    lead = -tables.aligned_column % ALIGNED_COLUMNS
    width = round_up(lead + cols, ALIGNED_COLUMNS)
    shape = len(rows), width, tables.used_bands if is_picked else bands
    size = math.prod(shape) * stored.itemsize
    buffer.reserve(size)
    room = buffer.host[:size].view(stored.dtype).reshape([shape[axis] for axis in order])
    lines = room.transpose([order.index(axis) for axis in range(3)])[:, lead : lead + cols]
    for down, deep in product(row_runs, tables.band_runs if is_picked else ALL_BANDS):
        lines[down[0], :, deep[0]] = stored[down[1], :, deep[1]]
    described = describe_lines(lines, buffer.device + lead * lines.strides[1], is_picked)
    return described, partial(buffer.upload, size)


def _axes_in_memory(array: np.ndarray) -> list[int]:
    """Return the axes from the outermost to the innermost."""
    return sorted(range(3), key=lambda axis: (array.shape[axis] > 1, -abs(array.strides[axis])))


def _pinned_address(cuda: Cuda, lines: np.ndarray) -> int | None:
    """Return the device address of these lines, if they are contiguous, aligned and pinned."""
    if not (lines.transpose(_axes_in_memory(lines)).flags.c_contiguous and lines.flags.aligned):
        return None
    address = cuda.mapped_address(lines.ctypes.data)
    is_whole = address and cuda.mapped_address(lines.ctypes.data + lines.nbytes - 1)
    return address if is_whole else None
