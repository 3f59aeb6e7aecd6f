"""Tells a line without light from one that shows dark things.

A dark class is as bright as it was in training, and a dark foreign material has a spectrum of its
own. Only lack of light gives known spectra far too dark, the same ground as before but darker, or
no spectrum at all.
"""

from typing import NamedTuple

import numpy as np

from elnas.runtime.faults.classes import KnownClasses
from elnas.runtime.faults.layout import spread
from elnas.scene.schema import is_centred
from elnas.scene.values.light import Light, levels_of, measure_light

SAMPLED_COLS = 48
DIM = 0.4  # of the light in which the stream was healthy
RESTORED = 0.55  # of that, before a lamp that was out counts again
BEYOND = 1.25  # times darker than all but the darkest training pixels of a class
BLACK = 0.02  # of the darkest class
FLAT = 0.1  # the most that a dark frame's bands differ, as a share of their mean
NOISE_ANGLE = 0.8  # radians; a class whose spectra differ so much is little but noise
SAME_GROUND = 0.85  # of the brightness that unlabelled dark ground had beside lit pixels


class _Pixels(NamedTuple):
    """Some of a line's pixels with data, in the model's units, from the darkest on."""

    spectra: np.ndarray
    brightness: np.ndarray
    cols: np.ndarray

    def level(self, share: float) -> float:
        """Return the brightness that this share of them does not exceed."""
        return float(self.brightness[int(share * len(self.brightness))])

    def is_below(self, other: "_Pixels", factor: float) -> bool:
        """Return whether both the dark and the bright ones are so much darker than the other's."""
        return all(self.level(share) < factor * other.level(share) for share in (0.2, 0.95))


class Lamp:
    """Judges lines in the model's units, against its classes and the light so far."""

    def __init__(self, known: KnownClasses) -> None:
        self._known = known
        self._bands = bands = known.bands
        statistics = np.array(bands.means), np.array(bands.deviations), bands.low, bands.high
        self._has_brightness = not is_centred(*statistics)
        self._darkest_class = min(level.brightness[0] for level in levels_of(bands))
        self._has_black_class = any(level.angle > NOISE_ANGLE for level in levels_of(bands))
        self._light = 0.0  # the most that healthy lines have had, as a share of the training's
        self._ground = np.inf
        self._lit: _Pixels | None = None  # the last line that was found to have light
        self._unlit: _Pixels | None = None  # the last line, if it had none

    @property
    def _darkest(self) -> float:
        return self._darkest_class * (self._light or 1)

    def is_out(self, line: np.ndarray, previous: np.ndarray | None) -> bool:
        """Return whether a `[cols, bands]` line of stored values lacks light.

        `previous` is the healthy line before it, if the brightness has dropped since.
        """
        pixels = self._pixels(line)
        if pixels is None or not self._has_brightness:
            return self._unlit is not None
        if previous is not None:
            self._lit = self._pixels(previous)
        light = measure_light(self._bands, pixels.spectra)
        is_dark = self._is_dark(pixels, light) or self._stays_dark(pixels)
        is_dark = is_dark and pixels.level(0.5) < SAME_GROUND * self._ground
        if is_dark or (previous is not None and self._is_same_ground_darker(pixels)):
            self._unlit = pixels
            return True
        self._unlit = None
        self._lit = pixels
        if light.is_telling:
            self._light = max(self._light, min(light.factor, 1))
        if pixels.level(0.95) >= self._darkest and pixels.level(0.2) < DIM * self._darkest:
            self._ground = pixels.level(0.2)
        return False

    def _pixels(self, line: np.ndarray) -> _Pixels | None:
        values, invalid = self._known.converted(line)
        cols = np.flatnonzero(~invalid)
        cols = cols[spread(len(cols), SAMPLED_COLS)]
        spectra = values[cols].astype(np.float64)
        brightness = np.sqrt(np.mean(spectra**2, axis=1))
        order = brightness.argsort()[np.count_nonzero(brightness == 0) :]
        return _Pixels(spectra[order], brightness[order], cols[order]) if len(order) else None

    def _is_dark(self, pixels: _Pixels, light: Light) -> bool:
        """Return whether no class, and no foreign material, would look like this in good light."""
        limit = RESTORED if self._unlit else DIM
        high = pixels.level(0.95) / self._darkest
        if high < BLACK or (high < 0.95 and self._has_faded(pixels.spectra)):
            return True
        brightest = pixels.spectra[len(pixels.spectra) * 7 // 8 :]
        is_noise = abs(brightest.mean()) < 0.3 * brightest.std()  # around 0, as references leave it
        if is_noise and self._bands.calibrated and not self._has_black_class:
            return True
        if light.familiar.mean() < 0.5:
            has_dropped = high < 1 and self._lit is not None and pixels.is_below(self._lit, limit)
            return (high < limit or has_dropped) and self._is_featureless(pixels.spectra)
        if not self._is_dim(light, limit):
            return False
        return high < limit or self._is_dim(measure_light(self._bands, brightest), limit)

    def _is_dim(self, light: Light, limit: float) -> bool:
        return light.excess > BEYOND and light.factor < limit * self._light

    def _stays_dark(self, pixels: _Pixels) -> bool:
        """Return whether the light has neither jumped up nor come back to what it was."""
        if self._unlit is None or self._lit is None:
            return False
        return pixels.is_below(self._lit, RESTORED) and not self._unlit.is_below(pixels, RESTORED)

    def _is_same_ground_darker(self, pixels: _Pixels) -> bool:
        """Return whether the last lit line's pieces and spectra go on, in far less light."""
        lit = self._lit
        if lit is None or not pixels.is_below(lit, DIM):
            return False
        _, own, theirs = np.intersect1d(pixels.cols, lit.cols, return_indices=True)
        if len(own) < 8 or lit.brightness[theirs].std() < 0.05 * lit.brightness.mean():
            return False
        across = _correlation(pixels.brightness[own], lit.brightness[theirs])
        return across > 0.5 and _correlation(pixels.spectra.mean(0), lit.spectra.mean(0)) > 0.97

    def _is_featureless(self, spectra: np.ndarray) -> bool:
        """Return whether dark pixels hold only noise, a dark frame, or a class under both."""
        mean = spectra.mean(0)
        if np.mean(mean**2) < 0.25 * np.mean(spectra**2):
            return True
        is_flat = mean.std() < FLAT * mean.mean() + 2 * _noise_of_mean(spectra)
        if is_flat and not self._bands.calibrated:
            return True
        return bool(self._light) and measure_light(self._bands, mean[None]).is_telling

    def _has_faded(self, spectra: np.ndarray) -> bool:
        """Return whether the last lit spectrum has shrunk towards the camera's dark level."""
        if self._lit is None or self._bands.calibrated:
            return False
        before = self._lit.spectra.mean(0) - self._lit.spectra.mean()
        now = spectra.mean(0) - spectra.mean()
        noise = _noise_of_mean(spectra)
        if before.std() <= 10 * noise:
            return False
        share = now @ before / (before @ before)
        residual = (now - share * before).std()
        return bool(share < DIM and residual < 0.3 * share * before.std() + 2 * noise)


def _noise_of_mean(spectra: np.ndarray) -> float:
    """Return the uncertainty of the mean spectrum's shape."""
    shapes = spectra - spectra.mean(1, keepdims=True)
    return float(np.sqrt(shapes.var(0).mean() / len(spectra)))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    return float(covariance / max(first.std() * second.std(), 1e-300))
