"""Compares a back end, on its own device, with the CPU reference."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError
from elnas.runtime.backends.agreement import Agreement, as_inputs, check_agreement, synthetic_pixels
from elnas.runtime.backends.base import Backend, Prediction
from elnas.runtime.backends.trt.build import shape_profile
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.runtime.mapping.tiling import without_halo
from elnas.runtime.model.card import NOVELTY_THRESHOLD, ModelCard, Shape
from elnas.scene.base import Grid, Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.values.calibration import Calibration
from elnas.scene.values.conversion import fill_window
from elnas.scene.values.recipe import Recipe, make_recipe

CHECKED_PATCHES = 512
CHECKED_ROWS = 56  # of the output; not square, to catch swapped axes
CHECKED_COLS = 73
CHECKED_LINES = 8  # of stored values
MAX_COUNT = 30_000
NODATA = 65_535
STORED_FORMS = {"<u2": (0, 2, 1), ">f4": (0, 1, 2)}  # each type's axes in memory: BIL and BIP


def checked_shape(card: ModelCard) -> Shape:
    """Return an input shape that is large enough for a check, and fits any engine."""
    count, rows, cols, bands = shape_profile(card)[1]
    halo = 2 * card.radius
    return (
        min(count, CHECKED_PATCHES),
        min(rows, CHECKED_ROWS + halo),
        min(cols, CHECKED_COLS + halo),
        bands,
    )


def check_backend(
    backend: Backend, reference: Backend, what: str, samples: Sequence[np.ndarray] = ()
) -> Agreement:
    """Return a back end's lowest agreement with the reference, or raise if out of tolerance.

    It compares on synthetic pixels and then on `samples`, which are tiles of real ones. `what`
    names the back end in the error.
    """
    card = backend.card
    shapes = checked_shape(card), shape_profile(card)[0]
    inputs = [synthetic_pixels(card.bands, shape) for shape in shapes]
    expected = Prediction.join([reference.predict(pixels) for pixels in inputs])
    turns = [[backend.predict(pixels) for _ in range(backend.workers)] for pixels in inputs]
    agreements = [  # a tiled back end's lanes take turns
        compare(expected, Prediction.join(found), card, f"{what}, on synthetic pixels,")
        for found in zip(*turns, strict=True)
    ]
    for pixels in as_inputs(card, samples):
        expected = reference.predict(pixels)
        found = backend.predict(pixels)
        agreements.append(compare(expected, found, card, f"{what}, on the scene's pixels,"))
    return min(agreements, key=lambda agreement: agreement.overall)


def check_conversion(backend: Backend, what: str) -> None:
    """Raise unless stored lines, fed in two parts, map the same as NumPy's conversion of them."""
    card = backend.card
    radius = card.radius
    rows, cols = (min(size, backend.tile_size()) for size in (CHECKED_LINES, CHECKED_COLS))
    for dtype, order in STORED_FORMS.items():
        scene, recipe = _synthetic_capture(card, rows, cols, np.dtype(dtype), order)
        pixels = np.empty((rows + 2 * radius, cols + 2 * radius, len(recipe.bands)), np.float32)
        invalid = without_halo(fill_window(scene, recipe, -radius, -radius, pixels), radius)
        with closing(Sweeps(backend)) as sweeps:
            halves = slice(0, rows // 2), slice(rows // 2, rows)
            parts = [sweeps.map(scene, recipe, half, slice(0, cols)) for half in halves]
        if not np.array_equal(np.vstack([part["invalid"] for part in parts]), invalid):
            raise ElnasError(f"{what} takes the wrong pixels of stored lines for nodata.")
        expected = Prediction.join([backend.predict(pixels[None])])
        found = Prediction.join([part.prediction for part in parts])
        compare(expected, found, card, f"{what}, on stored lines,")


def compare(expected: Prediction, found: Prediction, card: ModelCard, what: str) -> Agreement:
    """Like `check_agreement`, for when only one of the two sides quantises.

    The native engine computes an INT8 file in FP32. Real INT8 saturates on spectra far from its
    calibration data, so novel pixels are left out, though never more than half of all.
    """
    if card.precision != "int8":
        return check_agreement(expected, found, card, what)
    compared = expected.novelty <= max(NOVELTY_THRESHOLD, np.median(expected.novelty))
    expected = Prediction(*(output[compared] for output in expected))
    found = Prediction(*(output[compared] for output in found))
    return check_agreement(expected, found, card, what)


def _synthetic_capture(
    card: ModelCard, rows: int, cols: int, dtype: np.dtype, order: tuple[int, ...]
) -> tuple[Excerpt, Recipe]:
    """Return raw counts with gains, nodata, a dead element and a dead column, and their recipe."""
    bands = len(card.bands.used)
    values = synthetic_pixels(card.bands, (1, rows, cols, bands))[0]
    offset = np.broadcast_to(values.min((0, 1)), (cols, bands))
    gain = np.random.default_rng(0).uniform(1, 2, (cols, bands)) / MAX_COUNT
    gain *= np.ptp(values, (0, 1)) + 1e-20
    counts = ((values - offset) / gain).round()
    counts[-1, 0, 0] = NODATA
    dead = np.zeros((cols, bands), bool)
    dead[cols // 2] = dead[-1, -1] = True
    meta = Metadata(Grid(rows, cols), bands, dtype, (Path("synthetic lines"),), nodata=NODATA)
    calibration = Calibration(gain.astype(np.float32), offset, dead)
    stored = np.ascontiguousarray(counts.transpose(order), dtype).transpose(np.argsort(order))
    recipe = make_recipe(meta, ReadOptions(), calibration, range(bands), card.bands)
    return Excerpt(meta, stored, 0, 0), recipe
