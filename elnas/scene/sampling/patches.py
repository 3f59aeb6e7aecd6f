"""Reads the windows around chosen pixels of several scenes, and nothing else of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata, Scene
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.samples import Windows
from elnas.scene.schema import Bands
from elnas.scene.values.calibration import read_calibration
from elnas.scene.values.conversion import Converter, fill_window, missing
from elnas.scene.values.matching import match_bands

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
        return open_scene(self.source, self.options, grid=self.grid)


def read_training_windows(picks: Sequence[LabelledPixels], radius: int) -> tuple[Windows, Bands]:
    """The training windows, with the bands that are usable in them and their statistics."""
    picks = [pick for pick in picks if len(pick.places)]
    with picks[0].open() as scene:
        meta = scene.meta
    usable = np.logical_and.reduce([_usable_bands(pick, meta) for pick in picks])
    if not usable.any():
        raise ElnasError(f"{meta.files[0]}: no band holds data at the training pixels.")
    draft = _describe(meta, np.flatnonzero(usable), np.zeros((1, usable.sum())), picks[0].options)
    windows = read_windows(picks, radius, draft)
    if not len(windows):
        raise ElnasError(f"{meta.files[0]}: every training pixel is nodata or saturated.")
    pixels = windows.values[windows.valid]
    varying = pixels.min(0) < pixels.max(0)
    if not varying.any():
        raise ElnasError(f"{meta.files[0]}: every band is constant around the training pixels.")
    pixels = pixels[:: -(-len(pixels) // 200_000)][:, varying]
    bands = _describe(meta, np.flatnonzero(usable)[varying], pixels, picks[0].options)
    if bands.calibrated:  # dead elements are mended with these statistics, as in inference
        return read_windows(picks, radius, bands), bands
    values = windows.values if varying.all() else windows.values.compress(varying, axis=3)
    values[~windows.valid] = bands.means
    return replace(windows, values=values), bands


def read_windows(picks: Sequence[LabelledPixels], radius: int, bands: Bands) -> Windows:
    """The windows of these bands. Those whose centre is invalid are left out."""
    size, count = 2 * radius + 1, sum(len(pick.places) for pick in picks)
    values = np.empty((count, size, size, len(bands.used)), np.float32)
    valid, start = np.ones(values.shape[:3], bool), 0
    for pick in (pick for pick in picks if len(pick.places)):
        with pick.open() as scene:
            calibration = read_calibration(scene.meta, pick.options)
            used = match_bands(bands, scene.meta, pick.options)
            converter = Converter(scene.meta, pick.options, calibration, used, bands)
            for members, (top, left), (height, width) in _cells(pick.places, radius):
                block = np.empty((height, width, len(used)), np.float32)
                invalid = fill_window(scene, converter, top, left, block)
                for index in members:
                    row, col = pick.places[index] - radius - (top, left)
                    window = slice(row, row + size), slice(col, col + size)
                    values[start + index] = block[window]
                    valid[start + index] = True if invalid is None else ~invalid[window]
        start += len(pick.places)
    targets = np.concatenate([pick.targets for pick in picks]).astype(np.int64)
    places = [np.insert(pick.places, 0, number, axis=1) for number, pick in enumerate(picks)]
    windows = Windows(values, valid, targets, np.concatenate(places).astype(np.int64))
    kept = valid[:, radius, radius]
    return windows if kept.all() else windows[kept]


def _cells(places: np.ndarray, radius: int) -> Iterator[tuple[np.ndarray, list[int], list[int]]]:
    """Groups of near places, each with the corner and size of a block that holds its windows."""
    cells = np.unique(places // CELL, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(cells, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        first, last = places[members].min(0), places[members].max(0)
        yield members, (first - radius).tolist(), (last - first + 2 * radius + 1).tolist()


def _usable_bands(pick: LabelledPixels, first: Metadata) -> np.ndarray:
    """Which of the first scene's bands this scene has data in, at its training pixels."""
    with pick.open() as scene:
        meta = scene.meta
        every = _describe(first, np.arange(first.bands), np.zeros((1, first.bands)), pick.options)
        own = match_bands(every, meta, pick.options.model_copy(update={"drop_bands": ""}))
        gaps = []
        for members, (top, left), (height, width) in _cells(pick.places, 0):
            block = scene.read(slice(top, top + height), slice(left, left + width))
            rows, cols = (pick.places[members] - (top, left)).T
            gaps.append(missing(block[rows, cols], meta, pick.options))
    absent = np.concatenate(gaps)
    absent = absent[~absent.all(1)]
    usable = absent.sum(0) <= SPARSE_BAND * len(absent)
    if beyond := [band + 1 for band in pick.options.dropped if band >= meta.bands]:
        raise ElnasError(
            f"--drop-bands names band {max(beyond)}; {meta.files[0]} has {meta.bands}."
        )
    calibration = read_calibration(meta, pick.options)
    dead = calibration.dead_bands if calibration else frozenset()
    usable[list(meta.bad_bands | pick.options.dropped | dead)] = False
    return usable[own]


def _describe(meta: Metadata, used: np.ndarray, pixels: np.ndarray, options: ReadOptions) -> Bands:
    low, high = np.percentile(pixels[:: -(-len(pixels) // 10_000)], [1, 99])
    return Bands(
        count=meta.bands,
        used=used.tolist(),
        wavelengths=None if meta.wavelengths is None else meta.wavelengths[used].tolist(),
        means=pixels.mean(0, dtype=np.float64).tolist(),
        deviations=pixels.std(0, dtype=np.float64).tolist(),
        low=low,
        high=high,
        calibrated=options.white is not None,
    )
