"""The ONNX Runtime back end: one single-threaded session for each core.

The library is imported only when a session is made.
"""

import base64
import functools
import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.runtime.backends import onnx_runtime_library as library
from elnas.runtime.backends.base import TIMED_RUNS
from elnas.runtime.backends.native.library import aligned_zeros
from elnas.runtime.mapping.tiling import Lane, TiledBackend
from elnas.runtime.model.card import (
    INPUT,
    OUTPUTS,
    PROBABILITIES,
    PROBABILITIES_KEY,
    ModelCard,
    Shape,
)
from elnas.runtime.model.onnx_file import OnnxFile

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def start_session(
    model: bytes, source: object, cuda: bool = False, profile: Path | None = None
) -> Any:
    """Return a single-threaded session for an ONNX file's bytes. Every session is made here.

    `source` names the file in errors. `profile` is the path prefix for a file of timings.
    """
    onnxruntime = library.load()
    if cuda and CUDA not in onnxruntime.get_available_providers():
        raise ElnasError(
            "This ONNX Runtime has no CUDA provider. Build a TensorRT engine with "
            "elnas-export, install onnxruntime-gpu, or pass ",
            Option("device", "cpu"),
            ".",
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    providers = [(CUDA, {"use_tf32": 0}), CPU] if cuda else [CPU]
    try:
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    except Exception as error:  # its errors share no base class
        raise ElnasError(
            f"{source} is not an ONNX model that can be loaded; it may be damaged or cut short. "
            f"{error}"
        ) from error
    if cuda and session.get_providers()[0] != CUDA:
        raise ElnasError("ONNX Runtime could not start its CUDA provider. Run elnas doctor.")
    return session


class OrtBackend(TiledBackend):
    """Runs an ONNX file's content; `source` names it in errors."""

    def __init__(self, model: bytes, source: object, threads: int = 1, cuda: bool = False) -> None:
        self._file = OnnxFile(model, source)
        self._cuda = cuda
        name = f"ONNX Runtime {library.load().__version__}"
        super().__init__(self._file.card, name, "CUDA device 0" if cuda else "CPU")
        self.onnx_sha256 = self._file.sha256
        for _ in range(2 if cuda else threads):
            self.add_lane(_OrtLane(self))
        _check_contract(self.lanes[0].session(False), self.card, source)

    def new_session(self, probabilities: bool = False, profile: Path | None = None) -> Any:
        """Create a session. For probabilities, the graph is extended from the file's metadata."""
        file = self._file
        if probabilities and PROBABILITIES_KEY not in file.metadata:
            raise ElnasError(
                f"{file.source} was exported by elnas 0.1, and gives only the winning class's "
                "probability, as confidence. For all of them, load its .pt file, or export or "
                "train it again."
            )
        extension = base64.b64decode(file.metadata[PROBABILITIES_KEY]) if probabilities else b""
        return start_session(file.content + extension, file.source, self._cuda, profile)

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            session = self.new_session(profile=Path(folder) / "profile")
            for _ in range(TIMED_RUNS):
                session.run(None, {INPUT: pixels})
            events = json.loads(Path(session.end_profiling()).read_bytes())
        times = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                times[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1e6)
        return {name: float(np.median(runs)) for name, runs in times.items()}


class _OrtLane(Lane):
    def __init__(self, backend: OrtBackend) -> None:
        self._memory = self._input = np.empty(0, np.float32)
        self.session = functools.cache(backend.new_session)  # by outputs, made on first use

    def buffer(self, shape: Shape) -> np.ndarray:
        if (size := math.prod(shape)) > len(self._memory):
            self._memory = aligned_zeros(size)
        self._input = self._memory[:size].reshape(shape)
        return self._input

    def run(self, probabilities: bool = False) -> dict[str, np.ndarray]:
        session = self.session(probabilities)
        names = (*OUTPUTS, PROBABILITIES) if probabilities else OUTPUTS
        try:
            found = dict(zip(names, session.run(names, {INPUT: self._input}), strict=True))
        except Exception as error:
            raise ElnasError(f"ONNX Runtime failed on {self._input.shape}: {error}") from error
        if probabilities:
            found[PROBABILITIES] = np.moveaxis(found[PROBABILITIES], 1, 3)
        return found


def _check_contract(session: Any, card: ModelCard, source: object) -> None:
    inputs = [(item.name, item.shape[-1:]) for item in session.get_inputs()]
    outputs = tuple(item.name for item in session.get_outputs())
    if inputs != [(INPUT, [len(card.bands.used)])] or outputs != OUTPUTS:
        raise ElnasError(f"{source}: the graph's inputs and outputs do not match its model card.")
