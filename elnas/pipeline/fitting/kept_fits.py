"""Finished fits that are kept in a folder, so that an interrupted command does not repeat them."""

from collections.abc import Callable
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
    """What is known of a finished fit, beside its model's files."""

    key: str
    card: ModelCard
    history: SearchHistory | None
    seconds: dict[str, float]


def fit_or_recall(folder: Path, key: str, fit: Callable[[Path], FittedModel]) -> KeptFit:
    """Return the fit that `folder` holds under this key; without one, call `fit` with the folder.

    `key` stands for all that the fit depends on.
    """
    key = f"{__version__} {key}"
    kept = _read(folder / RECORD)
    if kept and kept.key == key and (folder / GRAPH).is_file():
        log.info(f"Resuming with the finished model in {folder}.")
        return kept
    for name in (RECORD, *MODEL_FILES):
        (folder / name).unlink(missing_ok=True)
    fitted = fit(folder)
    kept = KeptFit(key=key, card=fitted.card, history=fitted.history, seconds=fitted.seconds)
    write_atomic(folder / RECORD, kept.model_dump_json())
    return kept


def _read(path: Path) -> KeptFit | None:
    try:
        return KeptFit.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
