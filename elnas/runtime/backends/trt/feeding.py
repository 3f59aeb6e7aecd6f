"""Converts stored lines to a plan's input on the GPU, with the CUDA engine's converter."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from elnas.runtime.backends.base import Outputs, Sweep, spans
from elnas.runtime.backends.cuda.compiler import Compiler
from elnas.runtime.backends.cuda.device_tables import RecipeTables
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.cuda.program import converter_source
from elnas.runtime.backends.cuda.staging import stage_lines
from elnas.runtime.backends.cuda.structs import ConvertJob, GatherJob
from elnas.runtime.backends.stored import as_readable
from elnas.runtime.backends.trt.lane import VALUE_BYTES, TrtLane
from elnas.runtime.mapping.tiling import TiledBackend, without_halo
from elnas.scene.values.recipe import Recipe


class Converter:
    """Compiles and loads the kernels of `convert.cuh`, which any GPU can run."""

    def __init__(self, cuda: Cuda, stack: ExitStack) -> None:
        source = converter_source()
        compiler = Compiler()
        cubin = compiler.cubin(source, cuda.architecture)
        self.cuda = cuda
        self.convert, self.gather = cuda.load(stack, cubin, "convert", "gather")
        self.key = compiler.name + source  # identifies the build


class DeviceFeed(Sweep):
    """Uploads each tile as it is stored, and converts it into the plan's input."""

    keeps_lines = False

    def __init__(
        self,
        backend: TiledBackend,
        converter: Converter,
        recipe: Recipe,
        columns: np.ndarray,
        stack: ExitStack,
    ) -> None:
        self._backend = backend
        self._converter = converter
        self._cuda = cuda = converter.cuda
        self._cols = len(columns)
        self._bands = len(recipe.bands)
        self._tables = RecipeTables(cuda, stack, recipe, columns, np.zeros(self._bands))
        (self._means,) = cuda.upload(stack, recipe.means)
        self.resources = stack
        self.window = self._tables.window
        self.nbytes = self._tables.nbytes

    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        cuda = self._cuda
        card = self._backend.card
        stored = as_readable(stored)
        pixels = len(rows) * self._cols
        with self._backend.lane() as lane:
            assert isinstance(lane, TrtLane)
            cuda.activate()
            lines, upload = stage_lines(cuda, lane.stored, self._tables, stored, rows)
            tile = lane.input if card.mode == "dense" else lane.tile
            if card.mode == "patch":
                tile.reserve(VALUE_BYTES * pixels * self._bands)
            lane.invalid.reserve(pixels)
            arrays = self._means, tile.device, lane.invalid.device
            recipe = self._tables.argument(stored.dtype)
            job = ConvertJob(lines, recipe, *arrays, self._cols, self._bands)

            def convert() -> None:
                cuda.launch(
                    self._converter.convert, self._tables.warps, len(rows), job, lane.stream
                )
                lane.invalid.download(pixels, lane.stream)

            if card.mode == "dense":
                batch = lane.execute((1, len(rows), self._cols, self._bands), upload, convert)
                found = Outputs({name: values[0] for name, values in batch.items()})
            else:
                found = self._run_patches(lane, len(rows), upload, convert)
            invalid = lane.invalid.host[:pixels].view(bool).reshape(len(rows), -1)
            found["invalid"] = without_halo(invalid, card.radius).copy()
        return found

    def _run_patches(
        self, lane: TrtLane, rows: int, upload: Callable[[Any], None], convert: Callable[[], None]
    ) -> Outputs:
        """Convert the tile along with the first batch, and cut each batch's patches out of it."""
        assert self._backend.max_shape
        side = 2 * self._backend.card.radius + 1
        found = Outputs.empty((rows - side + 1, self._cols - side + 1))

        def fill(first: int, count: int) -> None:
            if first == 0:
                convert()
            sizes = self._cols, self._bands, side, first, count
            job = GatherJob(lane.tile.device, lane.input.device, *sizes)
            self._cuda.launch(self._converter.gather, count, side, job, lane.stream)

        for part in spans(slice(0, found["classes"].size), self._backend.max_shape[0]):
            count = part.stop - part.start
            send = upload if part.start == 0 else lambda stream: None
            shape = count, side, side, self._bands
            for name, values in lane.execute(shape, send, partial(fill, part.start, count)).items():
                found[name].ravel()[part] = values.ravel()
        return found
