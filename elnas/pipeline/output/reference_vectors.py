"""Test vectors: a raw input and its expected outputs, for other programs that run a model."""

import math
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from elnas.files import FileSet
from elnas.records import Frozen, Record
from elnas.runtime.backends.agreement import TOLERANCES, as_inputs, synthetic_pixels
from elnas.runtime.backends.cache import sha256
from elnas.runtime.backends.checking import checked_shape
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.backends.trt.build import shape_profile
from elnas.runtime.model.card import INPUT, OUTPUTS, ModelCard, Precision, Shape
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.options import EngineOptions

INDEX = "vectors.json"
RAW_FILE = "{}.raw"  # of a tensor


class Tensor(Frozen):
    """A file of little-endian values in C order, with no header."""

    name: str  # in the graph
    file: str
    dtype: str
    shape: tuple[int, ...]


class Vectors(Record):
    """What the raw files hold, and what a port needs to judge its own outputs."""

    noun: ClassVar[str] = "list of test vectors"
    format: Literal["elnas-test-vectors"] = "elnas-test-vectors"
    version: Literal[1] = 1

    onnx_sha256: str
    precision: Precision
    pixels_from: Literal["synthetic", "scene"]
    computed_by: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    least_same_class: float  # the share of pixels, ties aside
    most_confidence_gap: float  # the mean difference
    class_ids: tuple[int, ...]  # the id of each index in `classes`
    class_names: tuple[str, ...]
    used_bands: tuple[int, ...]  # the sensor's bands in `pixels`, counted from 0
    radius: int
    min_shape: Shape  # the inputs that an engine built by elnas takes
    max_shape: Shape


def vector_files(folder: Path) -> list[Path]:
    """Return the files that `write_vectors` writes."""
    return [*(folder / RAW_FILE.format(name) for name in (INPUT, *OUTPUTS)), folder / INDEX]


def write_vectors(
    folder: Path, onnx: bytes, source: object, tiles: np.ndarray | None, files: FileSet
) -> None:
    """Add an input, the model's outputs for it and their description to a set of files.

    Args:
        folder: Where they go.
        onnx: The ONNX file's content.
        source: What errors call that file.
        tiles: Real pixels `[N, H+2r, W+2r, bands]`, or None for synthetic ones.
        files: The set that gives them their names once all are written.
    """
    card = OnnxFile(onnx, source).card
    shape = checked_shape(card)
    pixels = synthetic_pixels(card.bands, shape) if tiles is None else _one_input(card, tiles)
    must_quantise = card.precision == "int8"  # which the native engine does not
    running = EngineOptions(device="cpu", backend="onnxruntime" if must_quantise else "auto")
    with open_onnx(onnx, source, running) as backend:
        expected = backend.predict(pixels)

    tensors = []
    for name, values in zip((INPUT, *OUTPUTS), (pixels, *expected), strict=True):
        file = RAW_FILE.format(name)
        files.write(folder / file, values.astype(values.dtype.newbyteorder("<")).tobytes())
        tensors.append(Tensor(name=name, file=file, dtype=values.dtype.name, shape=values.shape))
    smallest, largest = shape_profile(card)
    tolerance = TOLERANCES[card.precision]
    vectors = Vectors(
        onnx_sha256=sha256(onnx),
        precision=card.precision,
        pixels_from="synthetic" if tiles is None else "scene",
        computed_by=backend.name,
        inputs=tuple(tensors[:1]),
        outputs=tuple(tensors[1:]),
        least_same_class=tolerance.overall,
        most_confidence_gap=tolerance.confidence_gap,
        class_ids=tuple(item.id for item in card.classes),
        class_names=tuple(item.name for item in card.classes),
        used_bands=card.bands.used,
        radius=card.radius,
        min_shape=smallest,
        max_shape=largest,
    )
    files.write(folder / INDEX, vectors.model_dump_json(indent=1))


def _one_input(card: ModelCard, tiles: np.ndarray) -> np.ndarray:
    """Return one input that fits an engine: patches, or a mosaic of tiles from all over a scene."""
    if card.mode == "patch":
        return as_inputs(card, [tiles])[0][: checked_shape(card)[0]]
    across = math.isqrt(len(tiles))
    down = len(tiles) // across
    _, height, width, bands = tiles.shape
    grid = tiles[: down * across].reshape(down, across, height, width, bands)
    mosaic = grid.swapaxes(1, 2).reshape(1, down * height, across * width, bands)
    _, rows, cols, _ = shape_profile(card)[1]
    return mosaic[:, :rows, :cols]
