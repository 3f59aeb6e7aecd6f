"""Generates a model's CUDA source: one kernel for each stage, one statement for each layer.

The source depends only on the model's structure. Weights, bands, stored types and the recipe are
arguments, so one cubin serves every scene and every retraining.
"""

from collections import Counter
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import numpy as np

from elnas.registry import KERNEL_MACHINE, NETWORK
from elnas.runtime.backends.cuda.weight_layout import (
    TILE,
    by_tile,
    fragments,
    padded,
    projection_fragments,
)
from elnas.runtime.backends.lowering import ArrayPool, Lowered, Operation, Task, lower
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.fused_model import FusedModel
from elnas.runtime.model.layers import Term
from elnas.scene.values.recipe import Recipe

READING_HEADERS = ("warp", "stored", "recipe")
LAYER_HEADERS = ("values", "matrices", "pointwise", "rings", "output")
REGISTER_CHANNELS = 128  # the widest result that `EACH` in warp.cuh keeps in registers
# The BF16 parts of a number in a matrix product. Three are needed where sums cancel: in the
# projection of a dark pixel, and in the kernel machine.
PROJECTION_PARTS = 3
MIX_PARTS = {NETWORK.name: 2, KERNEL_MACHINE.name: 3}

HELD_RESULTS = {  # functions that give a `Held`; the others give a `Lazy`
    Operation.BRIGHTNESS,
    Operation.SQUARED_LENGTH,
    Operation.MINIMUM,
    Operation.VOTES,
    Operation.SUM_ACROSS,
    Operation.SUM_DOWN,
}


class Program(NamedTuple):
    """A model's CUDA source, and the data needed to launch it."""

    source: str
    kernels: dict[str, str]  # in order, each with the layers that it runs
    weights: np.ndarray
    projection: np.ndarray  # separate, since its size depends on the scene's bands
    centre: np.ndarray  # the spectrum that the recipe's tables subtract
    ring_channels: int
    history: int  # lines before a batch that the rings must still hold


def headers(*names: str) -> str:
    """Concatenate these headers from `kernels/`."""
    folder = files(f"{__package__}.kernels")
    return "".join(
        f'#line 1 "{name}.cuh"\n{folder.joinpath(f"{name}.cuh").read_text("utf-8")}'
        for name in names
    )


def converter_source() -> str:
    """Return the kernels that convert stored lines for TensorRT."""
    return headers(*READING_HEADERS, "convert")


def write_program(model: FusedModel, card: ModelCard, recipe: Recipe | None = None) -> Program:
    """Return a dense model's program. A recipe that resamples changes only the weights."""
    lowered = lower(model, card, recipe)
    blank = recipe.means if recipe else np.array(card.bands.means)
    writer = _Writer(lowered, MIX_PARTS[card.family])
    kernels: dict[str, str] = {}
    for _, group in groupby(lowered.tasks, lambda task: task.stage):
        tasks = list(group)
        name = f"stage_{len(kernels)}"
        writer.add_stage(name, tasks, blank)
        kernels[name] = " to ".join(dict.fromkeys([tasks[0].name, tasks[-1].name]))
    source = "\n".join(writer.lines)
    history = max(lowered.ring_depths().values(), default=1) - 1
    arrays = writer.pool.joined(), writer.projection, lowered.centre
    return Program(source, kernels, *arrays, writer.ring_channels, history)


