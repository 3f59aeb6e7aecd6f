"""Fill: pixels that hold no measurement, though the file declares no nodata value for them.

Rectification pads a scene with it, and a dead camera sends it. Each pixel is tested on its own
spectrum, so a map is the same for any tile size and for a stream.
"""

from collections.abc import Collection

import numpy as np

from elnas.scene.schema import FILL_KINDS, Bands, FillKind, is_centred

MIN_FLAT_BANDS = 8  # in fewer, a grey surface may well give one value in all
FAR_ABOVE = 4  # times the training range, where one value throughout is fill in a few bands too
MAX_FILL_SPECTRA = 5  # negative pixels that differ more than this are measurements
MIN_SHARE_OF_CLASS = 0.5  # of a class's labels must be fill for fill to be that class
MIN_SHARE_OF_FILL = 0.9  # of the labelled fill must be in that class


def least_flat_value(model: Bands, used: int) -> float:
    """Return the model's value above which a constant spectrum of `used` bands is flat fill."""
    if used >= MIN_FLAT_BANDS:
        return -np.inf
    if used == 1 or model.high <= 0:
        return np.inf
    return model.high * (1 if model.count >= MIN_FLAT_BANDS else FAR_ABOVE)


def find_fill(
    stored: np.ndarray,
    kinds: Collection[FillKind],
    zero_level: np.ndarray,
    least_flat: float,
) -> np.ndarray | None:
    """Return which pixels of stored `[rows, cols, bands]` values are fill, or None if none is.

    `zero_level` is each band's stored value for zero. A constant spectrum is flat fill from the
    stored value `least_flat` on.
    """
    if not kinds:
        return None
    middle = stored.shape[2] // 2
    band = stored[:, :, middle]  # two bands clear most pixels, far faster than all would
    suspects = (band == stored[:, :, middle // 2]) | (band <= zero_level[middle])
    if not suspects.any():
        return None
    found = sort_fill(stored[suspects], zero_level, least_flat)
    suspects[suspects] = np.logical_or.reduce([found[kind] for kind in kinds])
    return suspects if suspects.any() else None


def sort_fill(
    spectra: np.ndarray, zero_level: np.ndarray | float = 0.0, least_flat: float | None = None
) -> dict[FillKind, np.ndarray]:
    """Return, for each kind of fill, which of the stored `[pixels, bands]` spectra are of it."""
    is_constant = (spectra == spectra[:, :1]).all(1)
    zero = is_constant & (spectra[:, 0] == 0)
    if least_flat is None:
        least_flat = -np.inf if spectra.shape[1] >= MIN_FLAT_BANDS else np.inf
    flat = is_constant & ~zero & (spectra[:, 0] >= np.float32(least_flat))
    negative = (spectra <= zero_level).all(1) & ~zero & ~flat
    return {"zero": zero, "flat": flat, "negative": negative}


def choose_fill_kinds(
    values: np.ndarray, targets: np.ndarray, found: dict[FillKind, np.ndarray]
) -> tuple[FillKind, ...]:
    """Return the kinds of fill that are nodata for a model of these labelled pixels.

    Centred data has none. A kind is a class if it makes up most of one class and is rare in all
    others; labels that merely overlap a border do not make it one.

    Args:
        values: `[pixels, bands]`, with the declared scale and offset applied.
        targets: Each pixel's class.
        found: The result of `sort_fill` on the stored values.
    """
    kinds = [kind for kind in FILL_KINDS if not _is_a_class(found[kind], targets)]
    is_measured = ~found["zero"] & ~found["flat"]
    if len(np.unique(values[found["negative"]], axis=0)) <= MAX_FILL_SPECTRA:
        is_measured &= ~found["negative"]
    measured = values[is_measured & np.isfinite(values).all(1)]
    if len(measured):
        low, high = np.percentile(measured, [1, 99])
        if is_centred(measured.mean(0), measured.std(0), low, high):
            return ()
    return tuple(kinds)


def _is_a_class(is_fill: np.ndarray, targets: np.ndarray) -> bool:
    if not is_fill.any():
        return False
    classes, counts = np.unique(targets[is_fill], return_counts=True)
    class_size = np.count_nonzero(targets == classes[counts.argmax()])
    most = counts.max()
    return bool(
        most >= MIN_SHARE_OF_CLASS * class_size and most >= MIN_SHARE_OF_FILL * counts.sum()
    )
