"""Tells light that is too dim to map in from a shadow or a dark object.

Darkness is no evidence by itself. A line is unlit only if it holds nothing but noise, or if it
shows the known classes under so much noise that the model mistakes them. Before the first lit line,
a flat dark level counts too: the shutter has not opened yet.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from elnas.runtime.mapper import Mapper
from elnas.runtime.streaming.faults.baseline_stats import UsualSpectra
from elnas.runtime.streaming.faults.layout import as_numbers
from elnas.scene.schema import is_centred
from elnas.scene.values.conversion import convert_lines
from elnas.scene.values.light import LEAST_ANGLE, class_angles, levels_of, measure_light
from elnas.scene.values.recipe import Recipe

DIM = 0.8  # of the darkest training pixels
ONLY_NOISE = 0.5  # noise over brightness
NOISIER = 2.0  # times the lit lines' relative noise; also the margin of the trial
SURE = 0.9  # confidence
LIT_LINES = 8
LIT_PAIRS = 64
TRIAL_SHAPE = (32, 96)


class Lamp:
    """Judges lines in the model's units.

    Args:
        mapper: The model.
        recipe: How the lines become its input.
        sampled: The columns and bands of a line's sample.
    """

    def __init__(self, mapper: Mapper, recipe: Recipe, sampled: UsualSpectra) -> None:
        self._backend = mapper.backend
        self._bands = bands = mapper.card.bands
        self._recipe = recipe
        self._places = sampled.cols[:, None], sampled.bands
        self._gain, self._offset = recipe.scale(sampled.cols[:, None], sampled.positions)
        self._mean_gain = self._gain.astype(np.float64) / len(sampled.bands)
        self._mean_offset = self._offset.mean(1, np.float64)
        usual = max(float(_brightness(recipe.model_means)), 1e-30)
        in_sample = recipe.means[sampled.positions].mean() / usual
        self._dim = DIM * in_sample * min(level.brightness[0] for level in levels_of(bands))
        if is_centred(np.array(bands.means), np.array(bands.deviations), bands.low, bands.high):
            self._dim = -np.inf  # such values say nothing of light
        self._lit: deque[np.ndarray] = deque(maxlen=LIT_LINES)
        self._lit_noise: deque[float] = deque(maxlen=LIT_PAIRS)
        self._tolerated = 0.0  # the most added noise that has passed a trial
        self._harmful = np.inf  # and the least that has failed one

    def are_dim(self, samples: np.ndarray) -> np.ndarray:
        """Return which `[lines, cols, bands]` samples are darker throughout than every class."""
        levels = np.einsum("lcb,cb->lc", samples, self._mean_gain) + self._mean_offset
        return levels.max(1) < self._dim

    def note_lit(self, lines: Sequence[np.ndarray], is_lesson: bool) -> None:
        """Remember lines that are not dim, and at a lesson also their noise."""
        self._lit.extend(lines[-LIT_LINES:])
        if is_lesson and len(self._lit) > 1:
            self._lit_noise.append(self._relative_noise(self._lit[-1], self._lit[-2]))
        self._tolerated = 0.0
        self._harmful = np.inf

    def is_out(self, line: np.ndarray, neighbour: np.ndarray) -> bool:
        """Return whether a dim line cannot be mapped. Its noise shows beside a dim neighbour."""
        noise = self._relative_noise(line, neighbour)
        if noise > ONLY_NOISE:
            return True
        if not self._lit:
            return self._is_dark_level(line)
        usual = max(self._lit_noise, default=np.inf)
        if noise <= NOISIER * usual:
            return False
        angles = class_angles(self._bands, self._converted([line])[0])
        if np.median(angles) > LEAST_ANGLE + noise:  # a dark, foreign object
            return False
        added = float(np.sqrt(noise**2 - usual**2))
        if self._tolerated < added < self._harmful:
            if self._mistakes_classes(NOISIER * added):
                self._harmful = added
            else:
                self._tolerated = added
        return added >= self._harmful

    def _is_dark_level(self, line: np.ndarray) -> bool:
        """Return whether a line's mean spectrum is flat, and that of no class."""
        spectrum = self._converted([line])[0].mean(0, keepdims=True)
        is_flat = spectrum.std() < LEAST_ANGLE * spectrum.mean()
        return is_flat and not measure_light(self._bands, spectrum).is_telling

    def _relative_noise(self, line: np.ndarray, neighbour: np.ndarray) -> float:
        """Return two lines' jitter over their brightness, where they are most alike."""
        first, second = (
            as_numbers(each[self._places]) * self._gain + self._offset for each in (line, neighbour)
        )
        noise = _brightness(np.diff(first - second, axis=1)) / 2
        level = np.abs((first + second).mean(1)) / 2
        return float(np.quantile(noise / np.maximum(level, 1e-30), 0.25))

    def _mistakes_classes(self, noise: float) -> bool:
        """Return whether this relative noise changes a class that was sure in the lit lines."""
        lit = self._converted(self._lit)
        rows, cols = (np.arange(size + 2 * self._backend.card.radius) for size in TRIAL_SHAPE)
        clean = lit[
            np.ix_(rows % len(lit), cols * max(lit.shape[1] // len(cols), 1) % lit.shape[1])
        ]
        jitter = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
        noisy = clean + np.float32(noise) * _brightness(clean)[..., None] * jitter
        classes, confidence, _ = self._backend.predict(np.array([clean, noisy]))
        return bool((classes[0] != classes[1])[confidence[0] > SURE].any())

    def _converted(self, lines: Sequence[np.ndarray]) -> np.ndarray:
        return convert_lines(self._recipe, lines)[0]


def _brightness(spectra: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", spectra, spectra) / max(spectra.shape[-1], 1))
