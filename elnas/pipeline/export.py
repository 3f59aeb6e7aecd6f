"""Exports a model as an ONNX file and, where TensorRT is installed, an engine."""

import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.files import FileSet
from elnas.pipeline.engines import ModelArtifacts, model_suffix, read_model
from elnas.pipeline.output.claims import claim_outputs, files_of
from elnas.pipeline.output.reference_vectors import vector_files, write_vectors
from elnas.progress import log
from elnas.registry import FAMILIES
from elnas.runtime.backends.agreement import Agreement, synthetic_pixels
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.engine_files import (
    build_engine,
    card_path,
    is_built_from,
    write_engine,
)
from elnas.runtime.model.card import ModelCard, Precision
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import fill_window

SAMPLE_TILE = 24
SAMPLE_GRID = 4  # tiles along each side of a scene
PIXELS_CHECKED = {  # by whether the source is a .pt file, and whether a scene is given
    (True, False): "training pixels",
    (True, True): "training and scene pixels",
    (False, True): "scene pixels",
    (False, False): "synthetic pixels",
}


class Exported(NamedTuple):
    """The files of an export, and how well the ONNX file agrees with its source."""

    onnx: Path
    engine: Path | None
    agreement: Agreement | None  # None where the ONNX file was the input
    checked_on: str | None = None  # the kind of pixels in `agreement`
    test_vectors: Path | None = None


def export_model(
    model: Path | str | ModelArtifacts,
    output: Path | str | None = None,
    precision: Precision | None = None,
    scene: SceneSource | None = None,
    read: ReadOptions | None = None,
    overwrite: bool = False,
    test_vectors: Path | str | None = None,
) -> Exported:
    """Export a model. Nothing is written unless each form agrees with the one that it is made from.

    A `.pt` file holds real pixels for that check. An ONNX file holds none, so without `scene` what
    is made from it is checked on synthetic pixels.

    Args:
        model: A `.pt` or `.onnx` file, or its content in memory.
        output: An `.onnx` file, or a `.trt` engine with its `.onnx` file beside it. By default
            both, as far as this machine can build them, beside the model.
        precision: `fp32`, `fp16` or `int8`; by default the model's own.
        scene: Real pixels for the checks, for INT8's ranges and for the test vectors.
        read: What that scene does not say about itself.
        overwrite: Whether to replace existing files.
        test_vectors: A folder for a raw input and its expected outputs.
    """
    output = Path(output) if output else None
    read = read or ReadOptions()
    inputs = files_of(scene, *read.references)
    if not isinstance(model, ModelArtifacts):
        if model_suffix(Path(model)) == ".trt":
            raise ElnasError(f"{model} is an engine already. Export from the .pt or .onnx file.")
        inputs.append(Path(model))
        model = read_model(Path(model))
    path = Path(model.name)
    is_network = model.network is not None
    content = b"" if is_network else model.graph("Exporting")
    new_precision = precision if precision != model.card.precision else None
    converts = is_network or new_precision is not None
    vectors = None if test_vectors is None else Path(test_vectors)
    if vectors and not (converts or output) and not _wants_engine(path, overwrite):
        onnx, engine = path, None
    else:
        onnx, engine = _output_names(path, output, new_precision, converts)
    outputs = [engine, card_path(engine)] if engine else []
    if converts or not _holds(onnx, content):
        outputs.insert(0, onnx)
    if vectors:
        outputs += vector_files(vectors)
    with claim_outputs(outputs, inputs, overwrite), FileSet() as files:
        tiles = [] if scene is None else [sample_tiles(model.card, scene, read)]
        agreement = checked_on = None
        if converts:
            content, agreement = _convert(model, precision or "fp32", tiles)
            checked_on = PIXELS_CHECKED[is_network, scene is not None]
        if not _holds(onnx, content):  # an unchanged file keeps what was made from it
            files.write(onnx, content)
        if engine:
            write_engine(engine, *build_engine(content, onnx, tiles), files)
        if vectors:
            write_vectors(vectors, content, onnx, tiles[0] if tiles else None, files)
    if checked_on == PIXELS_CHECKED[False, False]:
        log.warning(
            "An ONNX file holds no real pixels, so the export was checked on synthetic ones only. "
            "To check it on real ones, give a scene or export from the .pt file."
        )
    if engine is None and not is_built_from(onnx.with_suffix(".trt"), content):
        log.info(
            f"No engine was built. {_build_obstacle() or ''}\n"
            f"To build it on the device, run: elnas-export {shlex.quote(onnx.name)}"
        )
    return Exported(onnx, engine, agreement, checked_on, vectors)


