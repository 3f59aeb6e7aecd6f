"""The tags in which a map records what its model has seen, for later leakage checks."""

import hashlib
import math
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np

from elnas.runtime.model.card import ModelCard, SeenScene
from elnas.scene.base import Scene
from elnas.scene.formats.writers.create import RADIUS_KEY, SPLIT_KEY

VERIFIED_KEY = "elnas_verified"  # hashes of the splits whose test pixels are new to the model
DOUBT_KEY = "elnas_doubt"  # why there is no such split, percent-encoded
SMALL_SCENE = 4_000_000  # values; such a scene is read once, however many entries have its shape

EARLIER_SCENE = (
    "This scene was seen by the genotype or the model that this model started from, so the model "
    "may have seen these pixels."
)
UNKNOWN_SCENE = (
    "The map is not of a file that the model was trained with, so nothing shows whether the model "
    "has seen these pixels. For a verified score, list the scene with the role test in a run."
)


def fingerprint(scene: Scene, places: Sequence[tuple[int, int]]) -> str:
    """Return a hash of a scene's shape and of these pixels, the same in every file format."""
    pixels = [scene.read(slice(row, row + 1), slice(col, col + 1)) for row, col in places]
    return _hash(scene, [comparable(pixel) for pixel in pixels])


def entries_about(scene: Scene, entries: Sequence[SeenScene]) -> list[SeenScene]:
    """Return the entries of a record that are about this scene."""
    alike = [entry for entry in entries if entry.shape == scene.grid.shape]
    distinct = {entry.places for entry in alike}
    if len(distinct) > 1 and math.prod(scene.shape) <= SMALL_SCENE:
        values = comparable(scene.read())
        found = {places: _hash(scene, [values[place] for place in places]) for places in distinct}
    else:
        found = {places: fingerprint(scene, places) for places in distinct}
    return [entry for entry in alike if found[entry.places] == entry.fingerprint]


def _hash(scene: Scene, pixels: Sequence[np.ndarray]) -> str:
    content = b"".join([str(scene.shape).encode(), *(pixel.tobytes() for pixel in pixels)])
    return hashlib.sha256(content).hexdigest()[:16]


def comparable(values: np.ndarray) -> np.ndarray:
    """Return the values as float32, with one bit pattern for each number and one for NaN."""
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
    entries = entries_about(scene, seen.scenes) if scene else []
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
