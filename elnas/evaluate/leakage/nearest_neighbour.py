"""A nearest-neighbour baseline on raw spectra, which shows how hard a split is."""

from collections.abc import Callable, Mapping

import numpy as np

from elnas.evaluate.edges import is_boundary
from elnas.evaluate.leakage.audit import kept_and_removed
from elnas.evaluate.scores.metrics import confusion_matrix, matrix_scores
from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.evaluate.splits.protocols import random_twin
from elnas.records import Frozen
from elnas.scene.labels.raster.stripwise import class_index, strips
from elnas.scene.opening import SceneSource
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows, read_windows

MAX_PIXELS = 5000  # drawn from each set
BATCH = 500  # pixels whose distances to all training pixels are held at once

PixelSet = Callable[[slice], np.ndarray]  # returns the set's mask for these rows


class NearestNeighbourScore(Frozen):
    """Macro-F1, or None where a set is empty."""

    test: float | None
    random_twin: float | None  # the same sizes per class, drawn pixel by pixel
    admissible: float | None
    removed: float | None
    boundary: float | None
    interior: float | None


def probe_split(
    scene: SceneSource, read: ReadOptions, ids: np.ndarray, split: Split, radius: int
) -> NearestNeighbourScore:
    """Fit on the split's training pixels, and score several sets of pixels."""
    twin = random_twin(ids, split, 0).roles
    sets: dict[str, PixelSet] = {
        "test": lambda rows: split.roles[rows] == TEST,
        "admissible": lambda rows: kept_and_removed(ids, split, radius, rows)[0],
        "removed": lambda rows: kept_and_removed(ids, split, radius, rows)[1],
        "boundary": lambda rows: (split.roles[rows] == TEST) & is_boundary(ids, rows),
        "interior": lambda rows: (split.roles[rows] == TEST) & ~is_boundary(ids, rows),
    }
    own = _macro_f1(scene, read, ids, split.roles, sets)
    at_random = _macro_f1(scene, read, ids, twin, {"random_twin": lambda rows: twin[rows] == TEST})
    return NearestNeighbourScore(**own, **at_random)


def _macro_f1(
    scene: SceneSource,
    read: ReadOptions,
    ids: np.ndarray,
    roles: np.ndarray,
    sets: Mapping[str, PixelSet],
) -> dict[str, float | None]:
    """Fit on the training pixels of `roles`, and return the score on each set."""

    def sampled(pixel_set: PixelSet) -> list[LabelledPixels]:
        places = _sample(pixel_set, ids.shape)
        return [LabelledPixels(scene, read, ids.shape, places, ids[tuple(places.T)])]

    known, bands = read_training_windows(sampled(lambda rows: roles[rows] == TRAIN), 0)
    spectra = known.centres.astype(np.float64) - bands.means
    half_norms = (spectra**2).sum(1) / 2
    found: dict[str, float | None] = dict.fromkeys(sets)
    for name, pixel_set in sets.items():
        if not len(queries := read_windows(sampled(pixel_set), 0, bands)):
            continue
        batches = np.split(queries.centres - bands.means, range(BATCH, len(queries), BATCH))
        nearest = np.concatenate([(batch @ spectra.T - half_norms).argmax(1) for batch in batches])
        classes = np.unique(queries.targets)
        truth = class_index(queries.targets, classes)
        predicted = class_index(known.targets[nearest], classes)
        found[name] = matrix_scores(confusion_matrix(truth, predicted, len(classes)))["macro_f1"]
    return found


def _sample(pixel_set: PixelSet, shape: tuple[int, ...]) -> np.ndarray:
    """Return the rows and columns of up to `MAX_PIXELS` of the set, drawn at random."""
    rng = np.random.default_rng(0)
    flat = np.empty(0, int)
    keys = np.empty(0)
    for rows in strips(shape):
        members = np.flatnonzero(pixel_set(rows)) + rows.start * shape[1]
        flat = np.concatenate([flat, members])
        keys = np.concatenate([keys, rng.random(len(members))])
        if len(flat) > MAX_PIXELS:
            kept = np.argpartition(keys, MAX_PIXELS)[:MAX_PIXELS]
            flat = flat[kept]
            keys = keys[kept]
    return np.column_stack(np.divmod(flat, shape[1]))
