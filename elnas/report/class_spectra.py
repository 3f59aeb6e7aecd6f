"""Each class's typical spectrum and its spread, as data for the report's chart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from elnas.scene.sampling.samples import Windows
from elnas.scene.schema import Bands, ClassInfo

PERCENTILES = {"low": 10, "median": 50, "high": 90}
MAX_CURVES = 100
MAX_POINTS = 512
MANY_BANDS = 30  # multispectral bands are unevenly spaced, so their curves are never broken
GAP = 4  # a curve is broken where the band spacing exceeds this times the median


def class_spectra(windows: Windows, bands: Bands, classes: Sequence[ClassInfo]) -> dict[str, Any]:
    """Return the median and the spread of each class's spectra, by ascending wavelength.

    Only the `MAX_CURVES` largest classes are kept, and bands are subsampled to `MAX_POINTS`.

    Args:
        windows: Labelled pixels, whose targets are positions in `classes`.
        bands: The bands that they hold.
        classes: Their classes.
    """
    kept = spectrum_order(bands)
    sizes = np.bincount(windows.targets)
    largest = np.argsort(-sizes, kind="stable")[:MAX_CURVES]
    curves = []
    for index in np.sort(largest[sizes[largest] > 0]):
        spectra = windows.centres[windows.targets == index][:, kept]
        levels = np.percentile(spectra, list(PERCENTILES.values()), axis=0)
        curve = {name: _rounded(level) for name, level in zip(PERCENTILES, levels, strict=True)}
        curves.append(classes[index].model_dump() | curve)
    omitted = int(np.count_nonzero(sizes)) - len(curves)
    return band_axis(bands) | {"classes": curves, "omitted": omitted}


def band_axis(bands: Bands) -> dict[str, Any]:
    """Return the chart's horizontal axis, as `templates/axes.js` reads it."""
    positions = band_positions(bands)[spectrum_order(bands)]
    return {
        "positions": np.round(positions, 2).tolist(),
        "areWavelengths": bands.wavelengths is not None,
        "calibrated": bands.calibrated,
        "runs": band_runs(positions),
        "step": _step(bands),
    }


def spectrum_order(bands: Bands) -> np.ndarray:
    """Return the indices of the used bands that the chart shows, by ascending wavelength."""
    return np.argsort(band_positions(bands), kind="stable")[:: _step(bands)]


def band_positions(bands: Bands) -> np.ndarray:
    """Return the used bands' wavelengths, or their 1-based numbers if there are none."""
    return np.array(bands.wavelengths or [band + 1 for band in bands.used])


def _step(bands: Bands) -> int:
    return math.ceil(len(bands.used) / MAX_POINTS)


def band_runs(positions: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and the stop of each run of bands without a gap."""
    starts = [0]
    if len(positions) > MANY_BANDS:
        steps = np.diff(positions)
        starts += (np.flatnonzero(steps > GAP * np.median(steps)) + 1).tolist()
    return list(zip(starts, [*starts[1:], len(positions)], strict=True))


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
