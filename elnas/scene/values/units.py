"""Refuses a scene whose units or illumination would make the model misclassify it.

Models differ in their tolerance: one that normalises brightness may accept a factor of 20, and one
that keeps it may fail at 1.05. So if the scene mixture or the class levels suggest a correction,
the model maps a sample with and without it, and the two maps must agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands
from elnas.scene.values.light import MIN_FAMILIAR, Light, measure_light
from elnas.scene.values.mixture import Comparison, Correction, compare_with_mixture
from elnas.scene.values.recipe import declared_scale

# From `[rows, cols, bands]` values to each pixel's class and novelty.
Classify = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

MAX_EXCESS = 40  # times beyond the training range; always refused
MAX_EXCESS_WITHOUT_MODEL = 8  # the same limit before a model exists
MAX_CHANGED = 0.1  # of the sample's classes
NOISE = 3.0  # above this novelty at the best brightness, a spectrum is no known material
NOVELTY_PIXELS = 40
ENOUGH_PIXELS = 256  # to measure brightness; more are subsampled, since neighbours are alike
MAX_STEP = 5
TRIAL_FACTORS = np.geomspace(1 / 1.5, 1.5, 55)  # around the estimate, 1.5% apart


class Patch(NamedTuple):
    """A window of a scene in the model's units."""

    values: np.ndarray  # [rows, cols, bands]
    valid: np.ndarray  # [rows, cols]


class Outcome(NamedTuple):
    """The result of a check that did not raise."""

    is_confirmed: bool  # the units are right
    deferred: ElnasError | None = None  # the error to raise if the whole scene is this dark
    needs_more: bool = False  # a wider sample may still show a correction