class _Writer:
    """Writes one stage after another. A task's result is a variable of its stage's kernel."""

    def __init__(self, model: Lowered, parts: int) -> None:
        self.lines = [
            f"constexpr int PROJECTION_PARTS = {PROJECTION_PARTS};",
            f"constexpr int MIX_PARTS = {parts};",
            headers(*READING_HEADERS, *LAYER_HEADERS),
            '#line 1 "model.cu"',
        ]
        self.ring_channels = 0
        self._model = model
        self._parts = parts
        self.pool = ArrayPool(np.float32, TILE)  # aligned for vector loads
        self.projection = np.empty(0, np.float32)
        self._names = {task: f"x{index}" for index, task in enumerate(model.tasks)}
        self._readers = Counter(source for task in model.tasks for source in task.blocks)
        self._rings: dict[Task, str] = {}
        for task in model.ring_depths():
            self._rings[task] = f"Ring<{task.outputs}>{{job.rings, {self.ring_channels}}}"
            self.ring_channels += task.outputs + task.outputs % 2

    def add_stage(self, name: str, tasks: list[Task], blank: np.ndarray) -> None:
        """Add a kernel. `blank` is the spectrum of an invalid pixel."""
        lag = tasks[0].lag
        is_first = tasks[0].stage == 0
        self.lines.append(f"KERNEL {name}(const __grid_constant__ Job job) {{")
        self._add(f"if (is_idle(job, {lag})) return;")
        self._add(f"const Place at = place_of(job.rings, {lag}, {str(is_first).lower()});")
        if is_first:
            self._add_projections([t for t in tasks if t.operation == Operation.PROJECT], blank)
        loaded = set(tasks)
        for task in tasks:
            for source in task.blocks:
                if source not in loaded:
                    self._add_load(source)
                    loaded.add(source)
            self._add_task(task)
            if task in self._rings:
                self._add(f"store({self._rings[task]}, at, {self._names[task]});")
        self.lines.append("}")

    def _add(self, statement: str) -> None:
        self.lines.append(f"    {statement}")

    def _weights(self, values: np.ndarray) -> str:
        """Store weights, and return the expression for their address."""
        return f"job.weights + {self.pool.add(values)}"

    def _add_load(self, task: Task) -> None:
        load = f"load({self._rings[task]}, at)"
        is_wide = task.outputs > REGISTER_CHANNELS
        self._add(f"auto {self._names[task]} = {load if is_wide else f'hold({load})'};")

    def _add_projections(self, tasks: list[Task], blank: np.ndarray) -> None:
        """Add one pass over the stored values that computes all projections together."""
        matrix = np.vstack([padded(_matrix_of(task.terms[0], task, task), TILE) for task in tasks])
        bias = np.concatenate([padded(task.weights, TILE) for task in tasks])
        blank_result = bias + matrix @ np.append(blank.astype(float) - self._model.centre, 1)
        self.projection = projection_fragments(matrix[:, :-1].T, PROJECTION_PARTS)
        arguments = f"{self._weights(bias)}, {self._weights(blank_result)}, job.projection"
        self._add("Held<1> marks;")
        self._add(f"auto planes = project<{len(bias)}>(job.lines, job.recipe, {arguments}, marks);")
        first_tile = 0
        for task in tasks:
            self._add(f"auto {self._names[task]} = channels<{task.outputs}>(planes, {first_tile});")
            first_tile += -(-task.outputs // TILE)

    def _add_task(self, task: Task) -> None:
        sources = [self._names[source] for source in task.blocks]
        if task.operation == Operation.MARKS:
            self._add(f"auto {self._names[task]} = marks;")
        elif task.operation == Operation.OUTPUT:
            arguments = ", ".join([*sources, self._weights(task.weights)])
            self._add(f"output<{task.outputs}>(job.outputs, at, {arguments});")
        elif task.operation == Operation.MIX:
            self._add_mix(task)
        elif task.operation != Operation.PROJECT:
            self._define(task, self._call(task, sources), task.operation not in HELD_RESULTS)

    def _call(self, task: Task, sources: list[str]) -> str:
        """Return the call of a layer's function, which is named after its operation."""
        function = task.operation.name.lower()
        weights = task.weights
        arguments = [*sources, *(self._rings[ring] for ring in task.rings)]
        if task.operation == Operation.DEPTHWISE:
            function = f"depthwise<{task.size}, {task.dilation}>"
            weights = by_tile(weights)
        elif task.rings:
            function = f"edge_sum<{task.size}, {str(task.operation == Operation.SUM_DOWN).lower()}>"
        if task.rings:
            arguments.append("at")
        if weights.size:
            arguments.append(self._weights(weights))
        if task.operation == Operation.GAUSSIANS:
            arguments.append(str(task.size))
        return f"{function}({', '.join(arguments)})"

    def _add_mix(self, task: Task) -> None:
        """Add a mix. A wide one of narrow sources can be computed a tile at a time."""
        terms = [self._weights(task.weights)]
        is_lazy = task.outputs > REGISTER_CHANNELS
        for term, source in zip(task.terms, task.blocks, strict=True):
            if term.matrix is None and term.first % TILE == 0:
                terms.append(f"plus({self._names[source]}, {term.first // TILE})")
            else:
                matrix = fragments(_matrix_of(term, task, source).T, self._parts)
                terms.append(f"times({self._names[source]}, {self._weights(matrix)})")
                is_lazy &= source.outputs <= REGISTER_CHANNELS
        function = "lazy_mix" if is_lazy else "mix"
        self._define(task, f"{function}<{task.outputs}>({', '.join(terms)})", is_lazy)

    def _define(self, task: Task, expression: str, is_lazy: bool) -> None:
        """Define a result. It stays lazy only if it is too wide for registers and is read once."""
        name = self._names[task]
        if task.has_relu:
            self._add(f"auto {name}_sums = {expression};")
            expression = f"relu({name}_sums)"
            is_lazy = True
        uses = self._readers[task] + (task in self._rings)
        if is_lazy and (task.outputs <= REGISTER_CHANNELS or uses > 1):
            expression = f"hold({expression})"
        self._add(f"auto {name} = {expression}; // {task.name}")


def _matrix_of(term: Term, task: Task, source: Task) -> np.ndarray:
    """Return a term's `[outputs, inputs]` matrix, also where it only picks channels."""
    if term.matrix is None:
        return np.eye(task.outputs, source.outputs, term.first, np.float32)
    return term.matrix