def _wants_engine(onnx: Path, overwrite: bool) -> bool:
    """Return whether to build one along with the test vectors of an ONNX file."""
    is_kept = not overwrite and is_built_from(onnx.with_suffix(".trt"), onnx.read_bytes())
    return not is_kept and _build_obstacle() is None


def _output_names(
    model: Path, output: Path | None, new_precision: Precision | None, converts: bool
) -> tuple[Path, Path | None]:
    """Return the ONNX file's name, and the engine's if one is to be built."""
    infix = f".{new_precision}" if new_precision else ""
    named = output or model.with_suffix(infix + (".onnx" if converts else ".trt"))
    if named.suffix not in (".onnx", ".trt") or (named.suffix == ".onnx" and not converts):
        raise ElnasError(
            f"{named}: the output is an .onnx file from a .pt model or in another "
            "precision, or else a .trt engine."
        )
    onnx = named.with_suffix(".onnx")
    if output == onnx:
        return onnx, None
    obstacle = _build_obstacle()
    if obstacle and named.suffix == ".trt":
        raise ElnasError(f"Cannot build {named}. {obstacle}")
    return onnx, None if obstacle else named.with_suffix(".trt")


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def sample_tiles(card: ModelCard, source: SceneSource, read: ReadOptions) -> np.ndarray:
    """Return tiles with their halo from all over a scene, as the model sees them."""
    with open_scene(source, read, bands=card.bands.counts) as scene:
        binding = Binding(card.bands, scene.meta, read)
        binding.check_scene(scene)
        sizes = [min(SAMPLE_TILE, size) for size in scene.grid.shape]
        tops, lefts = (
            np.unique(np.linspace(0, whole - size, SAMPLE_GRID).astype(int)) - card.radius
            for whole, size in zip(scene.grid.shape, sizes, strict=True)
        )
        shape = (len(tops), len(lefts), *np.add(sizes, 2 * card.radius), len(card.bands.used))
        tiles = np.empty(shape, np.float32)
        for i, j in np.ndindex(shape[:2]):
            fill_window(scene, binding.recipe, int(tops[i]), int(lefts[j]), tiles[i, j])
    return tiles.reshape(-1, *shape[2:])


def _build_obstacle() -> str | None:
    """Return why this machine cannot build an engine, or None if it can."""
    try:
        if not tensorrt.load().is_rtx:
            Cuda()
    except ElnasError as error:
        return str(error)
    return None


def _convert(
    model: ModelArtifacts, precision: Precision, tiles: list[np.ndarray]
) -> tuple[bytes, Agreement]:
    """Return a checked ONNX file of this precision, from a `.pt` or an FP32 `.onnx` file."""
    from elnas.export.parity import change_precision, export_network

    card = model.card
    if model.network is not None:
        return export_network(model.network, card, precision, tiles)
    if precision == "int8" and not tiles and FAMILIES[card.family].uses_torch:
        reason = f"INT8 is calibrated on real pixels, and {model.name} holds none. Give "
        raise ElnasError(reason, Option("scene"), ".")
    side = 2 * card.radius + 64
    tiles = tiles or [synthetic_pixels(card.bands, (1, side, side, len(card.bands.used)))]
    return change_precision(model.graph("Exporting"), model.name, precision, tiles)
