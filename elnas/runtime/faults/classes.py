"""What a model's card says that lines should look like."""

from typing import NamedTuple

import numpy as np

from elnas.scene.schema import Bands
from elnas.scene.values.binding import Binding
from elnas.scene.values.conversion import convert
from elnas.scene.values.light import levels_of

SPREADS = 2.0  # of a class's own angle, within which a spectrum has its shape


class KnownClasses(NamedTuple):
    """A model's bands, with their link to a stream's lines."""

    binding: Binding
    bands: Bands

    def converted(self, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a line in the model's units, and which of its pixels are nodata."""
        recipe = self.binding.recipe
        values = np.empty((1, len(line), len(recipe.model_means)), np.float32)
        invalid = convert(recipe, line[None], slice(0, len(line)), values)
        return values[0], invalid[0]

    def class_angle(self, line: np.ndarray, col: int) -> float:
        """Return a pixel's angle to the nearest class whose shape it has, or else infinity."""
        values, invalid = self.converted(line)
        levels = levels_of(self.bands)
        groups = np.array_split(values[col], len(levels[0].shape))
        shape = np.array([group.mean(dtype=float) for group in groups])
        angles = ((angle_between(shape, np.array(level.shape)), level.angle) for level in levels)
        near = [angle for angle, spread in angles if angle <= SPREADS * spread + 1e-3]
        return min(near) if near and not invalid[col] else np.inf


def angle_between(first: np.ndarray, second: np.ndarray) -> float:
    """Return the angle between two spectra, in radians."""
    lengths = max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-300)
    return float(np.arccos(np.clip(first @ second / lengths, -1, 1)))
