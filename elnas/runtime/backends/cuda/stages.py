"""Launches a model's stages on lines that are already in device memory."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from elnas.runtime.backends.cuda import structs
from elnas.runtime.backends.cuda.device_tables import RecipeTables
from elnas.runtime.backends.cuda.driver import WARP, Cuda
from elnas.runtime.backends.cuda.program import Program
from elnas.scene.values.recipe import Recipe

MARGIN = 16  # as in kernels/rings.cuh. The halo is padded to this, to align loads.
RING_BYTES = 32 << 20  # of a sweep, unless its history needs more
MAX_RING_LINES = 256


class LoadedModel(NamedTuple):
    """A program with its kernels and weights on the device."""

    program: Program
    radius: int
    kernels: list[Any]
    weights: int
    projection: int


class Stages:
    """A sweep's device state: its rings and recipe tables, which `stack` frees.

    `columns` has the scene's column for each pixel of a line, halo included. The rings hold at
    least `batch` new lines; by default as many as fit in `RING_BYTES`.

    Attributes:
        cols: The number of outputs in a line.
        batch: The maximum number of lines in one launch.
        lines_done: Set it to 0 to start again from the top.
    """

    def __init__(
        self,
        cuda: Cuda,
        stack: ExitStack,
        model: LoadedModel,
        recipe: Recipe,
        columns: np.ndarray,
        batch: int | None = None,
    ) -> None:
        program = model.program
        self._cuda = cuda
        self._kernels = model.kernels
        self.cols = len(columns) - 2 * model.radius
        self._first_pixel = MARGIN if model.radius else 0
        padded = np.pad(columns, (self._first_pixel - model.radius, 0), "edge")
        self.tables = RecipeTables(cuda, stack, recipe, padded, program.centre)

        pitch = WARP * self.tables.warps + 2 * MARGIN
        line_bytes = 4 * program.ring_channels * pitch
        affordable = min(RING_BYTES // max(line_bytes, 1), MAX_RING_LINES) // 2 + 1
        lines = batch + program.history if batch else max(affordable, 2 * program.history)
        depth = 1 << (lines - 1).bit_length()
        self.batch = depth - program.history
        self.lines_done = 0
        self.nbytes = depth * line_bytes + self.tables.nbytes
        address = cuda.allocate(stack, depth * line_bytes)
        rings = structs.Rings(address, 0, depth - 1, program.ring_channels, pitch)
        self._job = structs.Job(rings=rings, weights=model.weights, projection=model.projection)

    def launch(
        self,
        lines: structs.Lines,
        dtype: np.dtype,
        outputs: dict[str, int],
        stream: Any,
        events: list[Any] | None = None,
    ) -> None:
        """Queue a batch. `outputs` has the address of each array, with a row for every line.

        With `events`, one is recorded after each stage.
        """
        job = self._job
        job.lines = lines
        job.recipe = self.tables.argument(dtype)
        job.rings.lines_done = self.lines_done
        job.outputs = structs.Outputs(**outputs, cols=self.cols, first_pixel=self._first_pixel)
        for index, kernel in enumerate(self._kernels):
            self._cuda.launch(kernel, self.tables.warps, lines.count, job, stream)
            if events:
                self._cuda.call("cuEventRecord", events[index], stream)
        self.lines_done += lines.count
