"""A scene in which only shape tells two classes apart."""

import numpy as np

from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset

CELL = 24
SPECTRA = np.array([[900.0, 1400, 1100], [1500, 1000, 2600]])


def discs_and_bars(seed, cells=6):
    """Soil (1), with discs (2) and thin bars (3) of one material. Gives the cube and the truth."""
    rng = np.random.default_rng(seed)
    truth = np.ones((cells * CELL, cells * CELL), np.uint8)
    for row, col in np.ndindex(cells, cells):
        down, across = np.indices((CELL, CELL)) - CELL // 2 - rng.integers(-2, 3, (2, 1, 1))
        angle = rng.uniform(0, np.pi)
        aside = np.abs(np.cos(angle) * down + np.sin(angle) * across)
        distance = np.hypot(down, across)
        is_disc = (row + col) % 2
        inside = distance < 7 if is_disc else (aside < 2.5) & (distance < 10)
        truth[row * CELL : (row + 1) * CELL, col * CELL : (col + 1) * CELL][inside] = 3 - is_disc
    cube = SPECTRA[(truth > 1).astype(int)] + rng.normal(0, 40, (*truth.shape, 3))
    return cube.astype(np.float32), truth


def samples_of(cube, labels, split=None, radius=None):
    return load_dataset(Sources(scene=cube, labels=labels, split=split), radius).samples()
