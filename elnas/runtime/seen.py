"""The notes in which a map says what its model has seen, so that it can be judged later."""

import hashlib
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np

from elnas.runtime.card import ModelCard, Seen, SeenScene
from elnas.scene.base import Scene
from elnas.scene.formats.writing import RADIUS_KEY, SPLIT_KEY

VERIFIED_KEY = "elnas_verified"  # hashes of the splits whose test pixels are new to the model
DOUBT_KEY = "elnas_doubt"  # why there is no such split, percent-encoded
SAMPLED_PLACES = (0.3, 0.5, 0.7)  # along the scene's diagonal
SAMPLED_WINDOW = (4, 32)  # rows and columns

EARLIER_SCENE = (
    "This scene was seen by the genotype or the model that this model started from, so the model "
    "may have seen these pixels."
)
UNKNOWN_SCENE = (
    "The map is of none of the scenes that the model was trained with, and may show the same "
    "ground as one of them."
)


def fingerprint(scene: Scene) -> str:
    """Return a hash of a scene's shape and a few of its pixels, the same in every file format."""
    digest = hashlib.sha256(str(scene.shape).encode())
    rows, cols = scene.grid.shape
    height, width = SAMPLED_WINDOW
    for place in SAMPLED_PLACES:
        top = int(place * rows)
        left = int(place * cols)
        window = scene.read(slice(top, top + height), slice(left, left + width))
        digest.update(comparable(window).tobytes())
    return digest.hexdigest()[:16]


def comparable(values: np.ndarray) -> np.ndarray:
    """Return the values as float32 in which equal numbers, and all NaNs, have equal bits."""
    with np.errstate(over="ignore"):
        floats = np.nan_to_num(values.astype("<f4", order="C"), copy=False)
    floats += 0  # turns -0 into 0
    return floats


def provenance_notes(card: ModelCard, scene: Scene | None = None) -> dict[str, str]:
    """Return the tags for a map of `scene`, which is None for a stream.

    The radius in them is that of the training windows, which may exceed what the model reads.
    """
    seen = card.provenance.seen
    notes = {
        RADIUS_KEY: str(max(card.radius, seen.radius if seen else 0)),
        SPLIT_KEY: card.provenance.split_hash or "unknown",
    }
    if seen is None:
        return notes
    entries = _entries_for(seen, scene)
    current = [entry for entry in entries if not entry.earlier]
    verified = dict.fromkeys(entry.split_hash for entry in current if not entry.doubt)
    notes[VERIFIED_KEY] = " ".join(verified) or "none"
    if current:
        notes[SPLIT_KEY] = " ".join(dict.fromkeys(entry.split_hash for entry in current))
        doubt = next((entry.doubt for entry in current if entry.doubt), None)
    else:
        notes[SPLIT_KEY] = "unknown"
        doubt = EARLIER_SCENE if entries else UNKNOWN_SCENE
    if doubt:
        notes[DOUBT_KEY] = quote(doubt, safe=" ")
    return notes


def _entries_for(seen: Seen, scene: Scene | None) -> Sequence[SeenScene]:
    """Return the entries of the record that are about the mapped scene.

    A cube that is not recognised may be a rescaled copy of any scene of its shape. Their entries
    count if all have one split, since it then makes no difference which scene it is.
    """
    alike = [entry for entry in seen.scenes if scene is None or entry.shape == scene.grid.shape]
    if scene and alike:
        own = fingerprint(scene)
        if same := [entry for entry in alike if entry.fingerprint == own]:
            return same
    current = [entry for entry in alike if not entry.earlier]
    if seen.omitted or len({entry.split_hash for entry in current}) != 1:
        return []
    return [max(current, key=lambda entry: entry.doubt is not None)]
