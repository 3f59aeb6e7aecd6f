"""Lays a model out for the C code: its steps, their packed weights, and where each result lives.

Within a stage, a result is one block of pixels in a small scratch memory. One that a later stage
reads is also stored in a ring of whole lines. `c/engine.h` describes the records.
"""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from elnas.runtime.backends.lowering import Lowered, Operation, Task
from elnas.runtime.backends.native.library import aligned_zeros

GROUP = 6  # outputs of a mix whose sums stay in registers
NO_RING = (0, 0, 1, 0, 0)


class Sizes(NamedTuple):
    """What a plan needs of a job's other arrays."""

    block: int
    radius: int
    bands: int
    classes: int
    scratch_size: int
    ring_rows: int
    early_groups: int


class Schedule(NamedTuple):
    """A model as the engine runs it, on blocks of one size."""

    sizes: Sizes
    steps: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    centre: np.ndarray  # the spectrum that is subtracted as pixels are read
    names: list[str]  # of the layer that each step belongs to


class _Ring(NamedTuple):
    depth: int  # lines
    is_planar: bool
    first_row: int


def make_plan(model: Lowered, block: int) -> Schedule:
    """Return a model's plan for blocks of so many pixels."""
    tasks, centre, radius, classes = model
    writer = _PlanWriter(_place_rings(model), block)
    for _, stage in groupby(tasks, lambda task: task.stage):
        writer.add_stage(list(stage))
    sizes = Sizes(
        block=block,
        radius=radius,
        bands=len(centre),
        classes=classes,
        scratch_size=writer.scratch_size,
        ring_rows=sum(task.outputs * ring.depth for task, ring in writer.rings.items()),
        early_groups=writer.early_groups,
    )
    weights = aligned_zeros(writer.weights.size)
    with np.errstate(over="ignore"):  # which shows in the scores
        weights[:] = np.concatenate(writer.weights.parts)
    indices = np.concatenate(writer.indices.parts).astype(np.int32)
    return Schedule(sizes, np.array(writer.steps, np.int32), indices, weights, centre, writer.names)


def _place_rings(model: Lowered) -> dict[Task, _Ring]:
    """Return the rings one after another. Those that are read along the line are planar."""
    sideways = Operation.DEPTHWISE, Operation.SUM_ACROSS
    planar = {ring for task in model.tasks if task.operation in sideways for ring in task.rings}
    rings = {}
    rows = 0
    for task, depth in model.ring_depths().items():
        rings[task] = _Ring(depth, task in planar, rows)
        rows += task.outputs * depth
    return rings


class _Pool:
    """The parts of one long array."""

    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []
        self.size = 0

    def add(self, values: object) -> None:
        self.parts.append(np.ravel(np.asarray(values)))
        self.size += self.parts[-1].size


class _PlanWriter:
    """Writes the steps of one stage after another."""

    def __init__(self, rings: dict[Task, _Ring], block: int) -> None:
        self.rings = rings
        self.steps: list[list[int]] = []
        self.names: list[str] = []
        self.weights = _Pool()
        self.indices = _Pool()
        self.scratch_size = 0
        self.early_groups = 0
        self._block = block
        self._offsets: dict[Task, int] = {}  # of the results that are in the scratch memory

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
            if task in self.rings:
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
        """Return the `Ring` through which a stage of this lag sees a result."""
        ring = self.rings[result]
        return ring.first_row, result.outputs, ring.depth, ring.is_planar, lag - result.lag

    def _allocate(self, result: Task) -> int:
        """Give a result the first gap in the scratch memory that holds it. Returns its offset."""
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
