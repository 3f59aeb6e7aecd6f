"""Opens the CUDA engine: finds the GPU and the compiler, and checks a model at its first use."""

from functools import partial
from typing import NamedTuple

from elnas.closing import closing_on_error
from elnas.errors import ElnasError
from elnas.runtime.backends.cache import check_once
from elnas.runtime.backends.checking import check_backend, check_conversion
from elnas.runtime.backends.cpu import open_reference
from elnas.runtime.backends.cuda.backend import CudaBackend
from elnas.runtime.backends.cuda.compiler import Compiler
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.cuda.program import write_program
from elnas.runtime.model.onnx_file import OnnxFile

MIN_CAPABILITY = (8, 0)  # Ampere, the first whose tensor cores take BF16


class Toolchain(NamedTuple):
    """A GPU that can run the kernels, and their compiler."""

    cuda: Cuda
    compiler: Compiler

    @classmethod
    def find(cls, cuda: Cuda | None = None) -> "Toolchain":
        """Find both on this machine, or raise with what is missing."""
        cuda = cuda or Cuda()
        if cuda.capability < MIN_CAPABILITY:
            raise ElnasError(
                f"The CUDA engine needs an Ampere GPU (sm_80) or a later one, and {cuda.gpu} is "
                f"{cuda.architecture}."
            )
        return cls(cuda, Compiler())

    def is_compiled(self, file: OnnxFile) -> bool:
        """Return whether the cache has this model's kernels."""
        source = write_program(file.fused_model, file.card).source
        return self.compiler.cached(source, self.cuda.architecture) is not None

    def open_unchecked(self, file: OnnxFile, threads: int) -> CudaBackend:
        return CudaBackend(file, self.cuda, self.compiler, threads)

    def open(self, file: OnnxFile, threads: int) -> CudaBackend:
        """Load a model, and run `check_engine` unless it has passed on this device before."""
        backend = self.open_unchecked(file, threads)
        model = file.sha256, backend.model.program.source
        device = backend.name, backend.device, str(self.cuda.driver_version)
        with closing_on_error(backend):
            check_once(partial(check_engine, backend, file), *model, *device)
        return backend


def check_engine(backend: CudaBackend, file: OnnxFile) -> None:
    """Raise unless the engine agrees with the CPU, on float pixels and on stored lines."""
    with open_reference(file.content, file.source) as reference:
        check_backend(backend, reference, "The CUDA engine")
    check_conversion(backend, "The CUDA engine")
