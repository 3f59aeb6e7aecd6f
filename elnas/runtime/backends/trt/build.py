"""Builds a plan from an ONNX file. The network is strongly typed, so the graph sets precision."""

import math
from pathlib import Path
from typing import Any

from elnas.errors import ElnasError
from elnas.runtime.backends.base import GPU_TILE_BYTES
from elnas.runtime.backends.cache import cache_file, sha256, write_cache
from elnas.runtime.backends.trt.library import Library
from elnas.runtime.model.card import INPUT, EngineInfo, ModelCard, Shape

WORKSPACE_BYTES = 1 << 30
ANY_RTX = "any RTX card"


def shape_profile(card: ModelCard) -> tuple[Shape, Shape]:
    """Return the smallest input shape, and the largest, for which the engine is also tuned."""
    window = 2 * card.radius + 1
    bands = len(card.bands.used)
    pixels = GPU_TILE_BYTES // card.bytes_per_pixel
    if card.mode == "patch":
        return (1, window, window, bands), (max(pixels // window**2, 1), window, window, bands)
    side = max(math.isqrt(pixels), 2 * window)
    return (1, window, window, bands), (1, side, side, bands)


def build_plan(library: Library, onnx: bytes, card: ModelCard, gpu: str) -> tuple[bytes, ModelCard]:
    """Return a plan and its card. With `ANY_RTX` as the GPU, TensorRT-RTX builds without one."""
    trt = library.trt
    smallest, largest = shape_profile(card)
    builder = trt.Builder(library.logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, library.logger)
    if not parser.parse(onnx):
        raise ElnasError(
            f"{library.name} cannot parse the graph: {parser.get_error(0).desc()}\n"
            "If an earlier elnas wrote the file, export it again from its .pt model."
        )
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # its 10-bit mantissa would blur the spectra
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    profile = builder.create_optimization_profile()  # contexts share it, since TensorRT 10.0
    profile.set_shape(INPUT, smallest, largest, largest)
    config.add_optimization_profile(profile)
    timings = cache_file(library.name, gpu, suffix=".timings")
    cache = None if library.is_rtx else _attach_timings(config, timings)
    built = builder.build_serialized_network(network, config)
    plan = bytes(library.expect(built, "build the engine"))
    if cache is not None:
        write_cache(timings, bytes(cache.serialize()))
    engine = EngineInfo(
        onnx_sha256=sha256(onnx),
        plan_sha256=sha256(plan),
        tensorrt=library.name,
        gpu=gpu,
        min_shape=smallest,
        opt_shape=largest,
        max_shape=largest,
    )
    return plan, card.model_copy(update={"engine": engine})


def _attach_timings(config: Any, path: Path) -> Any:
    """Attach and return this GPU's timing cache, or an empty one if TensorRT rejects it."""
    for content in (path.read_bytes() if path.is_file() else b"", b""):
        cache = config.create_timing_cache(content)
        if cache is not None and config.set_timing_cache(cache, False):
            return cache
    return None
