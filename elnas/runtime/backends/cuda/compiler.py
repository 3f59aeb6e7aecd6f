"""Compiles CUDA with NVRTC, which needs no GPU, and caches the cubins."""

import importlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from elnas.errors import ElnasError
from elnas.runtime.backends.cache import cache_file, remember, sha256

OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--ptxas-options=--verbose")
HASH_LENGTH = 64  # before each cached cubin; the driver may crash on a damaged one
MISSING = (
    "NVRTC, CUDA's compiler library, cannot be loaded ({error}). In a clone of elnas, run "
    'pip install ".[jetpack6]", ".[jetpack7]" or ".[cuda]" for your platform.'
)


class Compiled(NamedTuple):
    cubin: bytes
    log: str  # with each kernel's registers and spills


class Compiler:
    """NVRTC. Creating it raises if the library is not there."""

    def __init__(self) -> None:
        try:
            # Bindings 12.6 do not look in site-packages themselves.
            importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc")
            self._api = importlib.import_module("cuda.bindings.nvrtc")
            _, *numbers = self._api.nvrtcVersion()
        except (ImportError, OSError, RuntimeError) as error:
            raise ElnasError(MISSING.format(error=str(error).partition("\n")[0])) from error
        self.name = f"NVRTC {'.'.join(map(str, numbers))}"

    def cubin(self, source: str, architecture: str) -> bytes:
        """Return the source compiled for an architecture such as sm_87, from the cache if there."""
        cubin = self.cached(source, architecture)
        if cubin is None:
            cubin = self.compile(source, architecture).cubin
            remember(self._cache_file(source, architecture), sha256(cubin).encode() + cubin)
        return cubin

    def cached(self, source: str, architecture: str) -> bytes | None:
        """Return the cubin if the cache has it whole."""
        with suppress(OSError):
            content = self._cache_file(source, architecture).read_bytes()
            if content[:HASH_LENGTH] == sha256(content[HASH_LENGTH:]).encode():
                return content[HASH_LENGTH:]
        return None

    def compile(self, source: str, architecture: str) -> Compiled:
        """Compile to a cubin, and not to PTX, which a driver older than NVRTC would refuse."""
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={architecture}")]
        program = self._call("nvrtcCreateProgram", source.encode(), b"model.cu", 0, [], [])
        try:
            (status,) = self._api.nvrtcCompileProgram(program, len(options), options)
            log = self._fetch("nvrtcGetProgramLog", program).rstrip(b"\0").decode(errors="replace")
            if int(status):
                raise ElnasError(f"{self.name} cannot compile for {architecture}: {log[:2000]}")
            return Compiled(self._fetch("nvrtcGetCUBIN", program), log)
        finally:
            self._api.nvrtcDestroyProgram(program)

    def _cache_file(self, source: str, architecture: str) -> Path:
        return cache_file(source, *OPTIONS, architecture, self.name, suffix=".cubin")

    def _call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self._api, function)(*arguments)
        if int(status):
            raise ElnasError(f"{function} failed with {status.name} ({int(status)}).")
        return results[0] if results else None

    def _fetch(self, function: str, program: object) -> bytes:
        content = bytearray(self._call(f"{function}Size", program))
        self._call(function, program, content)
        return bytes(content)