def check_units(
    bands: Bands,
    patches: Sequence[Patch],
    meta: Metadata,
    options: ReadOptions,
    classify: Classify | None,
    suits_classes: bool,
) -> Outcome:
    """Refuse patches that the model would misread, with the factor and offset that fix them.

    With `suits_classes`, an earlier sample has passed, and only the scene mixture is checked.
    """
    area = sum(int(patch.valid.sum()) for patch in patches)
    step = min(area // ENOUGH_PIXELS + 1, MAX_STEP)
    lit = [_lit_pixels(patch, step) for patch in patches]
    spectra = np.concatenate([patch.values[mask] for patch, mask in zip(patches, lit, strict=True)])
    if not len(spectra):
        return Outcome(False)
    mixture = Comparison(is_usual=False, may_gain=False)
    if bands.ground:
        whole = max(meta.grid.rows, len(patches[0].valid)) * meta.grid.cols  # patches may overlap
        mixture = compare_with_mixture(bands.ground, spectra, min(area, whole))
    if mixture.is_usual:
        return Outcome(True, needs_more=mixture.may_gain)
    is_overridden = options.scale == 1
    correction = None if is_overridden else mixture.correction
    if classify and correction and _is_needed(correction, patches, lit, classify):
        raise _units_error(bands, spectra, correction, meta, options)
    if suits_classes:
        return Outcome(True)
    light = measure_light(bands, spectra)
    familiar = spectra[light.familiar]
    if not light.is_informative:  # cloud, a new material or a closed shutter, unless far off
        is_readable = light.excess <= MAX_EXCESS
    elif classify is None:
        is_readable = light.excess <= MAX_EXCESS_WITHOUT_MODEL
    else:
        light = _refined(light, familiar, classify)
        is_readable = light.excess <= MAX_EXCESS and _keeps_classes(patches, lit, light, classify)
    if is_readable or (is_overridden and light.excess <= MAX_EXCESS):
        return Outcome(light.is_informative, needs_more=mixture.may_gain)
    correction = mixture.correction or Correction(_inverse_factor(light))
    error = _units_error(bands, spectra, correction, meta, options)
    if light.factor < 1 and _may_be_dark_noise(light, familiar, classify):
        return Outcome(False, error)
    raise error


def _lit_pixels(patch: Patch, step: int) -> np.ndarray:
    """Return a mask of every `step`th valid pixel, without those that are all zero."""
    rows, cols = (index[::step] for index in np.nonzero(patch.valid))
    lit = np.zeros_like(patch.valid)
    lit[rows, cols] = patch.values[rows, cols].any(1)
    return lit


def _may_be_dark_noise(light: Light, familiar: np.ndarray, classify: Classify | None) -> bool:
    """Return whether the pixels would be no known material in any light."""
    if not light.is_informative:
        return True
    return bool(classify and _novelty(familiar, np.array([light.factor]), classify)[0] > NOISE)


def _novelty(spectra: np.ndarray, factors: np.ndarray, classify: Classify) -> np.ndarray:
    """Return the median novelty of some of the spectra, when divided by each of the factors."""
    sample = spectra[:: -(-len(spectra) // NOVELTY_PIXELS)]
    image = (sample / factors[:, None, None]).astype(np.float32)
    return np.median(classify(image)[1], axis=1)


def _refined(light: Light, spectra: np.ndarray, classify: Classify) -> Light:
    """Refine the brightness factor by minimising novelty, if the model keeps brightness.

    To such a model, pixels in the wrong light are novel. The factor that minimises their novelty is
    far more accurate than a comparison of brightness.
    """
    is_safe_to_run = light.excess <= MAX_EXCESS  # beyond that, values may overflow FP16
    if is_safe_to_run:
        present, *nearby = _novelty(spectra, np.array([1, 0.96, 1.04]), classify)
        if present <= min(1, 1.5 * min(nearby)):
            return light
    factors = light.factor * TRIAL_FACTORS
    novelty = _novelty(spectra, factors, classify)
    if novelty.min() > 1 or novelty.max() < 2 * novelty.min():
        return light
    factor = float(factors[novelty.argmin()])
    return replace(light, factor=factor, excess=max(factor, 1 / factor), uncertainty=0.015)


def _keeps_classes(
    patches: Sequence[Patch], lit: Sequence[np.ndarray], light: Light, classify: Classify
) -> bool:
    """Return whether the familiar pixels get the classes that they would in the training light."""
    if light.excess == 1:
        return True
    present, corrected = _both_maps(Correction(1 / light.factor), patches, lit, classify)
    return bool((present.classes != corrected.classes)[light.familiar].mean() <= MAX_CHANGED)


def _is_needed(
    correction: Correction, patches: Sequence[Patch], lit: Sequence[np.ndarray], classify: Classify
) -> bool:
    """Return whether the correction suits the classes too, and changes too many of them."""
    if max(correction.factor, 1 / correction.factor) > MAX_EXCESS:
        return False  # the values may overflow FP16, and are refused anyway
    present, corrected = _both_maps(correction, patches, lit, classify)
    known = corrected.novelty <= 1
    known_as_it_is = np.mean(present.novelty <= 1)
    if known.mean() < max(MIN_FAMILIAR, 0.9 * known_as_it_is):
        return False
    if known_as_it_is > 0.5 and _is_uniform(present.classes) and _is_uniform(corrected.classes):
        return False  # one known material, which only looks like another in other light
    classes = corrected.classes[known]
    sizes = np.bincount(classes)
    changed = np.bincount(classes, present.classes[known] != classes)
    is_common = sizes >= min(MIN_FAMILIAR * len(classes), sizes.max())
    by_class = np.mean(changed[is_common] / sizes[is_common])  # or a wide belt hides the pieces
    return bool(max(by_class, changed.sum() / len(classes)) > MAX_CHANGED)


def _is_uniform(classes: np.ndarray) -> bool:
    return bool(np.bincount(classes).max() > (1 - MIN_FAMILIAR) * len(classes))


class _Mapped(NamedTuple):
    classes: np.ndarray
    novelty: np.ndarray


def _both_maps(
    correction: Correction, patches: Sequence[Patch], lit: Sequence[np.ndarray], classify: Classify
) -> list[_Mapped]:
    """Return the model's outputs for the lit pixels, as they are and corrected."""
    maps = []
    for factor, offset in np.array([Correction(), correction], np.float32):
        parts = []
        for (values, valid), mask in zip(patches, lit, strict=True):
            if mask.any():
                layers = classify(np.where(valid[:, :, None], values * factor + offset, values))
                parts.append([layer[mask] for layer in layers])
        maps.append(_Mapped(*map(np.concatenate, zip(*parts, strict=True))))
    return maps


def _inverse_factor(light: Light) -> float:
    """Return the factor that undoes the light's: a power of ten where that is as good."""
    power = 10.0 ** -round(np.log10(light.factor))
    if abs(np.log(power * light.factor)) <= light.uncertainty:
        return power
    return float(f"{1 / light.factor:.3g}")


def _units_error(
    bands: Bands, spectra: np.ndarray, correction: Correction, meta: Metadata, options: ReadOptions
) -> ElnasError:
    low, high = np.percentile(spectra, [1, 99])
    return ElnasError(
        f"{meta.files[0]} has values from {low:.4g} to {high:.4g}, and the model is trained on "
        f"{bands.low:.4g} to {bands.high:.4g}. ",
        *_advice(correction, meta, options),
    )


def _advice(correction: Correction, meta: Metadata, options: ReadOptions) -> list[str | Option]:
    factor, offset = correction
    if options.white and offset:
        cause = f"They are off by {-offset:.3g}, so the dark level has changed."
        return [f"{cause} Record ", Option("dark"), " again."]
    if options.white:
        ratio = _rounded_option("exposure_ratio", (options.exposure_ratio or 1) / factor, 4)
        return ["If the references are right, give the scene's exposure with ", ratio, "."]
    present_gain, present_offset = map(np.median, declared_scale(meta, options))
    scale = _rounded_option("scale", present_gain * factor)
    if not (offset or options.offset):
        return [
            "If the units or the light differ, give the factor from stored values to the model's "
            "with ",
            Option("scale"),
            f" (about {factor:g} times the present one): ",
            scale,
        ]
    total = present_offset * factor + offset
    total *= abs(total) > 0.05 * abs(offset)  # where a declared offset must be undone
    return [
        "If an offset was added, as Sentinel-2 has done since 2022, or the dark level differs, "
        "undo that with: ",
        *((scale, " ") if factor != 1 else ()),
        _rounded_option("offset", total),
    ]


def _rounded_option(name: str, value: float, digits: int = 6) -> Option:
    rounded = float(f"{value:.{digits}g}")
    return Option(name, int(rounded) if rounded.is_integer() else rounded)
