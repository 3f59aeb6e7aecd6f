"""Checks a new scene against a model, on a sample of its pixels, and sets up its conversion."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.base import Metadata, Scene
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions, format_ranges
from elnas.scene.regions import regions
from elnas.scene.schema import Bands
from elnas.scene.values.calibration import read_calibration
from elnas.scene.values.conversion import convert
from elnas.scene.values.empty_bands import find_empty_bands
from elnas.scene.values.fill import find_fill
from elnas.scene.values.matching import (
    check_calibration,
    match_bands,
    missing_band_advice,
    unchecked_note,
)
from elnas.scene.values.recipe import Recipe, make_recipe, missing, zero_level
from elnas.scene.values.resampling import Resampling, needs_resampling
from elnas.scene.values.units import Classify, Patch, check_units

PROBE_ROWS = 8
PROBE_COLS = 64
PROBE_PLACES = (0.5, 0.2, 0.8, 0.0, 1.0)  # along each axis of the scene
FIRST_PROBES = 2  # these suffice for most scenes, which saves decoding more blocks


class SampleWindow(NamedTuple):
    """A sampled window of a scene."""

    stored: np.ndarray
    cols: slice


class Binding:
    """A scene's metadata with the model that reads it. Mismatches are refused here.

    `fill` says whether to interpolate empty bands, and is None if the command has no such option.
    `classify` runs the model, to test whether unusual light changes its map.

    Attributes:
        recipe: From the scene's stored values to the model's input.
        checked: Whether a sample has confirmed that the scene suits the model.
        deferred_error: The error to raise unless brighter pixels follow.
    """

    def __init__(
        self,
        bands: Bands,
        meta: Metadata,
        options: ReadOptions,
        fill: bool | None = None,
        classify: Classify | None = None,
    ) -> None:
        self.meta = meta
        self._model = bands
        self._options = options = options.for_scene(meta)
        self._fills_bands = fill
        self._classify = classify
        self._checks_units = True
        check_calibration(bands, meta, options)
        resamples = needs_resampling(bands, meta, options)
        used = [] if resamples else match_bands(bands, meta, options)
        self._calibration = read_calibration(meta, options)
        dead = self._calibration.dead_bands if self._calibration else frozenset()
        unusable = meta.bad_bands | options.dropped_in(meta) | dead
        self._resampling = Resampling(bands, meta, unusable) if resamples else None
        self._used = self._resampling.used if self._resampling else np.array(used)
        self._bands = self._resampling.bands if self._resampling else bands  # one for each used one
        self._marked = np.isin(self._used, list(unusable))
        self.recipe = self._recipe(self._marked)
        if self._resampling:  # gaps are refused all at once, when the empty bands are known too
            self.recipe = self._resampling.extend(self.recipe, fill=True)
        self._notes = list(meta.notes)
        if note := unchecked_note(bands, meta):
            self._notes.append(note)
        if self._calibration:  # for advice
            ratio = self._calibration.exposure_ratio
            self._options = options.model_copy(update={"exposure_ratio": ratio})
        self._needs_more = False  # whether a wider sample may show what the last one did not
        self.checked = False
        self.deferred_error: ElnasError | None = None

    def check_scene(self, scene: Scene, is_training_scene: bool = False) -> None:
        """Refuse a scene with empty bands or in other units, based on windows from all over it.

        The units of a training scene are not checked.
        """
        self._checks_units = not is_training_scene
        source = self._probes(scene)
        probes = list(islice(source, FIRST_PROBES))
        if self._passes_quickly(probes):
            return
        probes += source
        if not len(self._with_data(probes)):
            probes = self._first_line_with_data(scene)
        self.check(probes)
        if self.deferred_error and not self.checked:
            raise self.deferred_error

    def check(self, probes: list[SampleWindow]) -> None:
        """Refuse empty bands and other units, or set `checked` if the probes rule both out.

        Probes that hold only fill, dark noise or unknown materials are inconclusive.
        """
        while self._notes and self._checks_units:
            log.warning(f"{self.meta.files[0]}: {self._notes.pop()}.")
        stored = self._with_data(probes)
        if not len(stored):
            return
        recipe = self._recipe(self._marked | np.isnan(stored).all(0))
        patches = self._convert(probes, recipe)
        empty = self._empty_bands(stored, patches)
        if empty.any():
            recipe = self._recipe(self._marked | empty)
        if self._resampling:
            recipe = self._resampling.extend(recipe, self._fills_bands)
        self.recipe = recipe
        if empty.any() or self._resampling:
            patches = self._convert(probes, self.recipe)
        if not self._checks_units:
            self.checked = True
            return
        self.checked, self.deferred_error, self._needs_more = check_units(
            self._model, patches, self.meta, self._options, self._classify, self.checked
        )

    def _passes_quickly(self, probes: list[SampleWindow]) -> bool:
        recipe = self.recipe
        try:
            self.check(probes)
        except ElnasError:  # the scene may be different elsewhere
            return False
        if self.recipe.filled != recipe.filled:
            self.recipe = recipe
            self.checked = False
        return self.checked and not self._needs_more

    def _probes(self, scene: Scene) -> Iterator[SampleWindow]:
        for rows, cols in probe_windows(scene):
            cols = self.recipe.support(cols)
            yield SampleWindow(np.array(scene.read(rows, cols)), cols)

    def _with_data(self, probes: list[SampleWindow]) -> np.ndarray:
        """Return the used bands of the pixels that hold a measurement, with NaN where missing."""
        stored = np.concatenate(
            [probe.stored.reshape(-1, self.meta.bands).take(self._used, 1) for probe in probes]
        )
        absent = missing(stored, self.meta, self._options)
        has_data = ~absent.all(1)
        live = stored[None, :, ~self._marked] if self._marked.any() else stored[None]
        zero = zero_level(self.meta, self._options)[self._used[~self._marked]]
        fill = find_fill(live, self._bands.fill_kinds, zero, self.recipe.least_flat)
        if fill is not None:
            has_data &= ~fill[0]
        if absent.any():
            stored = np.where(absent, np.nan, stored)
        return stored if has_data.all() else stored[has_data]

    def _convert(self, probes: list[SampleWindow], recipe: Recipe) -> list[Patch]:
        patches = []
        for stored, cols in probes:
            values = np.empty((*stored.shape[:2], len(recipe.model_means)), np.float32)
            patches.append(Patch(values, ~convert(recipe, stored, cols, values)))
        return patches

    def _empty_bands(self, stored: np.ndarray, patches: list[Patch]) -> np.ndarray:
        values = np.concatenate([patch.values[patch.valid] for patch in patches])
        return find_empty_bands(stored, values, self._bands) & ~self._marked

    def _first_line_with_data(self, scene: Scene) -> list[SampleWindow]:
        for rows, cols, source in regions(scene, 0, PROBE_ROWS):
            cols = self.recipe.support(cols)
            for line in source.read(rows, cols):
                probes = [SampleWindow(line[None], cols)]
                if len(self._with_data(probes)):
                    return probes
        return probes

    def _recipe(self, empty: np.ndarray) -> Recipe:
        """Return a recipe that interpolates the empty bands, or refuse them."""
        if empty.any() and (not (self._fills_bands or self._resampling) or empty.all()):
            numbers = format_ranges((self._used[empty] + 1).tolist())
            trained = format_ranges((np.array(self._bands.used)[empty] + 1).tolist())
            raise ElnasError(
                f"{self.meta.files[0]}: the model uses bands that are empty, dropped or marked "
                f"bad here: {numbers}. ",
                *missing_band_advice(trained, self._fills_bands is False),
            )
        used = self._used.tolist()
        filled = np.flatnonzero(empty).tolist()
        return make_recipe(self.meta, self._options, self._calibration, used, self._bands, filled)


def check_scene(
    source: SceneSource,
    bands: Bands,
    read: ReadOptions,
    grid: tuple[int, int] | None = None,
    is_training_scene: bool = False,
) -> None:
    """Refuse, before a model is trained, a scene that no model of these bands could map."""
    with open_scene(source, read, bands=None if grid else bands.counts, grid=grid) as scene:
        Binding(bands, scene.meta, read).check_scene(scene, is_training_scene)


def probe_windows(scene: Scene) -> Iterator[tuple[slice, slice]]:
    """Yield windows on a 5×5 grid, those on its diagonal first."""
    rows, cols = scene.grid.shape
    height = min(PROBE_ROWS, rows)
    width = min(PROBE_COLS, cols)
    places = [(place, place) for place in PROBE_PLACES] + list(product(PROBE_PLACES, repeat=2))
    corners = [
        (round(down * (rows - height)), round(across * (cols - width))) for down, across in places
    ]
    for top, left in dict.fromkeys(corners):
        yield slice(top, top + height), slice(left, left + width)
