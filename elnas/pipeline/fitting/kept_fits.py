"""Caches finished fits in a folder, so that an interrupted command does not repeat them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from elnas import __version__
from elnas.files import write_atomic
from elnas.pipeline.fitting.families import CHECKPOINT, GENOTYPE, GRAPH, FittedModel
from elnas.progress import log
from elnas.records import Frozen
from elnas.runtime.model.card import ModelCard
from elnas.search.strategy import SearchHistory

MODEL_FILES = (GENOTYPE, CHECKPOINT, GRAPH)
RECORD = "fit.json"  # written last, so it marks the fit as finished


class KeptFit(Frozen):
    """A finished fit's metadata, stored beside the model's files."""

    key: str
    card: ModelCard
    history: SearchHistory | None
    seconds: dict[str, float]


def fit_or_recall(folder: Path, key: str, fit: Callable[[Path], FittedModel]) -> KeptFit:
    """Return the fit cached in `folder`, or call `fit` with the folder and cache the result.

    `key` is a hash of all that the fit depends on. Either way the folder then has the ONNX file.
    """
    key = f"{__version__} {key}"
    with suppress(OSError, ValidationError):
        kept = KeptFit.model_validate_json((folder / RECORD).read_bytes())
        if kept.key == key and (folder / GRAPH).is_file():
            log.info(f"Resuming with the finished model in {folder}.")
            return kept
    for name in (RECORD, *MODEL_FILES):
        (folder / name).unlink(missing_ok=True)
    fitted = fit(folder)
    write_atomic(folder / GRAPH, fitted.onnx)
    kept = KeptFit(key=key, card=fitted.card, history=fitted.history, seconds=fitted.seconds)
    write_atomic(folder / RECORD, kept.model_dump_json())
    return kept
