"""Builds, writes and loads engine files, and checks that they match their model and this GPU."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from elnas.closing import closing_on_error
from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.progress import log
from elnas.runtime.backends.cache import cache_file, check_once, sha256, write_cache
from elnas.runtime.backends.checking import check_backend
from elnas.runtime.backends.cpu import open_reference
from elnas.runtime.backends.cuda.driver import Cuda
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.backend import StalePlanError, TrtBackend
from elnas.runtime.backends.trt.build import ANY_RTX, build_plan
from elnas.runtime.model.card import EngineInfo, ModelCard
from elnas.runtime.model.onnx_file import OnnxFile


def card_path(engine: Path) -> Path:
    """Return the path of an engine's model card."""
    return engine.with_name(engine.name + ".json")


def build_engine(
    onnx: bytes, source: object, samples: Sequence[np.ndarray] = ()
) -> tuple[bytes, ModelCard]:
    """Return a plan and its card, checked against the CPU on synthetic pixels and `samples`.

    TensorRT-RTX also builds where there is no GPU. That plan is checked at its first load.
    """
    with open_reference(onnx, source) as reference:  # first, since a build can take minutes
        plan, card = build_unchecked(onnx, source)
        info = _engine_info(card, source)
        if info.gpu == ANY_RTX:
            log.warning(
                "No GPU here: the engine is for RTX cards, and is checked at its first load."
            )
            return plan, card
        with TrtBackend(tensorrt.load(), Cuda(), plan, card) as backend:
            check_backend(backend, reference, "The engine", samples)
    pixels = "synthetic pixels and the scene's" if samples else "synthetic pixels only"
    log.info(f"The engine agrees with {reference.name}, on {pixels}.")
    checked = info.model_copy(update={"checked": True})
    return plan, card.model_copy(update={"engine": checked})


def build_unchecked(onnx: bytes, source: object) -> tuple[bytes, ModelCard]:
    """Return a plan and its card for this GPU. Without one, TensorRT-RTX builds for any."""
    library = tensorrt.load()
    card = OnnxFile(onnx, source).card
    try:
        gpu = Cuda().gpu
    except ElnasError:
        if not library.is_rtx:
            raise
        gpu = ANY_RTX
    return build_plan(library, onnx, card, gpu)


def open_unchecked(path: Path) -> TrtBackend:
    """Load an engine without checking or rebuilding it, for diagnosis."""
    backend = TrtBackend(tensorrt.load(), Cuda(), path.read_bytes(), read_engine_card(path))
    return backend.feed_on_device()


def is_built_from(path: Path, onnx: bytes) -> bool:
    """Return whether the engine at this path exists and was built from this ONNX file."""
    try:
        info = _engine_info(read_engine_card(path), path)
        return info.onnx_sha256 == sha256(onnx) and info.plan_sha256 == sha256(path.read_bytes())
    except (ElnasError, OSError):
        return False


def read_engine_card(path: Path) -> ModelCard:
    """Return the model card stored next to an engine."""
    if not card_path(path).is_file():
        raise ElnasError(f"{path} has no model card {card_path(path).name} beside it. Copy both.")
    return ModelCard.parse(card_path(path).read_bytes(), card_path(path))


def open_engine(path: Path) -> TrtBackend:
    """Load an engine. A stale one is rebuilt, into the cache, from the ONNX file beside it."""
    return _open_plan(path).feed_on_device()


def _open_plan(path: Path) -> TrtBackend:
    card = read_engine_card(path)
    plan = path.read_bytes()
    onnx_path = path.with_suffix(".onnx")
    info = _engine_info(card, card_path(path))
    onnx = onnx_path.read_bytes() if onnx_path.is_file() else None
    rebuild = f"On this device, run: elnas-export {shlex.quote(str(onnx_path))} --overwrite"
    if sha256(plan) != info.plan_sha256:
        raise ElnasError(f"{path} is damaged, or is not the plan of its card. {rebuild}")
    if onnx is not None and sha256(onnx) != info.onnx_sha256:
        raise ElnasError(f"{onnx_path} has changed since {path} was built from it. {rebuild}")
    library = tensorrt.load()
    cuda = Cuda()
    stale = (
        f"{path} was built with {info.tensorrt} for {info.gpu}, and this is {library.name} on "
        f"{cuda.gpu}."
    )
    if info.tensorrt == library.name and info.gpu in (cuda.gpu, ANY_RTX):
        try:
            backend = TrtBackend(library, cuda, plan, card)
        except StalePlanError as error:  # versions that differ only in their build number
            stale += f" {error}"
        else:
            if not info.checked:
                check = partial(_check_plan, backend, onnx, onnx_path)
                with closing_on_error(backend):
                    check_once(check, info.plan_sha256, backend.name, backend.device)
            return backend
    if onnx is None:
        raise ElnasError(f"{stale} Copy {onnx_path.name} beside it. {rebuild}")
    cached = cache_file(info.onnx_sha256, library.name, cuda.gpu, suffix=".trt")
    with suppress(OSError, ElnasError):  # not cached yet, or also stale
        plan = cached.read_bytes()
        card = read_engine_card(cached)
        if sha256(plan) == _engine_info(card, cached).plan_sha256:
            return TrtBackend(library, cuda, plan, card)
    log.warning(f"{stale} Rebuilding it into {cached}.")
    plan, card = build_engine(onnx, onnx_path)
    write_cache(cached, plan)
    write_cache(card_path(cached), card.model_dump_json())
    return TrtBackend(library, cuda, plan, card)


def write_engine(path: Path, plan: bytes, card: ModelCard, files: FileSet) -> None:
    """Add a plan and its card to a set of files."""
    files.write(path, plan)
    files.write(card_path(path), card.model_dump_json(indent=1))


def _engine_info(card: ModelCard, source: object) -> EngineInfo:
    if card.engine is None:
        raise ElnasError(f"{source} is not the card of an engine.")
    return card.engine


def _check_plan(backend: TrtBackend, onnx: bytes | None, onnx_path: Path) -> None:
    """Compare a plan that was built without a GPU with its ONNX file."""
    if onnx is None:
        raise ElnasError(
            f"This engine was built ahead of time, and is checked against {onnx_path} at its "
            "first load. Copy that file too."
        )
    with open_reference(onnx, onnx_path) as reference:
        check_backend(backend, reference, "The engine")
