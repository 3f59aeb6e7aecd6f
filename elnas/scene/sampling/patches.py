"""Reads the windows around chosen pixels of several scenes, and nothing else of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.base import Metadata, Scene
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.samples import Windows
from elnas.scene.schema import FILL_KINDS, Bands, FillKind, Selection
from elnas.scene.values.binding import Binding, probe_windows
from elnas.scene.values.calibration import read_calibration
from elnas.scene.values.conversion import fill_window
from elnas.scene.values.empty_bands import find_clipped_bands
from elnas.scene.values.fill import choose_fill_kinds, sort_fill
from elnas.scene.values.light import add_levels
from elnas.scene.values.matching import match_bands, usual_spacing
from elnas.scene.values.recipe import (
    Recipe,
    declared_scale,
    make_recipe,
    missing,
    zero_level,
)
from elnas.scene.values.resampling import needs_resampling, sensor_of
from elnas.scene.values.responses import resampling_matrix

CELL = 32  # windows whose centres share a square of this size are read together
SPARSE_BAND = 0.5  # a band that is missing in more of the training pixels than this is left out


@dataclass(frozen=True)
class LabelledPixels:
    """Labelled pixels of one scene."""

    source: SceneSource
    options: ReadOptions
    grid: tuple[int, int]
    places: np.ndarray  # [N, 2] row and column
    targets: np.ndarray  # [N] class index

    def open(self) -> Scene:
        """Open the scene that the pixels lie in."""
        return open_scene(self.source, self.options, grid=self.grid)


def read_training_windows(
    picks: Sequence[LabelledPixels],
    radius: int,
    sensor: SceneSource | None = None,
    chosen: Sequence[int] = (),
) -> tuple[Windows, Bands]:
    """Return the training windows, and the bands that are usable in them with their statistics.

    Windows whose centre is nodata or fill are left out. The bands are those of the scene `sensor`,
    or else of the first scene. If some of them are `chosen`, no other is read.
    """
    labelled = [pick for pick in picks if len(pick.places)]
    with labelled[0].open() as scene:
        meta = scene.meta
    options = labelled[0].options.for_scene(meta)
    if sensor is not None:
        meta = _with_empty_bands_marked(sensor)
    surveys = [_survey(pick, meta) for pick in labelled]
    usable = np.flatnonzero(np.logical_and.reduce([survey.usable for survey in surveys]))
    if chosen:
        usable = np.intersect1d(usable, chosen)
    if not len(usable):
        raise ElnasError(f"{meta.files[0]}: no band holds data at the training pixels.")
    fill = _fill_kinds(surveys, usable, np.concatenate([pick.targets for pick in picks]))
    draft = _describe(meta, usable, np.zeros((1, len(usable))), options, fill)
    windows = read_windows(picks, radius, draft)
    if not len(windows):
        raise ElnasError(f"{meta.files[0]}: every training pixel is nodata, fill or saturated.")
    pixels = windows.values[windows.valid]
    varying = pixels.min(0) < pixels.max(0)
    if not varying.any():
        raise ElnasError(f"{meta.files[0]}: every band is constant around the training pixels.")
    pixels = pixels[:: -(-len(pixels) // 200_000)][:, varying]
    bands = _describe(meta, usable[varying], pixels, options, fill)
    if chosen:
        selection = Selection(spacing=usual_spacing(meta.wavelengths))
        bands = bands.model_copy(update={"selection": selection})
    if bands.calibrated:  # dead elements are repaired with these statistics, as in inference
        windows = read_windows(picks, radius, bands)
    else:
        values = windows.values if varying.all() else windows.values.compress(varying, axis=3)
        values[~windows.valid] = bands.means
        windows = replace(windows, values=values)
    return windows, add_levels(bands, windows.centres, windows.targets)


def read_windows(picks: Sequence[LabelledPixels], radius: int, bands: Bands) -> Windows:
    """Return the windows of these bands. Those whose centre is invalid are left out."""
    size = 2 * radius + 1
    count = sum(len(pick.places) for pick in picks)
    values = np.empty((count, size, size, len(bands.used)), np.float32)
    valid = np.ones(values.shape[:3], bool)
    start = 0
    for pick in (pick for pick in picks if len(pick.places)):
        with pick.open() as scene:
            recipe = training_recipe(scene, pick.options.for_scene(scene.meta), bands)
            for members, (top, left), (height, width) in _cells(pick.places, radius):
                block = np.empty((height, width, len(bands.used)), np.float32)
                invalid = fill_window(scene, recipe, top, left, block)
                for index in members:
                    row, col = pick.places[index] - radius - (top, left)
                    window = slice(row, row + size), slice(col, col + size)
                    values[start + index] = block[window]
                    valid[start + index] = ~invalid[window]
        start += len(pick.places)
    targets = np.concatenate([pick.targets for pick in picks]).astype(np.int64)
    places = [np.insert(pick.places, 0, number, axis=1) for number, pick in enumerate(picks)]
    windows = Windows(values, valid, targets, np.concatenate(places).astype(np.int64))
    kept = valid[:, radius, radius]
    return windows if kept.all() else windows[kept]


def training_recipe(scene: Scene, options: ReadOptions, bands: Bands) -> Recipe:
    """Return the scene's recipe. Whether the scene suits the bands is checked elsewhere."""
    if needs_resampling(bands, scene.meta, options):
        binding = Binding(bands, scene.meta, options, fill=True)
        binding.check_scene(scene, is_training_scene=True)
        return binding.recipe
    used = match_bands(bands, scene.meta, options)
    return make_recipe(scene.meta, options, read_calibration(scene.meta, options), used, bands)


