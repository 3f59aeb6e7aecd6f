"""Tells a failed lamp from a shadow or a dark object.

Darkness alone is no evidence. A line is unlit only if it is pure noise, or if it shows the known
classes under so much noise that the model confuses them. Before the first lit line, a flat dark
level also counts: the shutter has not opened yet.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elnas.runtime.backends.base import Backend
from elnas.runtime.streaming.faults.baseline_stats import BaselineStats
from elnas.runtime.streaming.faults.layout import as_numbers
from elnas.scene.schema import is_centred
from elnas.scene.values.conversion import convert_lines
from elnas.scene.values.light import MIN_ANGLE, class_angles, levels_of, measure_light
from elnas.scene.values.recipe import Recipe

DIM = 0.8  # of the darkest training pixels
ONLY_NOISE = 0.5  # noise over brightness
NOISIER = 2.0  # times the lit lines' relative noise; also the margin of the trial
MIN_CONFIDENCE = 0.9  # of the pixels that count in the trial
LIT_LINES = 8
LIT_PAIRS = 64
TRIAL_SHAPE = (32, 96)


class LampCheck:
    """Checks the light in the model's units, on the columns and bands that the baseline samples."""

    def __init__(self, backend: Backend, recipe: Recipe, sampled: BaselineStats) -> None:
        self._backend = backend
        self._bands = bands = backend.card.bands
        self._recipe = recipe
        self._places = sampled.cols[:, None], sampled.bands
        self._gain, self._offset = recipe.scale(sampled.cols[:, None], sampled.positions)
        self._mean_gain = self._gain.astype(np.float64) / len(sampled.bands)
        self._mean_offset = self._offset.mean(1, np.float64)
        usual = max(float(_brightness(recipe.model_means)), 1e-30)
        in_sample = recipe.means[sampled.positions].mean() / usual
        self._dim = DIM * in_sample * min(level.brightness[0] for level in levels_of(bands))
        if is_centred(np.array(bands.means), np.array(bands.deviations), bands.low, bands.high):
            self._dim = -np.inf  # centred values carry no brightness
        self._lit: deque[np.ndarray] = deque(maxlen=LIT_LINES)
        self._lit_noise: deque[float] = deque(maxlen=LIT_PAIRS)
        self._tolerated = 0.0  # the highest added noise that has passed a trial
        self._harmful = np.inf  # the lowest that has failed one

    def are_dim(self, samples: np.ndarray) -> np.ndarray:
        """Return which `[lines, cols, bands]` samples are darker throughout than every class."""
        levels = np.einsum("lcb,cb->lc", samples, self._mean_gain) + self._mean_offset
        return levels.max(1) < self._dim

    def add_lit(self, lines: Sequence[np.ndarray], measure_noise: bool) -> None:
        """Record lines that are not dim."""
        self._lit.extend(lines[-LIT_LINES:])
        if measure_noise and len(self._lit) > 1:
            self._lit_noise.append(self._relative_noise(self._lit[-1], self._lit[-2]))
        self._tolerated = 0.0
        self._harmful = np.inf

    def is_out(self, line: np.ndarray, neighbour: np.ndarray) -> bool:
        """Return whether a dim line is too dark to map. A dim neighbour reveals its noise."""
        noise = self._relative_noise(line, neighbour)
        if noise > ONLY_NOISE:
            return True
        if not self._lit:
            return self._is_dark_level(line)
        usual = max(self._lit_noise, default=np.inf)
        if noise <= NOISIER * usual:
            return False
        angles = class_angles(self._bands, self._converted([line])[0])
        if np.median(angles) > MIN_ANGLE + noise:  # a dark, foreign object
            return False
        added = float(np.sqrt(noise**2 - usual**2))
        if self._tolerated < added < self._harmful:
            if self._mistakes_classes(NOISIER * added):
                self._harmful = added
            else:
                self._tolerated = added
        return added >= self._harmful

    def _is_dark_level(self, line: np.ndarray) -> bool:
        """Return whether a line's mean spectrum is flat, and matches no class."""
        spectrum = self._converted([line])[0].mean(0, keepdims=True)
        is_flat = spectrum.std() < MIN_ANGLE * spectrum.mean()
        return is_flat and not measure_light(self._bands, spectrum).is_informative

    def _relative_noise(self, line: np.ndarray, neighbour: np.ndarray) -> float:
        """Return the ratio of noise to brightness, in the pixels where two lines are most alike."""
        first, second = (
            as_numbers(each[self._places]) * self._gain + self._offset for each in (line, neighbour)
        )
        noise = _brightness(np.diff(first - second, axis=1)) / 2
        level = np.abs((first + second).mean(1)) / 2
        return float(np.quantile(noise / np.maximum(level, 1e-30), 0.25))

    def _mistakes_classes(self, noise: float) -> bool:
        """Return whether adding this relative noise to the lit lines changes a confident class."""
        lit = self._converted(self._lit)
        rows, cols = (np.arange(size + 2 * self._backend.card.radius) for size in TRIAL_SHAPE)
        clean = lit[
            np.ix_(rows % len(lit), cols * max(lit.shape[1] // len(cols), 1) % lit.shape[1])
        ]
        jitter = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        noisy = clean + np.float32(noise) * _brightness(clean)[..., None] * jitter
        classes, confidence, _ = self._backend.predict(np.array([clean, noisy]))
        return bool((classes[0] != classes[1])[confidence[0] > MIN_CONFIDENCE].any())

    def _converted(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        return convert_lines(self._recipe, lines)[0]


def _brightness(spectra: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", spectra, spectra) / max(spectra.shape[-1], 1))
