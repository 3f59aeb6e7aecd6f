"""From a model file to an ONNX file and, where TensorRT is installed, an engine."""

import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.files import check_outputs, write_atomic
from elnas.pipeline.engines import model_suffix, read_card
from elnas.progress import log
from elnas.runtime.agreement import Agreement, synthetic_pixels
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.cuda import Cuda
from elnas.runtime.backends.trt.engines import build_engine, card_path, write_engine
from elnas.runtime.card import ModelCard, Precision
from elnas.scene.opening import input_files, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import fill_window

SAMPLE_TILE = 24
SAMPLE_GRID = 4  # tiles along each side of a scene


class Exported(NamedTuple):
    onnx: Path
    engine: Path | None
    agreement: Agreement | None  # None where the ONNX file was the input


def export_model(
    model: Path,
    output: Path | None = None,
    precision: Precision | None = None,
    scene: Path | None = None,
    read: ReadOptions | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write nothing unless every form agrees with the one that it was made from."""
    if model_suffix(model) == ".trt":
        raise ElnasError(f"{model} is an engine already. Export from the .pt or .onnx file.")
    card, read = read_card(model), read or ReadOptions()
    converts = model_suffix(model) == ".pt" or precision not in (None, card.precision)
    infix = f".{precision}" if precision not in (None, card.precision) else ""
    named = output or model.with_suffix(infix + (".onnx" if converts else ".trt"))
    if named.suffix not in (".onnx", ".trt") or (named.suffix == ".onnx" and not converts):
        raise ElnasError(
            f"{named}: the output is an .onnx file from a .pt model or in another "
            "precision, or else a .trt engine."
        )
    onnx, obstacle = named.with_suffix(".onnx"), _obstacle_to_building()
    if named.suffix == ".trt" and obstacle:
        raise ElnasError(f"Cannot build {named}. {obstacle}")
    engine = None if obstacle or output == onnx else named.with_suffix(".trt")
    is_there = not converts and onnx.is_file() and onnx.read_bytes() == model.read_bytes()
    outputs = [onnx] * (not is_there) + ([engine, card_path(engine)] if engine else [])
    inputs = [
        model,
        *(f for source in (scene, *read.references) if source for f in input_files(source)),
    ]
    check_outputs(outputs, inputs, overwrite)
    tiles = [sample_tiles(card, scene, read)] if scene else []
    content, agreement = (
        _convert(model, card, precision or "fp32", tiles)
        if converts
        else (model.read_bytes(), None)
    )
    built = build_engine(content, onnx, tiles) if engine else None
    if not is_there:
        write_atomic(onnx, content)
    if engine and built:
        write_engine(engine, *built)
    else:
        command = f"elnas-export {shlex.quote(onnx.name)}"
        log.info(
            f"No engine was built. {obstacle or ''}\nTo build it on the device, run: {command}"
        )
    return Exported(onnx, engine, agreement)


def sample_tiles(card: ModelCard, source: Path, read: ReadOptions) -> np.ndarray:
    """Tiles with their halo from all over a scene, as the model sees them."""
    with open_scene(source, read, bands=card.bands.count) as scene:
        binding = Binding(card.bands, scene.meta, read, fill=False)
        binding.check_scene(scene)
        sizes = [min(SAMPLE_TILE, size) for size in scene.grid.shape]
        tops, lefts = (
            np.unique(np.linspace(0, whole - size, SAMPLE_GRID).astype(int)) - card.radius
            for whole, size in zip(scene.grid.shape, sizes, strict=True)
        )
        shape = (len(tops), len(lefts), *np.add(sizes, 2 * card.radius), len(card.bands.used))
        tiles = np.empty(shape, np.float32)
        for i, j in np.ndindex(shape[:2]):
            fill_window(scene, binding.converter, int(tops[i]), int(lefts[j]), tiles[i, j])
    return tiles.reshape(-1, *shape[2:])


def _obstacle_to_building() -> str | None:
    try:
        if not tensorrt.load().is_rtx:
            Cuda()
    except ElnasError as error:
        return str(error)
    return None


def _convert(
    path: Path, card: ModelCard, precision: Precision, tiles: list[np.ndarray]
) -> tuple[bytes, Agreement]:
    from elnas.export.parity import change_precision, export_network
    from elnas.network.checkpoint import load_model

    if model_suffix(path) == ".pt":
        return export_network(*load_model(path), precision, tiles)
    if precision == "int8" and not tiles and card.family == "nas":
        raise ElnasError(f"INT8 is calibrated on real pixels, and {path} holds none. Give --scene.")
    side = 2 * card.radius + 64
    tiles = tiles or [synthetic_pixels(card.bands, (1, side, side, len(card.bands.used)))]
    return change_precision(path.read_bytes(), path, precision, tiles)
