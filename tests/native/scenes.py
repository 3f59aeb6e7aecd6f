"""Stored scenes of every type and layout, with holes, and their recipes."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from elnas.runtime.backends.base import spans
from elnas.runtime.mapping.sweeps import Sweeps
from elnas.scene.base import Grid, Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.values.calibration import Calibration
from elnas.scene.values.recipe import Recipe, make_recipe
from tests.toys import toy_scene

TYPES = [
    "u1",
    "i1",
    *(
        order + kind
        for order in "<>"
        for kind in ["u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
    ),
]
LAYOUTS = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1), "fortran": (2, 1, 0)}
COUNTS_A_STEP = 40  # of the toy scene's, so that its values fit every type
NODATA = 126
SATURATED = 127

seeds = st.integers(0, 10_000)
widths = st.integers(1, 20) | st.integers(21, 150)


class Stored(NamedTuple):
    scene: Excerpt
    recipe: Recipe


def laid_out(cube, layout, flipped=False):
    """Return the same `[rows, cols, bands]` values in another memory order."""
    order = LAYOUTS[layout]
    if flipped:
        return laid_out(cube[::-1, ::-1], layout)[::-1, ::-1]
    return np.ascontiguousarray(cube.transpose(order)).transpose(np.argsort(order))


def random_scene(seed, rows, cols, model, dtype, layout):
    """Return toy spectra for the bands `model`, among unused bands and with all kinds of holes."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    count = len(model.used) + rng.choice([0, 1, 7])
    used = np.sort(rng.permutation(count)[: len(model.used)])
    if rng.random() < 0.1:
        used = used[::-1]
    spectra = toy_scene(bands=len(used))[0].reshape(-1, len(used)) / COUNTS_A_STEP
    cube = rng.uniform(0, 120, (rows, cols, count))
    cube[:, :, used] = spectra[rng.integers(len(spectra), size=(rows, cols))].clip(0, 120)
    if rng.random() < 0.7:
        _make_holes(rng, cube, dtype)
    values = laid_out(cube.astype(dtype), layout, flipped=rng.random() < 0.1)

    scale = COUNTS_A_STEP * rng.uniform(0.98, 1.02, count)
    offset = rng.choice([0, -60]) * np.ones(count)
    meta = Metadata(Grid(rows, cols), count, dtype, (Path("scene"),), scale=scale, offset=offset)
    options = ReadOptions(
        nodata=NODATA if rng.random() < 0.5 else None,
        saturation=SATURATED if rng.random() < 0.5 else None,
    )
    calibration = _calibration(rng, cols, count) if rng.random() < 0.4 else None
    filled = rng.permutation(len(used))[: rng.choice([0, 0, 0, 1, len(used) // 2])].tolist()
    recipe = make_recipe(meta, options, calibration, used.tolist(), model, filled)
    return Stored(Excerpt(meta, values, 0, 0), recipe)


def swept(backend, stored, height, width):
    """Return all of a scene's outputs, from tiles of this size."""
    rows, cols = stored.scene.grid.shape
    found = backend.new_outputs((rows, cols), probabilities=True)
    with closing(Sweeps(backend, probabilities=True)) as sweeps:
        for down in spans(slice(0, rows), height):
            for across in spans(slice(0, cols), width):
                found.put((down, across), sweeps.map(*stored, down, across))
    return found


def _make_holes(rng, cube, dtype):
    def somewhere():
        return rng.integers(cube.shape[0]), rng.integers(cube.shape[1])

    cube[somewhere()] = 0
    cube[somewhere()] = 33
    cube[somewhere()] = rng.integers(2, size=cube.shape[2])  # below zero only with an offset
    markers = [NODATA, SATURATED]
    if dtype.kind != "u":
        cube[somewhere()] = -rng.uniform(1, 9, cube.shape[2])
    if dtype.kind == "f":
        markers += [np.nan, np.inf, -np.inf]
    for marker in markers:
        cube[somewhere()][rng.integers(cube.shape[2])] = marker


def _calibration(rng, cols, bands):
    gain = COUNTS_A_STEP * rng.uniform(0.9, 1.1, (cols, bands))
    offset = rng.uniform(-50, 50, (cols, bands))
    dead = np.zeros((cols, bands), bool)
    if cols > 2 and rng.random() < 0.6:
        dead = rng.random(dead.shape) < rng.choice([0.003, 0.1])
        dead[rng.integers(cols, size=rng.integers(3))] = True
        dead[1] = False
        gain[dead] = offset[dead] = 0
    return Calibration(gain.astype(np.float32), offset.astype(np.float32), dead)
