"""Lays a model out for the C code: its steps, packed weights and buffers.

Within a stage, a result is one block of pixels in a small scratch buffer. A result that a later
stage reads is also stored in a ring. `c/engine.h` describes the structs.
"""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from elnas.runtime.backends.lowering import ArrayPool, Lowered, Operation, Task
from elnas.runtime.backends.native.library import aligned_zeros

GROUP = 6  # outputs of a mix whose sums stay in registers
NO_RING = (0, 0, 1, 0, 0)


class Sizes(NamedTuple):
    """The sizes that a schedule requires of a job's other arrays."""

    block: int
    radius: int
    bands: int
    classes: int
    scratch_size: int
    ring_rows: int
    early_groups: int


class Schedule(NamedTuple):
    """A model as the engine runs it, for one block size."""

    sizes: Sizes
    steps: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    centre: np.ndarray  # the spectrum that is subtracted as pixels are read
    names: list[str]  # of the layer that each step belongs to


def make_schedule(model: Lowered, block: int) -> Schedule:
    """Return a model's schedule for blocks of this many pixels."""
    tasks, centre, radius, classes = model
    writer = _StepWriter(model, block)
    for _, stage in groupby(tasks, lambda task: task.stage):
        writer.add_stage(list(stage))
    buffers = writer.scratch_size, writer.ring_rows
    sizes = Sizes(block, radius, len(centre), classes, *buffers, writer.early_groups)
    weights = aligned_zeros(writer.weights.size)
    weights[:] = writer.weights.joined()
    steps = np.array(writer.steps, np.int32)
    return Schedule(sizes, steps, writer.indices.joined(), weights, centre, writer.names)


class _StepWriter:
    """Writes the steps of one stage after another."""

    def __init__(self, model: Lowered, block: int) -> None:
        self.steps: list[list[int]] = []
        self.names: list[str] = []
        self.weights = ArrayPool(np.float32)
        self.indices = ArrayPool(np.int32)
        self.scratch_size = 0
        self.early_groups = 0
        self.ring_rows = 0
        self._block = block
        self._offsets: dict[Task, int] = {}  # of the results that are in the scratch buffer
        self._rings: dict[Task, tuple[int, ...]] = {}  # the fields of a C `Ring`, except its age
        sideways = Operation.DEPTHWISE, Operation.SUM_ACROSS  # these need a planar ring
        planar = {ring for task in model.tasks if task.operation in sideways for ring in task.rings}
        for task, depth in model.ring_depths().items():
            self._rings[task] = self.ring_rows, task.outputs, depth, task in planar
            self.ring_rows += task.outputs * depth

    def add_stage(self, tasks: list[Task]) -> None:
        lag = tasks[0].lag
        header = len(self.steps)
        self._add_step(Operation.STAGE, "", sources=[2 * lag])
        last_reader = {source: task for task in tasks for source in task.blocks}
        for task in tasks:
            for source in task.blocks:
                if source not in self._offsets:
                    ring = [self._view(source, lag)]
                    self._add_step(Operation.LOAD, task.name, self._allocate(source), rings=ring)
            self._add_task(task)
            if task in self._rings:
                offset = [self._offsets[task]]
                self._add_step(Operation.STORE, task.name, 0, offset, [self._view(task, lag)])
            for result in {task, *task.blocks}:
                if last_reader.get(result, task) is task:
                    del self._offsets[result]
        self.steps[header][6] = len(self.steps) - header - 1  # its `size`

    def _add_task(self, task: Task) -> None:
        offsets = [self._offsets[source] for source in task.blocks]
        rings = [self._view(source, task.lag) for source in task.rings]
        target = self._allocate(task)
        size = sum(term.matrix is None for term in task.terms) or task.size
        numbers = task.channels, size, task.dilation, task.has_relu
        self._add_step(task.operation, task.name, target, offsets[:3], rings, numbers)
        if task.terms:
            self._pack_mix(task, offsets or [0])
        else:
            self.weights.add(task.weights)

    def _add_step(
        self,
        operation: Operation,
        name: str,
        target: int = 0,
        sources: list[int] | None = None,
        rings: list[tuple[int, ...]] | None = None,
        numbers: tuple[int, ...] = (0, 0, 1, False),
    ) -> None:
        """Add a `Step`, whose weights and indices are the next to be added."""
        channels, *settings = numbers
        offsets = [target, *(sources or []), 0, 0, 0][:4]
        ring, guide = [*(rings or []), NO_RING, NO_RING][:2]
        starts = self.weights.size, self.indices.size
        self.steps.append([operation, channels, *offsets, *settings, *starts, *ring, *guide])
        self.names.append(name)

    def _view(self, result: Task, lag: int) -> tuple[int, ...]:
        """Return the C `Ring` through which a stage with this lag sees a result."""
        return *self._rings[result], lag - result.lag

    def _allocate(self, result: Task) -> int:
        """Put a result in the first gap of the scratch buffer that fits, and return its offset."""
        size = result.outputs * self._block
        start = 0
        for other, offset in sorted(self._offsets.items(), key=lambda item: item[1]):
            if offset - start >= size:
                break
            start = offset + other.outputs * self._block
        self._offsets[result] = start
        self.scratch_size = max(self.scratch_size, start + size)
        return start

    def _pack_mix(self, task: Task, offsets: list[int]) -> None:
        """Add a mix's indices and weights, as `c/mix.h` reads them."""
        matrices = [np.empty((task.outputs, 0), np.float32)]
        inputs = [np.empty(0, int)]
        for term, offset in zip(task.terms, offsets, strict=True):
            if term.matrix is None:
                self.indices.add(offset + term.first * self._block)
            else:
                matrices.append(term.matrix)
                inputs.append(offset + np.arange(term.matrix.shape[1]) * self._block)
        matrix = np.hstack(matrices)
        input_offsets = np.concatenate(inputs)
        groups = -(-task.outputs // GROUP)
        for first, stop in pairwise(i * task.outputs // groups for i in range(groups + 1)):
            used = np.flatnonzero(matrix[first:stop].any(0))
            self.indices.add([stop - first, len(used)])
            self.indices.add(input_offsets[used])
            self.weights.add(task.weights[first:stop])
            self.weights.add(matrix[first:stop, used].T)
        if task.stage == 0:
            self.early_groups += groups
