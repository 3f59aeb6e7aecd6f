"""Locks and checks a command's outputs, and removes the files that they make stale."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.files import removing_derived, reserve
from elnas.pipeline.engines import read_card
from elnas.runtime.backends.trt.engine_files import card_path
from elnas.runtime.mapping.summary import Summary
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.formats.writers.create import RADIUS_KEY, SUFFIXES, output_files, sidecar_files
from elnas.scene.formats.writers.write_envi import check_header_is_free
from elnas.scene.opening import SceneSource, input_files, open_raster

SCORE_LAYERS = ("confidence", "novelty", "probabilities")
COMPANION_KEY = "elnas_companion_of"  # on each raster that `infer` writes: its map's suffix


@contextmanager
def claim_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path] = (), overwrite: bool = False
) -> Iterator[None]:
    """Reserve the outputs during the block. Enter it before any work.

    An output that another command is writing, that is an input, or that exists without
    `overwrite` is refused. When a file is replaced inside the block, what was derived from the
    old one is removed just before. Blocks may be nested.
    """
    outputs = list(outputs)
    inputs = list(inputs)
    with reserve(outputs, inputs, overwrite), removing_derived(derived_files, inputs):
        check_header_is_free(outputs)
        yield


def files_of(*sources: SceneSource | None) -> list[Path]:
    """Return every file that reading these inputs may touch. None is skipped."""
    return [file for source in sources if source is not None for file in input_files(source)]


def derived_files(path: Path) -> list[Path]:
    """Return the files beside a model or a map that were made from it or along with it.

    A file counts only if both its name and its content say so, so the user's own are kept.
    """
    if path.suffix.lower() in (".pt", ".onnx"):
        return _exports_of(path)
    if path.suffix.lower() in SUFFIXES and path.suffix.lower() != ".hdr":
        return _companions_of(path)
    return []


def summary_path(path: Path) -> Path:
    """Return the name of a map's summary."""
    return path.with_name(path.name + ".json")


def read_summary(path: Path) -> Summary:
    """Return the summary of this map."""
    return Summary.parse(summary_path(path).read_bytes(), summary_path(path))


def is_summary(path: Path) -> bool:
    """Return whether elnas wrote this file as a map's summary."""
    try:
        Summary.parse(path.read_bytes(), path)
    except (ElnasError, OSError):
        return False
    return True


def _exports_of(model: Path) -> list[Path]:
    """Return the ONNX files and engines of this model that have the names that `export` gives."""
    names = [
        model.with_suffix(infix + suffix)
        for infix in ("", ".fp16", ".int8")
        for suffix in (".trt", ".onnx")
    ]
    present = [path for path in names if path != model and path.is_file()]
    if not present or (identity := _model_identity(model)) is None:
        return []
    exports = [path for path in present if _model_identity(path) == identity]
    return [*exports, *(card_path(path) for path in exports if path.suffix == ".trt")]


def _model_identity(model: Path) -> object:
    """Return what all forms of one trained model share, or None if it is not a model."""
    try:
        card = read_card(model)
    except ElnasError:
        return None
    return card.family, card.bands, card.classes, card.provenance


def _companions_of(path: Path) -> list[Path]:
    """Return a map's summaries, picture and score layers, and the sidecars of those and itself."""
    names = [path.with_suffix(".png")]
    for layer in SCORE_LAYERS:
        names += [path.with_suffix(f".{layer}{suffix}") for suffix in (path.suffix, ".tif")]
    rasters = [name for name in names if name != path and _is_companion(name, path)]
    found = [file for raster in rasters for file in reversed(output_files(raster))]
    found += [file for raster in (path, *rasters) for file in sidecar_files(raster)]
    summaries = [summary_path(file) for file in output_files(path)]
    return [*filter(is_summary, summaries), *found]


def _is_companion(raster: Path, map_path: Path) -> bool:
    if not raster.is_file():
        return False
    try:
        with open_raster(raster, OpenHints("any")) as opened:
            meta = opened.meta
    except ElnasError:
        return False
    if raster.suffix.lower() == ".npy":  # it has no tags
        has_its_bands = (meta.bands > 1) == raster.stem.endswith(".probabilities")
        return has_its_bands and meta.dtype == np.float32 and is_summary(summary_path(map_path))
    if COMPANION_KEY in meta.tags:
        return meta.tags[COMPANION_KEY] == map_path.suffix.lower()
    return RADIUS_KEY in meta.tags and not summary_path(raster).exists()  # from elnas 0.1
