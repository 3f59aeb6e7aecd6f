"""Converts a scene from another sensor: its own bands first, and then one matrix."""

from dataclasses import replace

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.schema import Bands
from elnas.scene.values.interpolation import fill_bands
from elnas.scene.values.matching import missing_band_advice
from elnas.scene.values.recipe import BandMixing, Recipe
from elnas.scene.values.responses import SAME_NM, Sensor, resampling_matrix

MIN_WEIGHT = 1e-3  # a band whose weights are all below this is not read
SAME_WIDTH = 1.1  # a model's band that is wider than the scene's by more than this is blurred


def needs_resampling(bands: Bands, meta: Metadata, options: ReadOptions) -> bool:
    """Return whether resampling is asked for, and the scene's bands are not the model's anyway."""
    if not options.resample:
        return False
    if meta.wavelengths is None or bands.wavelengths is None:
        lacking = meta.files[0] if meta.wavelengths is None else "the model's training scene"
        raise ElnasError(
            Option("resample", True),
            f" needs wavelengths on both sides, and {lacking} has none. Add them to its header, "
            "or map without resampling.",
        )
    distances = np.abs(np.array(bands.wavelengths)[:, None] - meta.wavelengths)
    nearest = distances.argmin(1)
    unusable = meta.bad_bands | options.dropped_in(meta)
    if distances.min(1).max() > SAME_NM or set(nearest) & unusable:
        return True
    if bands.fwhm is None or meta.fwhm is None:
        return False
    return bool((np.array(bands.fwhm) > SAME_WIDTH * meta.fwhm[nearest]).any())


def sensor_of(owner: Metadata | Bands) -> Sensor:
    """Return the bands of a scene or a model that has wavelengths."""
    return Sensor(np.array(owner.wavelengths), None if owner.fwhm is None else np.array(owner.fwhm))


class Resampling:
    """Resamples a scene's bands to a model's, without the `unusable` (bad, dropped, dead) ones.

    Attributes:
        used: The scene's bands that are read.
        bands: The model's statistics, interpolated to those bands.
    """

    def __init__(self, model: Bands, meta: Metadata, unusable: frozenset[int]) -> None:
        self._model = model
        self._meta = meta
        self._source = sensor_of(meta)
        self._target = sensor_of(model)
        self._live = live = ~np.isin(np.arange(meta.bands), list(unusable))
        matrix = resampling_matrix(self._source, self._target, live)
        if not matrix.any():
            raise self._gap_error(matrix, live)
        counts = np.abs(matrix).max(1) >= MIN_WEIGHT
        span = self._source.wavelengths[counts]
        self.used = np.flatnonzero(counts)
        order = np.argsort(self._target.wavelengths)

        def interpolated(values: object) -> list[float]:
            return np.interp(
                span, self._target.wavelengths[order], np.array(values)[order]
            ).tolist()

        is_clipped = np.isin(np.arange(len(model.used)), model.clipped)
        self.bands = Bands(
            count=meta.bands,
            used=self.used.tolist(),
            means=interpolated(model.means),
            deviations=interpolated(model.deviations),
            low=model.low,
            high=model.high,
            fill=model.fill_kinds,
            clipped=np.flatnonzero(interpolated(is_clipped)).tolist(),
        )

    def extend(self, source: Recipe, fill: bool | None) -> Recipe:
        """Return the whole conversion, or refuse a gap in the scene's bands unless `fill`.

        `source` converts the `used` bands. Those that it interpolates get no weight.
        `fill` is None where the command has no such option.
        """
        live = np.isin(np.arange(self._meta.bands), np.delete(self.used, list(source.filled)))
        matrix = resampling_matrix(self._source, self._target, live)
        if not (matrix.any() if fill else matrix.any(0).all()):
            unread = self._live & ~np.isin(np.arange(self._meta.bands), self.used)
            raise self._gap_error(matrix, live | unread, fill is False and bool(matrix.any()))
        return replace(source, resampling=self._mixing(matrix[self.used]))

    def _mixing(self, matrix: np.ndarray) -> BandMixing:
        """Return the matrix with each band that has no weights interpolated from the others."""
        gaps = matrix.sum(0) == 0
        means = np.array(self._model.means)
        deviations = np.array(self._model.deviations)
        matrix = fill_bands(matrix, gaps, np.zeros_like(means), deviations)
        bias = fill_bands(np.zeros((1, len(means))), gaps, means, deviations)[0]
        return BandMixing(*(np.ascontiguousarray(x, np.float32) for x in (matrix, bias, means)))

    def _gap_error(
        self, matrix: np.ndarray, live: np.ndarray, can_fill: bool = False
    ) -> ElnasError:
        order = np.argsort(self._target.wavelengths)
        lacking = np.flatnonzero(matrix.sum(0)[order] == 0)
        stretches = np.split(lacking, np.flatnonzero(np.diff(lacking) > 1) + 1)
        ends = [self._target.wavelengths[order][stretch[[0, -1]]] for stretch in stretches]
        ranges = ",".join(f"{np.floor(low):g}-{np.ceil(high):g}nm" for low, high in ends)
        present = self._source.wavelengths[live if live.any() else slice(None)]
        return ElnasError(
            f"{self._meta.files[0]} has {live.sum()} usable bands from {present.min():.1f} to "
            f"{present.max():.1f} nm, which do not cover {len(lacking)} of the model's "
            f"{len(order)}: {ranges}. ",
            *missing_band_advice(ranges, can_fill),
        )
