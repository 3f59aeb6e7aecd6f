"""Compares a back end with the CPU's reference, on the device that it runs on."""

from collections.abc import Sequence

import numpy as np

from elnas.runtime.agreement import Agreement, as_inputs, check_agreement, synthetic_pixels
from elnas.runtime.backends.base import Backend, Prediction
from elnas.runtime.backends.choice import open_onnx
from elnas.runtime.backends.trt.build import shape_profile
from elnas.runtime.card import NOVELTY_THRESHOLD, ModelCard, Shape
from elnas.runtime.options import EngineOptions

CHECKED_PATCHES = 512
CHECKED_ROWS = 56  # of the output; an oblong shows swapped axes
CHECKED_COLS = 73


def open_reference(onnx: bytes, source: object) -> Backend:
    """Return the native engine, or ONNX Runtime for a file that the native engine cannot run."""
    return open_onnx(onnx, source, EngineOptions(threads=1))


def checked_shape(card: ModelCard) -> Shape:
    """Return the shape of an input that is large enough to judge by, and fits any engine."""
    count, rows, cols, bands = shape_profile(card)[1]
    rim = 2 * card.radius
    return (
        min(count, CHECKED_PATCHES),
        min(rows, CHECKED_ROWS + rim),
        min(cols, CHECKED_COLS + rim),
        bands,
    )


def check_backend(
    backend: Backend, reference: Backend, what: str, samples: Sequence[np.ndarray] = ()
) -> Agreement:
    """Compare each lane with the reference, or raise if one is outside the tolerance.

    Args:
        backend: The back end in doubt.
        reference: The one that is trusted.
        what: The name of `backend` in the error.
        samples: Tiles of real pixels, to compare on after the synthetic ones.

    Returns:
        The lowest agreement that was found.
    """
    card = backend.card
    shapes = checked_shape(card), shape_profile(card)[0]
    inputs = [synthetic_pixels(card.bands, shape) for shape in shapes]
    expected = Prediction.join([reference.predict(pixels) for pixels in inputs])
    agreements = []
    for lane in backend.lanes:
        found = Prediction.join([lane.classify(pixels) for pixels in inputs])
        agreements.append(compare(expected, found, card, f"{what}, on synthetic pixels,"))
    for pixels in as_inputs(card, samples):
        expected = reference.predict(pixels)
        found = backend.predict(pixels)
        agreements.append(compare(expected, found, card, f"{what}, on the scene's pixels,"))
    return min(agreements, key=lambda agreement: agreement.overall)


def compare(expected: Prediction, found: Prediction, card: ModelCard, what: str) -> Agreement:
    """Do as `check_agreement`, where only one of the two sides quantises.

    The native engine computes an INT8 file in FP32. Real INT8 saturates on spectra far from those
    that it was calibrated on, so novel pixels are left out, though never more than half of all.
    """
    if card.precision != "int8":
        return check_agreement(expected, found, card, what)
    judged = expected.novelty <= max(NOVELTY_THRESHOLD, np.median(expected.novelty))
    expected = Prediction(*(output[judged] for output in expected))
    found = Prediction(*(output[judged] for output in found))
    return check_agreement(expected, found, card, what)
