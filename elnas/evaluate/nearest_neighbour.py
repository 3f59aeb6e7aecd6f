"""A nearest-neighbour classifier on raw spectra: how hard a split is before any model."""

from pathlib import Path

import numpy as np

from elnas.evaluate.audit import is_boundary, masked
from elnas.evaluate.metrics import Pixels, headline
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.evaluate.splits.protocols import random_twin
from elnas.records import Frozen
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows, read_windows

MOST_PIXELS = 5000  # drawn from each set


class Probe(Frozen):
    """Macro-F1, or None where a set is empty."""

    test: float | None
    random_twin: float | None  # the same sizes per class, drawn pixel by pixel
    admissible: float | None
    removed: float | None
    boundary: float | None
    interior: float | None


def probe_split(
    scene: Path, read: ReadOptions, ids: np.ndarray, split: Split, radius: int
) -> Probe:
    def picks(mask: np.ndarray) -> list[LabelledPixels]:
        places = np.argwhere(mask)
        places = places[np.random.default_rng(0).permutation(len(places))[:MOST_PIXELS]]
        return [LabelledPixels(scene, read, ids.shape, places, ids[tuple(places.T)])]

    def macro_f1(roles: np.ndarray, **sets: np.ndarray) -> dict[str, float | None]:
        known, bands = read_training_windows(picks(roles == TRAIN), 0)
        spectra = known.centres.astype(np.float64) - bands.means
        found: dict[str, float | None] = {}
        for name, mask in sets.items():
            asked = read_windows(picks(mask), 0, bands)
            closeness = (asked.centres - bands.means) @ spectra.T - (spectra**2).sum(1) / 2
            zeros = np.zeros(len(asked), int)
            pixels = Pixels(asked.targets, known.targets[closeness.argmax(1)], zeros, zeros, zeros)
            found[name] = headline(pixels, intervals=False).macro_f1 if len(asked) else None
        return found

    test, boundary, twin = split.roles == TEST, is_boundary(ids), random_twin(ids, split, 0).roles
    kept, removed = masked(ids, split, radius)
    own = macro_f1(
        split.roles,
        test=test,
        admissible=kept,
        removed=removed,
        boundary=test & boundary,
        interior=test & ~boundary,
    )
    return Probe(**own, **macro_f1(twin, random_twin=twin == TEST))
