"""The ONNX Runtime back end: one single-threaded session for each core."""

import json
import math
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from elnas.errors import ElnasError
from elnas.runtime.backends.base import Backend, Lane, Prediction
from elnas.runtime.card import CARD_KEY, INPUT, OUTPUTS, ModelCard, Shape
from elnas.runtime.checksum import SEAL_KEY, is_damaged

MAX_DEFAULT_THREADS = 8  # each one holds a tile's working memory
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def default_threads() -> int:
    """Return the number of cores that this process may use, up to a limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_THREADS)


class OrtBackend(Backend):
    """Runs an ONNX file's content; `source` names it in errors."""

    def __init__(self, model: bytes, source: object, threads: int = 1, cuda: bool = False) -> None:
        self._model = model
        self._source = source
        self._cuda = cuda
        session = self.new_session()
        self.card = _read_card(session, model, source)
        self.name = f"ONNX Runtime {onnxruntime.__version__}"
        self.device = "CUDA device 0" if cuda else "CPU"
        others = (2 if cuda else threads) - 1
        self.lanes = [_OrtLane(self, session), *(_OrtLane(self) for _ in range(others))]

    @classmethod
    def open(cls, path: Path, threads: int = 1, cuda: bool = False) -> "OrtBackend":
        """Load an ONNX file."""
        return cls(path.read_bytes(), path, threads, cuda)

    def new_session(self, profile: Path | None = None) -> Any:
        """Return a single-threaded session, which writes its timings under `profile` if given."""
        if self._cuda and CUDA not in onnxruntime.get_available_providers():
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
        providers = [(CUDA, {"use_tf32": 0}), CPU] if self._cuda else [CPU]
        try:
            session = onnxruntime.InferenceSession(
                self._model, options, providers, enable_fallback=False
            )
        except Exception as error:  # its errors share no base class
            raise ElnasError(
                f"{self._source} is not an ONNX model that can be loaded; it may be damaged or "
                f"cut short. {error}"
            ) from error
        if self._cuda and session.get_providers()[0] != CUDA:
            raise ElnasError("ONNX Runtime could not start its CUDA provider. Run elnas doctor.")
        return session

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


class _OrtLane(Lane):
    def __init__(self, backend: OrtBackend, session: Any = None) -> None:
        self._backend = backend
        self._session = session  # made at the first run, if not given
        self._memory = self._input = np.empty(0, np.float32)

    def buffer(self, shape: Shape) -> np.ndarray:
        if (size := math.prod(shape)) > len(self._memory):
            self._memory = np.empty(size, np.float32)
        self._input = self._memory[:size].reshape(shape)
        return self._input

    def run(self) -> Prediction:
        self._session = self._session or self._backend.new_session()
        try:
            return Prediction(*self._session.run(OUTPUTS, {INPUT: self._input}))
        except Exception as error:
            raise ElnasError(f"ONNX Runtime failed on {self._input.shape}: {error}") from error


def _read_card(session: Any, model: bytes, source: object) -> ModelCard:
    """Return the file's card, or refuse a file that is foreign or damaged."""
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError as error:
        raise ElnasError(f"{source} is damaged: its metadata is not text.") from error
    if CARD_KEY not in metadata:
        raise ElnasError(f"{source} is an ONNX file without a model card; elnas did not export it.")
    card = ModelCard.parse(metadata[CARD_KEY], source)
    if is_damaged(model, metadata.get(SEAL_KEY, "")):
        raise ElnasError(f"{source} is damaged: its checksum does not match. Copy it again.")
    inputs = [(item.name, item.shape[-1:]) for item in session.get_inputs()]
    outputs = tuple(item.name for item in session.get_outputs())
    if inputs != [(INPUT, [len(card.bands.used)])] or outputs != OUTPUTS:
        raise ElnasError(f"{source}: the graph's inputs and outputs do not match its model card.")
    return card
