"""A synthetic belt with discs on it, and a default model for it.

The belt and the three materials have the mean spectra of four classes of Indian Pines.
"""

from functools import cache
from pathlib import Path

import numpy as np

import elnas
from benchmarks import common

MATERIALS = (14, 2, 6, 16)  # Indian Pines' ids, the belt's first
RADII = (4, 10)  # of the pieces, in pixels
NOISE = 15  # counts
UNEVENNESS = 0.01  # of the detector's elements
TRAINING_SIDE = 96


@cache
def spectra(bands: int) -> np.ndarray:
    """Return each material's spectrum in so many evenly spaced bands."""
    cube, labels = (np.load(path) for path in common.scene_files("indian_pines"))
    chosen = np.linspace(0, cube.shape[2] - 1, bands).round().astype(int)
    return np.array([cube[labels == key].mean(0)[chosen] for key in MATERIALS], np.float32)


def scatter(rows: int, cols: int, pieces: int) -> np.ndarray:
    """Return the materials of a belt with so many pieces, of which no two touch."""
    rng = np.random.default_rng(0)
    side = 2 * RADII[1] + 4
    cells = [(top, left) for top in range(rows // side) for left in range(cols // side)]
    down, across = np.ogrid[:side, :side]
    distances = np.hypot(down - side // 2, across - side // 2)
    kinds = np.zeros((rows, cols), np.uint8)
    for top, left in side * rng.choice(cells, pieces, replace=False):
        is_inside = distances <= rng.uniform(*RADII)
        kinds[top : top + side, left : left + side][is_inside] = rng.integers(1, len(MATERIALS))
    return kinds


def capture(kinds: np.ndarray, bands: int, light: float = 1.0) -> np.ndarray:
    """Return uint16 lines of these materials in BIL order, `[rows, bands, cols]`."""
    rng = np.random.default_rng(0)
    gains = rng.normal(light, light * UNEVENNESS, (kinds.shape[1], bands)).astype(np.float32)
    lines = np.empty((len(kinds), bands, kinds.shape[1]), np.uint16)
    for line, materials in zip(lines, kinds, strict=True):
        noise = NOISE * rng.standard_normal(gains.shape, np.float32)
        line[...] = (spectra(bands)[materials] * gains + noise).clip(0).T
    return lines


def write_header(path: Path, cols: int, bands: int) -> Path:
    """Write the ENVI header of a `capture`."""
    fields = f"samples = {cols}\nlines = 1\nbands = {bands}\ninterleave = bil\n"
    path.write_text(f"ENVI\n{fields}data type = 12\nbyte order = 0\n")
    return path


def model_file(bands: int) -> Path:
    """Return the model that the conveyor guide's options give. It is trained if it is not there."""
    path = common.RUNS / "belts" / f"{bands}.onnx"
    if not path.exists():
        kinds = scatter(TRAINING_SIDE, TRAINING_SIDE, 16)
        elnas.fit(capture(kinds, bands).swapaxes(1, 2), kinds, background=0, radius=1).save(path)
    return path
