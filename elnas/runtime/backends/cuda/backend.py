"""The CUDA back end."""

from contextlib import ExitStack
from itertools import pairwise
from queue import LifoQueue

import numpy as np

from elnas.runtime.backends.base import TIMED_RUNS, Backend, Outputs, Sweep
from elnas.runtime.backends.cuda.compiler import Compiler
from elnas.runtime.backends.cuda.driver import WARP, Cuda
from elnas.runtime.backends.cuda.program import write_program
from elnas.runtime.backends.cuda.stages import LoadedModel, Stages
from elnas.runtime.backends.cuda.staging import describe_lines
from elnas.runtime.backends.cuda.transfers import Transfers
from elnas.runtime.backends.stored import as_readable
from elnas.runtime.model.card import Precision
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.scene.values.recipe import Recipe

MAX_WORKERS = 4  # host threads, which only copy
WIDEST_SWEEP = 8192  # columns
MIN_SWEEP_COLS = 256


class CudaBackend(Backend):
    """Runs a file that has no `lowering_obstacle`, and owns the device memory for it."""

    def __init__(self, file: OnnxFile, cuda: Cuda, compiler: Compiler, threads: int = 1) -> None:
        name = f"the CUDA engine ({cuda.architecture}, {compiler.name})"
        super().__init__(file.card, name, cuda.gpu, min(threads, MAX_WORKERS))
        self.onnx_sha256 = file.sha256
        self.cuda = cuda
        self._layers = file.fused_model
        self.transfers: LifoQueue[Transfers] = LifoQueue()  # LIFO, so a stream reuses one set
        program = write_program(self._layers, self.card)
        cubin = compiler.cubin(program.source, cuda.architecture)
        with ExitStack() as stack:
            cuda.open_context(stack)
            kernels = cuda.load(stack, cubin, *program.kernels)
            weights, projection = cuda.upload(stack, program.weights, program.projection)
            self.model = LoadedModel(program, self.card.radius, kernels, weights, projection)
            for _ in range(self.workers):
                self.transfers.put(Transfers(cuda, stack, self.seconds))
            self.resources = stack.pop_all()

    @property
    def precision(self) -> Precision:
        return "fp32"

    def open_sweep(self, recipe: Recipe, columns: np.ndarray, probabilities: bool) -> Sweep:
        with self.sweep_resources() as stack:
            model = self.model
            if recipe.resampling:
                program = write_program(self._layers, self.card, recipe)
                weights, projection = self.cuda.upload(stack, program.weights, program.projection)
                model = model._replace(program=program, weights=weights, projection=projection)
            stages = Stages(self.cuda, stack, model, recipe, columns)
            return _CudaSweep(self, stages, probabilities, stack)

    def split_columns(self, cols: slice, height: int, is_pipelined: bool) -> list[slice]:
        """Split a file's lines among the threads that copy them. A stream's lines stay whole."""
        width = cols.stop - cols.start
        parts = self.workers + 1 if is_pipelined and self.workers > 1 else 1
        count = max(min(parts, width // MIN_SWEEP_COLS), -(-width // WIDEST_SWEEP))
        starts = [cols.start + i * width // count // WARP * WARP for i in range(count)]
        return [slice(*ends) for ends in pairwise([*starts, cols.stop])]

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        """Return the time of each kernel; the layers inside one cannot be timed separately."""
        cuda = self.cuda
        names = list(self.model.program.kernels.values())
        lines = np.ascontiguousarray(np.hstack(list(pixels)))
        recipe = Recipe.of_model_values(np.array(self.card.bands.means, np.float32))
        runs = []
        with ExitStack() as stack:
            stream = cuda.new_stream(stack)
            events = [cuda.new_event(stack) for _ in range(len(names) + 1)]
            stages = Stages(cuda, stack, self.model, recipe, np.arange(lines.shape[1]), len(lines))
            arrays = self.new_outputs((len(lines), stages.cols), probabilities=False)
            outputs = {name: cuda.allocate(stack, array.nbytes) for name, array in arrays.items()}
            on_device = describe_lines(lines, cuda.upload(stack, lines)[0])
            stack.callback(cuda.drain, stream)
            for _ in range(TIMED_RUNS):
                stages.lines_done = 0
                cuda.call("cuEventRecord", events[0], stream)
                stages.launch(on_device, lines.dtype, outputs, stream, events[1:])
                cuda.call("cuStreamSynchronize", stream)
                runs.append([cuda.seconds_between(*pair) for pair in pairwise(events)])
        return dict(zip(names, np.median(runs, axis=0).tolist(), strict=True))


class _CudaSweep(Sweep):
    """Keeps its rings and recipe tables on the device, and borrows `Transfers` for each run."""

    def __init__(
        self, backend: CudaBackend, stages: Stages, probabilities: bool, resources: ExitStack
    ) -> None:
        self._backend = backend
        self._stages = stages
        self._probabilities = probabilities
        self.resources = resources
        self.window = stages.tables.window
        self.nbytes = stages.nbytes

    def run(self, stored: np.ndarray, rows: np.ndarray, continues: bool) -> Outputs:
        stages = self._stages
        if not continues:
            stages.lines_done = 0
        warm_up = max(2 * self._backend.card.radius - stages.lines_done, 0)
        shape = max(len(rows) - warm_up, 0), stages.cols
        found = self._backend.new_outputs(shape, self._probabilities)
        transfers = self._backend.transfers.get()
        try:
            transfers.run(stages, as_readable(stored), rows, found)
        finally:
            self._backend.transfers.put(transfers)
        return found
