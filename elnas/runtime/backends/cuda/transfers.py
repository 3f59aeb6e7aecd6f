"""Moves batches of lines through the device, so that copying and computing overlap."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle

import numpy as np

from elnas.runtime.backends.base import Outputs, spans
from elnas.runtime.backends.cuda.driver import ALIGNMENT, Buffer, Cuda, round_up
from elnas.runtime.backends.cuda.stages import Stages
from elnas.runtime.backends.cuda.staging import stage_lines

BATCH_BYTES = 16 << 20  # of stored lines, and of their outputs
SLOTS = 2


class _Slot:
    """The buffers and events of one batch in flight."""

    def __init__(self, cuda: Cuda, stack: ExitStack) -> None:
        self.lines = Buffer(cuda, stack, cuda.is_integrated)
        self.outputs = Buffer(cuda, stack, cuda.is_integrated)
        self.started, self.arrived, self.computed, self.done = (
            cuda.new_event(stack) for _ in range(4)
        )


class Transfers:
    """Two streams and their double buffers. Not thread-safe.

    While one batch is computed, the host stages the next and the second stream copies it. An
    integrated GPU uses the pinned buffers in place. Copy time is added to `seconds`.
    """

    def __init__(self, cuda: Cuda, stack: ExitStack, seconds: dict[str, float]) -> None:
        self._cuda = cuda
        self._copying = cuda.new_stream(stack)
        self._computing = cuda.new_stream(stack)
        self._slots = [_Slot(cuda, stack) for _ in range(SLOTS)]
        self._seconds = seconds

    def run(self, stages: Stages, stored: np.ndarray, rows: np.ndarray, found: Outputs) -> None:
        """Feed these rows through the stages, and fill `found` with the outputs they complete."""
        self._cuda.activate()
        line_bytes = max(stored[0].nbytes, sum(map(_line_bytes, found.values())))
        max_lines = max(min(BATCH_BYTES // line_bytes, stages.batch), 1)
        warm_up = len(rows) - len(found["classes"])
        in_flight: deque[Callable[[], None]] = deque()  # each collects one batch
        try:
            for part, slot in zip(spans(slice(0, len(rows)), max_lines), cycle(self._slots)):
                if len(in_flight) == SLOTS:
                    in_flight.popleft()()
                ends = self._queue(slot, stages, stored, rows[part], found)
                results = slice(max(part.start - warm_up, 0), max(part.stop - warm_up, 0))
                in_flight.append(partial(self._collect, slot, ends, found, results))
            for collect in in_flight:
                collect()
        except BaseException:
            self._cuda.drain(self._copying, self._computing)
            raise

    def _queue(
        self, slot: _Slot, stages: Stages, stored: np.ndarray, rows: np.ndarray, found: Outputs
    ) -> dict[str, int]:
        """Queue all of a batch's work, and return where each output ends in the slot's buffer."""
        cuda = self._cuda
        starts, ends = {}, {}
        size = 0
        for name, values in found.items():
            starts[name] = round_up(size, ALIGNMENT)
            ends[name] = size = starts[name] + len(rows) * _line_bytes(values)
        slot.outputs.reserve(size)

        lines, upload = stage_lines(cuda, slot.lines, stages.tables, stored, rows)
        cuda.call("cuEventRecord", slot.started, self._copying)
        upload(self._copying)
        cuda.call("cuEventRecord", slot.arrived, self._copying)
        cuda.call("cuStreamWaitEvent", self._computing, slot.arrived, 0)
        addresses = {name: slot.outputs.device + start for name, start in starts.items()}
        stages.launch(lines, stored.dtype, addresses, self._computing)
        cuda.call("cuEventRecord", slot.computed, self._computing)
        slot.outputs.download(size, self._computing)
        cuda.call("cuEventRecord", slot.done, self._computing)
        return ends

    def _collect(self, slot: _Slot, ends: dict[str, int], found: Outputs, rows: slice) -> None:
        """Wait for a batch, and copy the outputs of its last lines to these rows of `found`."""
        self._cuda.call("cuEventSynchronize", slot.done)
        self._seconds["copy"] += self._cuda.seconds_between(slot.started, slot.arrived)
        self._seconds["copy"] += self._cuda.seconds_between(slot.computed, slot.done)
        for name, end in ends.items():
            target = found[name][rows].reshape(-1).view(np.uint8)
            target[:] = slot.outputs.host[end - len(target) : end]


def _line_bytes(values: np.ndarray) -> int:
    return math.prod(values.shape[1:]) * values.itemsize
