"""Tries a model on this device from end to end, for a bug report."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.files import FileSet
from elnas.pipeline.doctor.isolation import NotApplicable, run_isolated
from elnas.pipeline.engines import model_suffix, read_card
from elnas.pipeline.export import export_model
from elnas.runtime.backends import onnx_runtime_library
from elnas.runtime.backends.base import Backend, Prediction
from elnas.runtime.backends.checking import check_backend, compare
from elnas.runtime.backends.cpu import default_threads, open_on_cpu
from elnas.runtime.backends.cuda.toolchain import Toolchain, check_engine
from elnas.runtime.backends.lowering import lowering_obstacle
from elnas.runtime.backends.native.backend import obstacle
from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.backends.trt import library as tensorrt
from elnas.runtime.backends.trt.build import ANY_RTX
from elnas.runtime.backends.trt.engine_files import build_unchecked, open_unchecked, write_engine
from elnas.runtime.mapper import Mapper
from elnas.runtime.model.onnx_file import OnnxFile
from elnas.runtime.profiling import profile_backend
from elnas.runtime.profiling.latency import synthetic_binding, synthetic_lines
from elnas.scene.formats.writers.create import create_raster
from elnas.scene.formats.writers.raster import Raster
from elnas.scene.labels.reading import read_ids
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions

PROFILE_SECONDS = 0.2  # for each measurement
SCENE_SIZES = {"dense": (96, 300), "patch": (12, 20)}  # rows and columns
CARD_FIELDS = {"family", "mode", "radius", "precision", "parameters", "multiply_adds"}
PROFILE_FIELDS = {
    "lanes",
    "warm_up_ms",
    "pixels_per_second",
    "stage_seconds",
    "peak_memory_mb",
    "watts",
    "joules_per_megapixel",
}
SHOWN_LAYERS = 5


class Files(NamedTuple):
    """The model, and the scratch folder in which each step leaves its files for the next."""

    model: Path
    folder: Path

    @property
    def onnx(self) -> Path:
        if model_suffix(self.model) == ".pt":
            return self.folder / "model.onnx"
        if model_suffix(self.model) == ".trt":
            return self.model.with_suffix(".onnx")
        return self.model

    def read_onnx(self) -> OnnxFile:
        if not self.onnx.is_file():
            raise NotApplicable(f"It needs {self.onnx.name}, which is not there.")
        return OnnxFile(self.onnx.read_bytes(), self.onnx)

    @property
    def engine(self) -> Path:
        return self.model if model_suffix(self.model) == ".trt" else self.folder / "model.trt"


def try_model(model: Path | str) -> dict[str, Any]:
    """Build, check, map and profile, continuing after a step that fails. Nothing is kept.

    The step "cuda" tries the CUDA engine. The others use TensorRT if there is an engine for this
    GPU, and else the CPU. The report holds no pixels, and no names of classes or scenes. Call this
    before the process has used CUDA.

    Args:
        model: An `.onnx`, `.trt` or `.pt` file.

    Returns:
        `model`, which describes the file; `steps`; and `ok`, which says that none of them failed.
    """
    model = Path(model)
    model_suffix(model)
    work = {
        "read": _read,
        "cuda": _cuda,
        "build": _build,
        "check": _check,
        "map": _map,
        "profile": _profile,
    }
    with tempfile.TemporaryDirectory() as folder:
        files = Files(model, Path(folder))
        steps = [run_isolated(name, partial(step, files)) for name, step in work.items()]
    return {
        "model": model.name,
        "steps": [step.model_dump() for step in steps],
        "ok": all(step.status != "failed" for step in steps),
    }


def _read(files: Files) -> dict[str, Any]:
    """Describe the model. A `.pt` file is exported too."""
    card = read_card(files.model)
    if model_suffix(files.model) == ".pt":
        export_model(files.model, files.onnx)
    return {
        **card.model_dump(include=CARD_FIELDS),
        "bands": len(card.bands.used),
        "classes": len(card.classes),
        "written_by": card.provenance.elnas,
    }


def _cuda(files: Files) -> dict[str, Any]:
    """Compile the CUDA engine, and check, map and profile with it."""
    file = files.read_onnx()
    if reason := lowering_obstacle(file, "the CUDA engine"):
        raise NotApplicable(reason)
    try:
        toolchain = Toolchain.find()
    except ElnasError as error:
        raise NotApplicable(str(error).removesuffix(" Run elnas doctor.")) from error
    with toolchain.open_unchecked(file, default_threads()) as backend:
        check_engine(backend, file)
        return _mapped(backend, files) | _profiled(backend)


def _build(files: Files) -> dict[str, Any]:
    if files.engine == files.model:
        raise NotApplicable(f"{files.model.name} is an engine already, and is tried as it is.")
    if not tensorrt.installed():
        raise NotApplicable(f"The next steps run on the CPU. {tensorrt.MISSING}")
    plan, card = build_unchecked(files.read_onnx().content, files.onnx)
    assert card.engine
    if card.engine.gpu != ANY_RTX:  # else there is no GPU, and the next steps take the CPU
        with FileSet() as written:
            write_engine(files.engine, plan, card, written)
    built = card.engine.model_dump(include={"tensorrt", "gpu", "max_shape"})
    return built | {"plan_bytes": len(plan)}


def _check(files: Files) -> dict[str, Any]:
    """Compare the engine with the CPU, or else the native engine with ONNX Runtime."""
    file = files.read_onnx()
    if files.engine.exists():
        reference = _open_on_cpu(files)
    elif reason := obstacle(file) or onnx_runtime_library.obstacle():
        raise NotApplicable(f"There is no second back end to compare with. {reason}")
    else:
        reference = OrtBackend(file.content, files.onnx)
    with reference, _open(files) as backend:
        agreement = check_backend(backend, reference, "The engine")
    return {
        "ran_on": backend.description,
        "reference": reference.name,
        **agreement.model_dump(exclude={"per_class"}),
    }


def _map(files: Files) -> dict[str, Any]:
    with _open(files) as backend:
        return _mapped(backend, files)


def _mapped(backend: Backend, files: Files) -> dict[str, Any]:
    """Map a synthetic file to a GeoTIFF, and compare that with one pass over the whole scene."""
    card = backend.card
    cube = synthetic_lines(card.bands, *SCENE_SIZES[card.mode])[1]
    with Mapper(backend) as mapper:
        found = _through_files(mapper, cube, files.folder)
    result = {"ran_on": backend.description, "pixels": found.classes.size}
    if not files.onnx.exists():  # an engine that was copied alone
        return result
    with _open_on_cpu(files) as reference:
        expected = _in_one_pass(reference, cube)
    return result | {"overall": compare(expected, found, card, "The map").overall}


def _profile(files: Files) -> dict[str, Any]:
    with _open(files) as backend:
        return _profiled(backend)


def _profiled(backend: Backend) -> dict[str, Any]:
    measured = profile_backend(backend, PROFILE_SECONDS)
    slowest = sorted(measured.layer_ms.items(), key=lambda item: -item[1])[:SHOWN_LAYERS]
    (tile,) = (timing for timing in measured.tiles if timing.tile == measured.default_tile)
    return {
        "ran_on": backend.description,
        **measured.model_dump(include=PROFILE_FIELDS),
        "default_tile": tile.model_dump(),
        "layer_ms": dict(slowest),
    }


def _open(files: Files) -> Backend:
    """Open the engine if there is one, even if it has failed its check."""
    return open_unchecked(files.engine) if files.engine.exists() else _open_on_cpu(files)


def _open_on_cpu(files: Files) -> Backend:
    file = files.read_onnx()
    if obstacle(file) and (reason := onnx_runtime_library.obstacle()):
        raise ElnasError(reason)
    return open_on_cpu(file, default_threads())


def _through_files(mapper: Mapper, cube: np.ndarray, folder: Path) -> Prediction:
    """Return the classes that a map of the cube's file holds, with the scores that came along."""
    np.save(folder / "scene.npy", cube)
    path = folder / "map.tif"
    with open_scene(folder / "scene.npy", ReadOptions(layout="bands-last")) as scene:
        binding = synthetic_binding(mapper, scene.meta)
        strips = list(mapper.strips(scene, binding, ("confidence", "novelty")))
        with create_raster(path, Raster(scene.grid, mapper.legend)) as append:
            for strip in strips:
                append(strip.ids)
    class_ids = np.array([item.id for item in mapper.card.classes])
    is_class = read_ids(path)[0][..., None] == class_ids
    return Prediction(
        classes=np.where(is_class.any(-1), is_class.argmax(-1), -1),
        confidence=np.vstack([strip.scores["confidence"] for strip in strips]),
        novelty=np.vstack([strip.scores["novelty"] for strip in strips]),
    )


def _in_one_pass(backend: Backend, cube: np.ndarray) -> Prediction:
    card = backend.card
    rim = (card.radius, card.radius)
    pixels = np.pad(cube[..., list(card.bands.used)], (rim, rim, (0, 0)), "reflect")
    return Prediction(*(output[0] for output in backend.predict(pixels[None])))
