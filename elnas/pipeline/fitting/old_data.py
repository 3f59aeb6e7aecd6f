"""How fine-tuning changes the predictions on the earlier model's training data."""

from collections.abc import Sequence

import numpy as np

from elnas.network.checkpoint import Model
from elnas.records import Frozen
from elnas.runtime.backends.cpu import open_reference
from elnas.runtime.model.card import NOVELTY_THRESHOLD
from elnas.scene.schema import ClassInfo

MAX_PIXELS = 512
WINDOWS_AT_ONCE = 64


class ShareChange(Frozen):
    """A class's share of the old scenes, by the earlier and by the adapted model."""

    id: int
    name: str
    before: float
    after: float


class OldData(Frozen):
    """Both models' classes for a sample of the old scenes' pixels, without their neighbours."""

    pixels: int
    changed: float  # the share that gets another class
    shares: tuple[ShareChange, ...]


def compare_on_old_data(
    start: Model, before: bytes, after: bytes, classes: Sequence[ClassInfo]
) -> OldData:
    """Compare two ONNX models on the scene spectra in the earlier checkpoint, or its windows.

    Spectra that were novel to it, such as those of an unlabelled table top, are left out. A model
    that sees shape needs real surroundings, so it always gets the windows.
    """
    if start.genotype.reach and start.genotype.mode == "dense":
        pixels = start.windows.within(start.genotype.read_radius)
    else:
        pixels = _known_spectra(start)[:, None, None]
    old, new = (_class_ids(onnx, pixels) for onnx in (before, after))
    shares = tuple(
        ShareChange(
            id=item.id,
            name=item.name,
            before=np.mean(old == item.id),
            after=np.mean(new == item.id),
        )
        for item in classes
    )
    return OldData(pixels=len(pixels), changed=np.mean(old != new), shares=shares)


def _known_spectra(start: Model) -> np.ndarray:
    spectra = (
        start.windows.values[start.windows.valid]
        if start.scene_spectra is None
        else start.scene_spectra
    )
    is_known = start.novelty(spectra) <= NOVELTY_THRESHOLD
    spectra = spectra[is_known] if is_known.any() else spectra
    return np.random.default_rng(0).permutation(spectra)[:MAX_PIXELS]


def _class_ids(onnx: bytes, pixels: np.ndarray) -> np.ndarray:
    """Return the class of each window `[N, S, S, bands]`. A single spectrum fills its window."""
    with open_reference(onnx, "the model") as backend:
        repeats = (2 * backend.card.radius + 1) // pixels.shape[1]
        parts = np.array_split(pixels, -(-len(pixels) // WINDOWS_AT_ONCE))
        found = [backend.predict(np.tile(part, (1, repeats, repeats, 1))).classes for part in parts]
        return np.array([item.id for item in backend.card.classes])[np.concatenate(found).ravel()]
