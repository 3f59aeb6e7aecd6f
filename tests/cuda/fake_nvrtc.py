"""A stand-in for `cuda.bindings.nvrtc`: it compiles the kernels for the CPU's warp, sanitised.

Its "cubin" is the name of a library in `build/warp`, which all tests share.
"""

import enum
import hashlib
import os
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build" / "warp"
STRICT = "g++ -std=c++17 -fPIC -fno-strict-aliasing -fno-exceptions -Wall -Wextra -Wshadow -Werror"
SANITISED = (
    "-O1 -fsanitize=kernel-address,undefined,float-cast-overflow -fno-sanitize-recover=undefined "
    "-fno-sanitize-recover=float-cast-overflow --param asan-instrumentation-with-call-threshold=0"
)

Status = enum.IntEnum("Status", {"NVRTC_SUCCESS": 0, "NVRTC_ERROR_COMPILATION": 6})
SUCCESS = Status.NVRTC_SUCCESS


def built(source, flags, suffix, *objects):
    """Return the compiled file of this source, which is made if it is not there."""
    key = "".join([source, STRICT, flags, (HERE / "warp.h").read_text(), *map(str, objects)])
    path = FOLDER / (hashlib.sha256(key.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = [*f"{STRICT} {flags}".split(), f"-I{HERE}", *objects, "-xc++", "-", "-o", draft]
        subprocess.run(command, input=source, text=True, check=True)
        draft.replace(path)
    return path


def build_kernels(source):
    scheduler = built((HERE / "warp.cpp").read_text(), "-O2 -U_FORTIFY_SOURCE -c", ".o")
    entries = "".join(f"\nEXPORT({name})" for name in re.findall(r"(?m)^KERNEL (\w+)", source))
    flags = f"{SANITISED} -shared -Wl,-Bsymbolic"
    return built(f'#include "warp.h"\n{source}{entries}\n', flags, ".so", scheduler)


class FakeNvrtc:
    """`edit` changes each source before it is compiled, and `compiled` lists the architectures."""

    __spec__ = None

    def __init__(self):
        self.edit = lambda source: source
        self.compiled = []
        self.programs = []

    def load_nvidia_dynamic_lib(self, name):  # it stands in for cuda.pathfinder too
        assert name == "nvrtc"

    def nvrtcVersion(self):
        return SUCCESS, 12, 6

    def nvrtcCreateProgram(self, source, name, count, headers, names):
        self.programs.append(program := {"source": source.decode()})
        return SUCCESS, program

    def nvrtcDestroyProgram(self, program):
        self.programs.remove(program)

    def nvrtcCompileProgram(self, program, count, options):
        self.compiled.append(options[-1].decode().rpartition("=")[2])
        program["cubin"] = build_kernels(self.edit(program["source"])).name.encode() + b"\0"
        return (SUCCESS,)

    def nvrtcGetProgramLogSize(self, program):
        return SUCCESS, 1

    def nvrtcGetProgramLog(self, program, log):
        return (SUCCESS,)

    def nvrtcGetCUBINSize(self, program):
        return SUCCESS, len(program["cubin"])

    def nvrtcGetCUBIN(self, program, cubin):
        cubin[:] = program["cubin"]
        return (SUCCESS,)
