"""The ONNX Runtime back end: one single-threaded session for each core.

The library is imported only when a session is made.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.backends import onnx_runtime_library as library
from elnas.runtime.backends.base import Backend, HostLane, Prediction
from elnas.runtime.card import INPUT, OUTPUTS, ModelCard
from elnas.runtime.onnx_file import OnnxFile

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def start_session(
    model: bytes, source: object, cuda: bool = False, profile: Path | None = None
) -> Any:
    """Return a single-threaded session. All of elnas's are made here.

    Args:
        model: An ONNX file's content.
        source: What errors call it.
        cuda: Whether to run on the CUDA provider.
        profile: The start of the name of a file for the session's timings.
    """
    onnxruntime = library.load()
    if cuda and CUDA not in onnxruntime.get_available_providers():
        raise ElnasError(
            "This ONNX Runtime has no CUDA provider. Build a TensorRT engine with "
            "elnas-export, install onnxruntime-gpu, or pass --device cpu."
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


class OrtBackend(Backend):
    """Runs an ONNX file's content; `source` names it in errors."""

    def __init__(self, model: bytes, source: object, threads: int = 1, cuda: bool = False) -> None:
        self.card = OnnxFile(model, source).card
        self._model = model
        self._source = source
        self._cuda = cuda
        session = self.new_session()
        _check_contract(session, self.card, source)
        self.name = f"ONNX Runtime {library.load().__version__}"
        self.device = "CUDA device 0" if cuda else "CPU"
        others = (2 if cuda else threads) - 1
        self.lanes = [_OrtLane(self, session), *(_OrtLane(self) for _ in range(others))]

    @classmethod
    def open(cls, path: Path, threads: int = 1, cuda: bool = False) -> "OrtBackend":
        """Load an ONNX file."""
        return cls(path.read_bytes(), path, threads, cuda)

    def new_session(self, profile: Path | None = None) -> Any:
        """Return another session of this model."""
        return start_session(self._model, self._source, self._cuda, profile)

    def layer_seconds(self, pixels: np.ndarray) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            session = self.new_session(Path(folder) / "profile")
            for _ in range(5):
                session.run(None, {INPUT: pixels})
            events = json.loads(Path(session.end_profiling()).read_bytes())
        times = defaultdict(list)
        for event in events:
            if event["name"].endswith("_kernel_time"):
                times[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1e6)
        return {name: float(np.median(runs)) for name, runs in times.items()}

    def close(self) -> None:
        self.lanes = []


class _OrtLane(HostLane):
    def __init__(self, backend: OrtBackend, session: Any = None) -> None:
        super().__init__()
        self._backend = backend
        self._session = session  # made at the first run, if not given

    def run(self) -> Prediction:
        self._session = self._session or self._backend.new_session()
        try:
            return Prediction(*self._session.run(OUTPUTS, {INPUT: self.input}))
        except Exception as error:
            raise ElnasError(f"ONNX Runtime failed on {self.input.shape}: {error}") from error


def _check_contract(session: Any, card: ModelCard, source: object) -> None:
    inputs = [(item.name, item.shape[-1:]) for item in session.get_inputs()]
    outputs = tuple(item.name for item in session.get_outputs())
    if inputs != [(INPUT, [len(card.bands.used)])] or outputs != OUTPUTS:
        raise ElnasError(f"{source}: the graph's inputs and outputs do not match its model card.")