def _with_empty_bands_marked(source: SceneSource) -> Metadata:
    """Return a scene's metadata, in which the bands that hold no data count as bad ones."""
    with open_scene(source) as scene:
        meta = scene.meta
        sample = [scene.read(*window).reshape(-1, meta.bands) for window in probe_windows(scene)]
    if meta.wavelengths is None:
        raise ElnasError(
            Option("resample_to"), f" needs wavelengths, and {meta.files[0]} has none."
        )
    stored = np.concatenate(sample)
    is_empty = (missing(stored, meta, ReadOptions()) | (stored == 0)).all(0)
    empty = [] if is_empty.all() else np.flatnonzero(is_empty).tolist()
    return replace(meta, bad_bands=meta.bad_bands | frozenset(empty))


def _cells(places: np.ndarray, radius: int) -> Iterator[tuple[np.ndarray, list[int], list[int]]]:
    """Yield groups of near places, each with the corner and size of a block of its windows."""
    cells = np.unique(places // CELL, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(cells, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        first = places[members].min(0)
        last = places[members].max(0)
        yield members, (first - radius).tolist(), (last - first + 2 * radius + 1).tolist()


class _Survey(NamedTuple):
    """One scene's labelled pixels, with the bands in the first scene's order."""

    stored: np.ndarray  # [N, bands], NaN where missing
    values: np.ndarray  # the same with the declared scale and offset
    zero_level: np.ndarray  # [bands]
    usable: np.ndarray  # [bands], bool


def _survey(pick: LabelledPixels, first: Metadata) -> _Survey:
    """Read the labelled pixels alone, and find the bands in which they have data."""
    with pick.open() as scene:
        meta = scene.meta
        options = pick.options.for_scene(meta)
        stored = np.empty((len(pick.places), meta.bands), np.float32)
        for members, (top, left), (height, width) in _cells(pick.places, 0):
            block = scene.read(slice(top, top + height), slice(left, left + width))
            rows, cols = (pick.places[members] - (top, left)).T
            spectra = block[rows, cols]
            stored[members] = np.where(missing(spectra, meta, options), np.nan, spectra)
    absent = np.isnan(stored)
    absent = absent[~absent.all(1)]
    usable = absent.sum(0) <= SPARSE_BAND * len(absent)
    if beyond := [band + 1 for band in options.dropped_in(meta) if band >= meta.bands]:
        raise ElnasError(
            Option("drop_bands"), f" names band {max(beyond)}; {meta.files[0]} has {meta.bands}."
        )
    calibration = read_calibration(meta, options)
    dead = calibration.dead_bands if calibration else frozenset()
    usable[list(meta.bad_bands | options.dropped_in(meta) | dead)] = False
    own, usable = _in_order_of(first, meta, options, usable)
    gain, offset = declared_scale(meta, options)
    values = stored * np.float32(gain) + np.float32(offset)
    return _Survey(stored[:, own], values[:, own], zero_level(meta, options)[own], usable)


def _in_order_of(
    first: Metadata, meta: Metadata, options: ReadOptions, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scene's band for each of the first scene's, and whether it can supply that one."""
    every = _describe(first, np.arange(first.bands), np.zeros((1, first.bands)), options, ())
    if needs_resampling(every, meta, options.model_copy(update={"drop_bands": ""})):
        matrix = resampling_matrix(sensor_of(meta), sensor_of(first), usable)
        if not matrix.any():
            raise ElnasError(
                f"The bands of {meta.files[0]} cover none of those of {first.files[0]}. Check the "
                "units of their wavelengths."
            )
        own = matrix.argmax(0)
        supplied = matrix.sum(0) > 0
        supplied[list(options.dropped_by_wavelength(first))] = False
    else:
        own = np.array(match_bands(every, meta, options))
        supplied = usable[own]
    supplied[list(first.bad_bands)] = False
    return own, supplied


def _fill_kinds(
    surveys: Sequence[_Survey], usable: np.ndarray, targets: np.ndarray
) -> tuple[FillKind, ...]:
    """Return the kinds of fill that are nodata, judged on the labelled pixels of all scenes."""
    each = [sort_fill(survey.stored[:, usable], survey.zero_level[usable]) for survey in surveys]
    found = {kind: np.concatenate([masks[kind] for masks in each]) for kind in FILL_KINDS}
    values = np.concatenate([survey.values[:, usable] for survey in surveys])
    return choose_fill_kinds(values, targets, found)


def _describe(
    meta: Metadata,
    used: np.ndarray,
    pixels: np.ndarray,
    options: ReadOptions,
    fill: tuple[FillKind, ...],
) -> Bands:
    """Return the used bands with their statistics over `[pixels, used bands]` values."""
    low, high = np.percentile(pixels[:: -(-len(pixels) // 10_000)], [1, 99])
    return Bands(
        count=meta.bands,
        used=used.tolist(),
        wavelengths=None if meta.wavelengths is None else meta.wavelengths[used].tolist(),
        fwhm=None if meta.fwhm is None else meta.fwhm[used].tolist(),
        names=meta.band_names,
        means=pixels.mean(0, dtype=np.float64).tolist(),
        deviations=pixels.std(0, dtype=np.float64).tolist(),
        low=low,
        high=high,
        calibrated=options.white is not None,
        fill=fill,
        clipped=find_clipped_bands(pixels),
    )
