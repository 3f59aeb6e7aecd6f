"""Engine files: built and checked, or loaded only if they still belong to this model and GPU."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.progress import log
from elnas.runtime.agreement import as_inputs, check_agreement, synthetic_pixels
from elnas.runtime.backends.base import Prediction
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.backend import StalePlanError, TrtBackend
from elnas.runtime.backends.trt.build import ANY_RTX, build_plan, cache_file, remember, sha256
from elnas.runtime.backends.trt.cuda import Cuda
from elnas.runtime.card import EngineInfo, ModelCard

CHECKED_PIXELS = 4096


def card_path(engine: Path) -> Path:
    """Return the name of an engine's model card."""
    return engine.with_name(engine.name + ".json")


def build_engine(
    onnx: bytes, source: object, samples: Sequence[np.ndarray] = ()
) -> tuple[bytes, ModelCard]:
    """Return a plan and its card, checked against ONNX Runtime on synthetic pixels and `samples`.

    TensorRT-RTX also builds where there is no GPU. That plan is checked at its first load.
    """
    library = tensorrt.load()
    reference = OrtBackend(onnx, source)
    try:
        cuda = Cuda()
    except ElnasError:
        if not library.is_rtx:
            raise
        log.warning("No GPU here: the engine is for RTX cards, and is checked at its first load.")
        return build_plan(library, onnx, reference.card, ANY_RTX)
    plan, card = build_plan(library, onnx, reference.card, cuda.gpu)
    with TrtBackend(library, cuda, plan, card) as backend:
        _check(backend, reference, samples)
    checked = _engine_info(card, source).model_copy(update={"checked": True})
    return plan, card.model_copy(update={"engine": checked})


def read_engine_card(path: Path) -> ModelCard:
    """Return the model card that lies beside an engine."""
    if not card_path(path).is_file():
        raise ElnasError(f"{path} has no model card {card_path(path).name} beside it. Copy both.")
    return ModelCard.parse(card_path(path).read_bytes(), card_path(path))


def open_engine(path: Path) -> TrtBackend:
    """Load an engine. A stale one is rebuilt, into the cache, from the ONNX file beside it."""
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
            return _checked_once(TrtBackend(library, cuda, plan, card), onnx, onnx_path)
        except StalePlanError as error:  # builds that differ only in their last digits
            stale += f" {error}"
    if onnx is None:
        raise ElnasError(f"{stale} Copy {onnx_path.name} beside it. {rebuild}")
    cached = cache_file(info.onnx_sha256, library.name, cuda.gpu, suffix=".trt")
    try:
        plan = cached.read_bytes()
        card = read_engine_card(cached)
        if sha256(plan) == _engine_info(card, cached).plan_sha256:
            return TrtBackend(library, cuda, plan, card)
    except (OSError, ElnasError):
        pass  # not cached yet, or stale in its turn
    log.warning(f"{stale} Rebuilding it into {cached}.")
    plan, card = build_engine(onnx, onnx_path)
    remember(cached, plan)
    remember(card_path(cached), card.model_dump_json())
    return TrtBackend(library, cuda, plan, card)


def write_engine(path: Path, plan: bytes, card: ModelCard, files: FileSet) -> None:
    """Add a plan and its card to a set of files."""
    files.write(path, plan)
    files.write(card_path(path), card.model_dump_json(indent=1))


def _engine_info(card: ModelCard, source: object) -> EngineInfo:
    if card.engine is None:
        raise ElnasError(f"{source} is not the card of an engine.")
    return card.engine


def _checked_once(backend: TrtBackend, onnx: bytes | None, onnx_path: Path) -> TrtBackend:
    """Return the back end, after comparing an unchecked plan with its ONNX file."""
    info = _engine_info(backend.card, onnx_path)
    passed = cache_file(info.plan_sha256, backend.name, backend.device, suffix=".checked")
    if info.checked or passed.exists():
        return backend
    try:
        if onnx is None:
            raise ElnasError(
                f"This engine was built ahead of time, and is checked against {onnx_path} at its "
                "first load. Copy that file too."
            )
        _check(backend, OrtBackend(onnx, onnx_path), ())
    except BaseException:
        backend.close()
        raise
    remember(passed, b"")
    return backend


def _check(backend: TrtBackend, reference: OrtBackend, samples: Sequence[np.ndarray]) -> None:
    """Compare both lanes with the reference, at the smallest input and at an oblong one."""
    card = backend.card
    info = _engine_info(card, backend.name)
    window = 2 * card.radius + 1
    count, rows, cols, bands = info.max_shape
    shape = min(count, CHECKED_PIXELS // 8), min(rows, window + 55), min(cols, window + 72), bands
    inputs = [synthetic_pixels(card.bands, size) for size in (shape, info.min_shape)]
    expected = Prediction.join([reference.predict(pixels) for pixels in inputs])
    for lane in backend.lanes:
        found = Prediction.join([lane.classify(pixels) for pixels in inputs])
        check_agreement(expected, found, card, "The engine")
    for pixels in as_inputs(card, samples):
        check_agreement(reference.predict(pixels), backend.predict(pixels), card, "The engine")
