"""Compiles models and the converter with the real NVRTC, and fails on a warning or a spill.

python -m tests.cuda.compile_for ARCHITECTURE MODEL.onnx ...
"""

import re
import sys
from pathlib import Path

from elnas.runtime.backends.cuda.compiler import Compiler
from elnas.runtime.backends.cuda.program import converter_source, write_program
from elnas.runtime.model.onnx_file import OnnxFile


def local_bytes(source, architecture):
    """Return the most that a kernel keeps outside registers: spills, and arrays that it indexes."""
    log = Compiler().compile(source, architecture).log
    assert "warning" not in log, log
    return max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill)", log)))


def source_of(file):
    return write_program(file.fused_model, file.card).source


if __name__ == "__main__":
    architecture, *models = sys.argv[1:]
    files = [OnnxFile(Path(model).read_bytes(), model) for model in models]
    for source in (converter_source(), *map(source_of, files)):
        assert local_bytes(source, architecture) == 0, "registers are spilled"
    print(f"{Compiler().name} compiles for {architecture} without spills.")
