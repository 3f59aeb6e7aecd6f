"""Moves batches of lines through the device, so that copying and computing overlap."""

import math
from collections import deque
from contextlib import ExitStack
from itertools import cycle
from typing import NamedTuple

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


class _Batch(NamedTuple):
    slot: _Slot
    starts: dict[str, int]  # of each output in the slot's buffer
    lines: int
    rows: slice  # of the results, which come from its last lines


class Transfers:
    """Two streams and the buffers between them, for one thread at a time.

    While one batch is computed, the host stages the next and a second stream copies it. An
    integrated GPU reads and writes the pinned buffers in place. The time of the copies is added to
    `seconds`.
    """

    def __init__(self, cuda: Cuda, stack: ExitStack, seconds: dict[str, float]) -> None:
        self._cuda = cuda
        self._copying = cuda.new_stream(stack)
        self._computing = cuda.new_stream(stack)
        self._slots = [_Slot(cuda, stack) for _ in range(SLOTS)]
        self._seconds = seconds

    def run(
        self,
        stages: Stages,
        stored: np.ndarray,
        rows: np.ndarray,
        found: Outputs,
    ) -> None:
        """Pass these rows through the stages, and fill `found` with the last ones' outputs."""
        self._cuda.activate()
        line_bytes = max(stored[0].nbytes, sum(map(_line_bytes, found.values())))
        most_lines = max(min(BATCH_BYTES // line_bytes, stages.batch), 1)
        silent = len(rows) - len(found["classes"])
        in_flight: deque[_Batch] = deque()
        try:
            for part, slot in zip(spans(slice(0, len(rows)), most_lines), cycle(self._slots)):
                if len(in_flight) == SLOTS:
                    self._collect(in_flight.popleft(), found)
                starts = self._queue(slot, stages, stored, rows[part], found)
                results = slice(max(part.start - silent, 0), max(part.stop - silent, 0))
                in_flight.append(_Batch(slot, starts, part.stop - part.start, results))
            while in_flight:
                self._collect(in_flight.popleft(), found)
        except BaseException:
            self._cuda.drain(self._copying, self._computing)
            raise

    def _queue(
        self,
        slot: _Slot,
        stages: Stages,
        stored: np.ndarray,
        rows: np.ndarray,
        found: Outputs,
    ) -> dict[str, int]:
        """Queue all of a batch's work, and return where each output begins in the slot."""
        cuda = self._cuda
        starts = {}
        size = 0
        for name, values in found.items():
            starts[name] = size
            size += round_up(len(rows) * _line_bytes(values), ALIGNMENT)
        slot.outputs.reserve(size)

        staged = stage_lines(cuda, slot.lines, stages.tables, stored, rows)
        cuda.call("cuEventRecord", slot.started, self._copying)
        staged.upload(cuda, self._copying)
        cuda.call("cuEventRecord", slot.arrived, self._copying)
        cuda.call("cuStreamWaitEvent", self._computing, slot.arrived, 0)
        addresses = {name: slot.outputs.device + start for name, start in starts.items()}
        stages.launch(staged.lines, stored.dtype, addresses, self._computing)
        cuda.call("cuEventRecord", slot.computed, self._computing)
        slot.outputs.download(size, self._computing)
        cuda.call("cuEventRecord", slot.done, self._computing)
        return starts

    def _collect(self, batch: _Batch, found: Outputs) -> None:
        """Wait for a batch, and copy its outputs out of the slot."""
        slot = batch.slot
        self._cuda.call("cuEventSynchronize", slot.done)
        self._seconds["copy"] += self._cuda.seconds_between(slot.started, slot.arrived)
        self._seconds["copy"] += self._cuda.seconds_between(slot.computed, slot.done)
        for name, values in found.items():
            target = values[batch.rows].reshape(-1).view(np.uint8)
            stop = batch.starts[name] + batch.lines * _line_bytes(values)
            target[:] = slot.outputs.host[stop - len(target) : stop]


def _line_bytes(values: np.ndarray) -> int:
    return math.prod(values.shape[1:]) * values.itemsize
