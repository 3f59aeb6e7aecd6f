"""Indian Pines, and the default network for it."""

from importlib.resources import files
from pathlib import Path

import numpy as np

from elnas.runtime.model.onnx_file import OnnxFile

MODEL = Path(__file__).parents[2] / "benchmarks" / "indian_pines.onnx"


def indian_pines():
    with files("tensorly").joinpath("datasets/data/Indian_pines_corrected.npy").open("rb") as file:
        return np.load(file)


def indian_pines_file():
    return OnnxFile(MODEL.read_bytes(), MODEL.name)
