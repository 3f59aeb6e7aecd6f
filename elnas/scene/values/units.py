"""Refuses a scene whose values are in other units than the model's, or in light that it misreads.

How much light a model tolerates differs: one that divides brightness out takes a factor of 20,
and one that keeps it may fail at 1.1. So where a scene is brighter or darker than its classes were
in training, the model maps a sample twice, as it is and rescaled, and the two maps must agree.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands
from elnas.scene.values.light import Light, measure_light, suggest_factor

Classify = Callable[[np.ndarray], np.ndarray]  # from `[rows, cols, bands]` values to classes

OTHER_UNITS = 40  # times beyond the training range; this is refused whatever the model makes of it
UNTESTED_LIMIT = 8  # the same, where there is no model to ask yet
DAYLIGHT = 1.65  # up to here the light may simply be another day's
MOST_CHANGED = 0.1  # of the sample's classes
MOST_CHANGED_BY_DAYLIGHT = 0.2


class Patch(NamedTuple):
    """A window of a scene in the model's units."""

    values: np.ndarray  # [rows, cols, bands]
    valid: np.ndarray  # [rows, cols]


class Outcome(NamedTuple):
    """What a sample that is not refused shows."""

    is_settled: bool  # the units are right
    doubt: ElnasError | None = None  # the refusal, if all of the scene is as dark as this


def check_units(
    bands: Bands,
    patches: Sequence[Patch],
    meta: Metadata,
    options: ReadOptions,
    classify: Classify | None,
) -> Outcome:
    """Refuse patches that are too bright or too dark for the model, with a factor that mends it."""
    lit = [patch.valid & patch.values.any(2) for patch in patches]
    spectra = np.concatenate([patch.values[mask] for patch, mask in zip(patches, lit, strict=True)])
    if not len(spectra):
        return Outcome(False)
    light = measure_light(bands, spectra)
    if light.excess == 1:
        return Outcome(light.is_telling)
    if not light.is_telling:  # cloud, water or a closed shutter, unless it is far off
        if light.excess <= OTHER_UNITS:
            return Outcome(False)
        if light.factor < 1:
            return Outcome(False, _refusal(bands, spectra, light, meta, options))
    elif classify is None:
        if light.excess <= UNTESTED_LIMIT:
            return Outcome(True)
    elif light.excess <= OTHER_UNITS:
        changed = [
            _changed_classes(patch, light.factor, classify)[mask]
            for patch, mask in zip(patches, lit, strict=True)
            if mask.any()
        ]
        limit = MOST_CHANGED_BY_DAYLIGHT if light.excess <= DAYLIGHT else MOST_CHANGED
        if np.concatenate(changed)[light.familiar].mean() <= limit:
            return Outcome(True)
    raise _refusal(bands, spectra, light, meta, options)


def _changed_classes(patch: Patch, factor: float, classify: Classify) -> np.ndarray:
    """Return which pixels get another class when the patch's values are divided by the factor."""
    rescaled = np.where(patch.valid[:, :, None], patch.values / np.float32(factor), patch.values)
    return classify(patch.values) != classify(rescaled)


def _refusal(
    bands: Bands, spectra: np.ndarray, light: Light, meta: Metadata, options: ReadOptions
) -> ElnasError:
    low, high = np.percentile(spectra, [1, 99])
    factor = suggest_factor(bands, spectra, light)
    if options.white:
        advice = (
            "If the references are right, give the scene's exposure with --exposure-ratio "
            f"{options.exposure_ratio / factor:.4g}."
        )
    else:
        present = options.scale or float(np.median(meta.scale))
        advice = (
            "If the units or the light differ, give the factor from stored values to the model's "
            f"with --scale (about {factor:g} times the present one): --scale {present * factor:g}"
        )
    return ElnasError(
        f"{meta.files[0]} has values from {low:.4g} to {high:.4g}, and the model is trained on "
        f"{bands.low:.4g} to {bands.high:.4g}. {advice}"
    )
