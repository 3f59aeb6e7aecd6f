"""Checks a new scene against a model, on a sample of its pixels, and sets up its conversion."""

from collections.abc import Iterator

import numpy as np

from elnas.errors import ElnasError
from elnas.scene.base import Metadata, Scene
from elnas.scene.opening import SceneSource, open_scene
from elnas.scene.options import ReadOptions, format_ranges
from elnas.scene.regions import regions
from elnas.scene.schema import Bands
from elnas.scene.values.calibration import read_calibration
from elnas.scene.values.conversion import Converter, missing
from elnas.scene.values.matching import check_range, match_bands

PROBE = 8, 64  # rows and columns of a sampled window
PROBE_PLACES = (0.5, 0.2, 0.8, 0.0, 1.0)
FEWEST_PIXELS = 64  # that can show a band to be constant

Probe = tuple[np.ndarray, slice]  # stored values, and their columns


class Binding:
    """A scene's metadata with the model that reads it. Mismatches are refused here."""

    def __init__(
        self, bands: Bands, meta: Metadata, options: ReadOptions, fill: bool | None = None
    ) -> None:
        self._bands, self.meta, self._options, self._fill = bands, meta, options, fill
        self._used = np.array(match_bands(bands, meta, options))
        self._calibration = read_calibration(meta, options)
        dead = self._calibration.dead_bands if self._calibration else frozenset()
        self._marked = np.isin(self._used, list(meta.bad_bands | options.dropped | dead))
        self.converter = self._converter(self._marked)
        self.checked = False

    def check_scene(self, scene: Scene) -> None:
        """Sample windows until nothing looks wrong, or all of them agree on what is."""
        probes: list[Probe] = []
        for rows, cols in _probe_windows(scene):
            cols = self.converter.support(cols)
            probes.append((np.array(scene.read(rows, cols)), cols))
            if len(pixels := self._with_data(probes)) and not self._empty(pixels).any():
                try:
                    return self.check(probes)
                except ElnasError:
                    continue  # another window may be brighter
        if not len(self._with_data(probes)):
            probes = self._first_line_with_data(scene)
        self.check(probes)

    def check(self, probes: list[Probe]) -> None:
        """Refuse empty bands and a wrong scale. Probes without any data settle nothing."""
        if not len(pixels := self._with_data(probes)):
            return
        converter = self._converter(self._marked | self._empty(pixels))
        brightest = np.empty((0, len(self._used)), np.float32)
        for stored, cols in probes:
            values = np.empty((*stored.shape[:2], len(self._used)), np.float32)
            invalid = converter.convert(stored, cols, values)
            valid = values.reshape(-1, values.shape[2]) if invalid is None else values[~invalid]
            brightest = max(brightest, valid, key=lambda v: np.abs(v).mean() if len(v) else -1)
        if len(brightest):
            check_range(self._bands, brightest[:: -(-len(brightest) // 128)], self.meta.files[0])
        self.converter, self.checked = converter, True

    def _with_data(self, probes: list[Probe]) -> np.ndarray:
        """The used bands of the pixels that have a value in any of them, with NaN for the rest."""
        stored = np.concatenate(
            [p[:, :, self._used].reshape(-1, len(self._used)) for p, _ in probes]
        )
        absent = missing(stored, self.meta, self._options)
        return np.where(absent, np.nan, stored)[~absent.all(1)]

    def _empty(self, pixels: np.ndarray) -> np.ndarray:
        """Bands that are missing throughout, or blanked to one value of at most 0."""
        low, high = np.fmin.reduce(pixels), np.fmax.reduce(pixels)
        is_telling = len(pixels) >= FEWEST_PIXELS and np.mean(low < high) > 0.5
        return (np.isnan(low) | (is_telling & (low == high) & (high <= 0))) & ~self._marked

    def _first_line_with_data(self, scene: Scene) -> list[Probe]:
        for rows, cols, source in regions(scene, 0, PROBE[0]):
            cols = self.converter.support(cols)
            for line in source.read(rows, cols):
                if len(self._with_data(probe := [(line[None], cols)])):
                    return probe
        return probe

    def _converter(self, empty: np.ndarray) -> Converter:
        if empty.any() and (not self._fill or empty.all()):
            raise ElnasError(
                f"{self.meta.files[0]}: the model uses bands that are empty, dropped or marked "
                f"bad here: {format_ranges((self._used[empty] + 1).tolist())}. Pass --fill-bands "
                "to interpolate them from the others, or train with --drop-bands."
            )
        used, filled = self._used.tolist(), np.flatnonzero(empty).tolist()
        return Converter(self.meta, self._options, self._calibration, used, self._bands, filled)


def check_scene(
    source: SceneSource, bands: Bands, read: ReadOptions, grid: tuple[int, int] | None = None
) -> None:
    """Refuse a scene that no model with these bands could map."""
    with open_scene(source, read, bands=None if grid else bands.count, grid=grid) as scene:
        Binding(bands, scene.meta, read).check_scene(scene)


def _probe_windows(scene: Scene) -> Iterator[tuple[slice, slice]]:
    rows, cols = scene.grid.shape
    height, width = min(PROBE[0], rows), min(PROBE[1], cols)
    corners = [
        (round(down * (rows - height)), round(across * (cols - width)))
        for down in PROBE_PLACES
        for across in PROBE_PLACES
    ]
    for top, left in dict.fromkeys(corners):
        yield slice(top, top + height), slice(left, left + width)
