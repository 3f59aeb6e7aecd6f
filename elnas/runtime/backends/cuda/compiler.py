"""Compiles CUDA with NVRTC, which needs no GPU, and caches the cubins."""

import importlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elnas.errors import ElnasError
from elnas.runtime.backends.cache import cache_file, sha256, write_cache
from elnas.runtime.backends.cuda.driver import INSTALL, checked_call

OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "--ptxas-options=--verbose")
HASH_LENGTH = 64  # before each cached cubin; the driver may crash on a damaged one


class Compiled(NamedTuple):
    cubin: bytes
    log: str  # with each kernel's registers and spills


class Compiler:
    """NVRTC. The constructor raises if the library is missing."""

    def __init__(self) -> None:
        try:
            # Bindings 12.6 do not look in site-packages themselves.
            importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc")
            self._api = importlib.import_module("cuda.bindings.nvrtc")
            _, *numbers = self._api.nvrtcVersion()
        except (ImportError, OSError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ElnasError(
                f"NVRTC, CUDA's compiler library, cannot be loaded ({reason}). {INSTALL}"
            ) from error
        self.name = f"NVRTC {'.'.join(map(str, numbers))}"

    def cubin(self, source: str, architecture: str) -> bytes:
        """Return the cubin for an architecture such as sm_87, compiling it if it is not cached."""
        cubin = self.cached(source, architecture)
        if cubin is None:
            cubin = self.compile(source, architecture).cubin
            write_cache(self._cache_file(source, architecture), sha256(cubin).encode() + cubin)
        return cubin

    def cached(self, source: str, architecture: str) -> bytes | None:
        """Return the cached cubin, or None if it is missing or damaged."""
        with suppress(OSError):
            content = self._cache_file(source, architecture).read_bytes()
            if content[:HASH_LENGTH] == sha256(content[HASH_LENGTH:]).encode():
                return content[HASH_LENGTH:]
        return None

    def compile(self, source: str, architecture: str) -> Compiled:
        """Compile to a cubin, and not to PTX, which a driver older than NVRTC would refuse."""
        options = [option.encode() for option in (*OPTIONS, f"--gpu-architecture={architecture}")]
        program = checked_call(
            self._api, "nvrtcCreateProgram", source.encode(), b"model.cu", 0, [], []
        )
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

    def _fetch(self, function: str, program: object) -> bytes:
        content = bytearray(checked_call(self._api, f"{function}Size", program))
        checked_call(self._api, function, program, content)
        return bytes(content)
