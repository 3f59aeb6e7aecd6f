from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elnas.runtime.backends.native.source import Reader, TileReader
from elnas.runtime.mapping.sweeps import read_lines
from elnas.scene.base import Grid, Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.regions import Excerpt
from elnas.scene.schema import FILL_KINDS, Bands
from elnas.scene.values.calibration import Calibration
from elnas.scene.values.conversion import fill_window, reflect
from elnas.scene.values.recipe import Recipe, make_recipe
from tests.native.scenes import LAYOUTS, TYPES, laid_out, random_scene, seeds, widths


def model_bands(count, fill=()):
    statistics = {"means": range(100, 100 + count), "deviations": [50] * count}
    return Bands(count=count, used=range(count), low=1, high=4000, fill=fill, **statistics)


def both_ways(kernels, scene, recipe, top, left, shape):
    """Return the values and the invalid pixels of a window, by NumPy and by the C code."""
    expected, found = np.empty((2, *shape, len(recipe.means)), np.float32)
    reader = TileReader(recipe, reflect(left, left + shape[1], scene.grid.cols), kernels)
    invalid = reader.read(*read_lines(scene, top, top + shape[0], reader.window), found)
    return (expected, fill_window(scene, recipe, top, left, expected)), (found, invalid)


@settings(max_examples=80)
@given(
    seed=seeds,
    rows=st.integers(1, 4),
    cols=widths,
    bands=st.sampled_from([3, 8, 19, 45]),
    fill=st.sets(st.sampled_from(FILL_KINDS)),
    dtype=st.sampled_from(TYPES),
    layout=st.sampled_from(list(LAYOUTS)),
    radius=st.integers(0, 5),
)
def test_a_window_equals_numpys(kernels, seed, rows, cols, bands, fill, dtype, layout, radius):
    stored = random_scene(seed, rows, cols, model_bands(bands, sorted(fill)), dtype, layout)
    first = seed % cols if seed % 2 else 0
    shape = rows + 2 * radius, cols - first + 2 * radius
    expected, found = both_ways(kernels, *stored, -radius, first - radius, shape)
    assert np.array_equal(found[1], expected[1])
    assert np.allclose(found[0], expected[0], rtol=1e-6, atol=1e-3)  # fewer roundings


@pytest.mark.parametrize("dtype", [*TYPES, "?", "g"])
def test_any_bits_of_a_type_are_read_exactly(kernels, dtype):
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(0)
    shape = 2, 70, 17
    if dtype.char in "?g":
        cube = rng.integers(2, size=shape).astype(dtype)
    else:  # one byte off, as after a header of odd length
        cube = np.frombuffer(rng.bytes(1 + np.prod(shape) * dtype.itemsize), dtype, offset=1)
    cube = cube.reshape(shape)
    if dtype.kind == "f" and dtype.itemsize in (4, 8):  # else nearly every pixel has a marker
        with np.errstate(invalid="ignore"):
            cube = np.where(np.abs(cube) < 1e14, cube, 0.1).astype(dtype)
    meta = Metadata(Grid(*shape[:2]), shape[2], dtype, (Path("scene"),))
    recipe = make_recipe(meta, ReadOptions(), None, range(shape[2]), model_bands(shape[2]))
    for values in (cube, laid_out(cube, "bil"), laid_out(cube, "fortran")):
        expected, found = both_ways(kernels, Excerpt(meta, values, 0, 0), recipe, 0, 0, shape[:2])
        assert np.array_equal(found[0], expected[0])
        assert np.array_equal(found[1], expected[1])


def test_arrays_that_do_not_fit_are_refused(kernels):
    recipe = Recipe.of_model_values(np.zeros(4, np.float32))
    reader = Reader(recipe, np.arange(kernels.block), kernels.block)
    stored = np.ones((2, kernels.block, 4), np.uint16)
    outputs = np.empty(stored.shape, np.float32), np.empty(stored.shape[:2], bool)
    arrays = *reader.source(stored, np.arange(2)), outputs[0][0].copy(), *outputs
    kernels.run("convert", arrays)
    assert (outputs[0] == 1).all()
    for index, array in enumerate(arrays):
        wrong = [array.astype(np.complex64), array[..., :-1]]
        for change in wrong if array.size else ():
            with pytest.raises(ValueError, match="expected"):
                kernels.run("convert", (*arrays[:index], change, *arrays[index + 1 :]))
    with pytest.raises(ValueError, match="that many arrays"):
        kernels.run("classify", arrays)


def test_holes_are_repaired_from_live_elements_only(kernels):
    """Straight spectra come back, though a dead element lies beside an empty band."""
    cube = np.arange(100.0, 108) + np.arange(5.0)[None, :, None]
    stored = cube.copy()
    dead = np.zeros((5, 8), bool)
    dead[0, 3] = dead[2] = True
    stored[:, dead] = stored[:, :, 4] = np.nan
    meta = Metadata(Grid(1, 5), 8, stored.dtype, (Path("scene"),))
    calibration = Calibration(np.float32(~dead), np.zeros((5, 8), np.float32), dead)
    recipe = make_recipe(meta, ReadOptions(), calibration, range(8), model_bands(8), filled=[4])
    for values, invalid in both_ways(kernels, Excerpt(meta, stored, 0, 0), recipe, 0, 0, (1, 5)):
        assert np.allclose(values, cube)
        assert not invalid.any()
    stored[0, 3, 0] = np.nan  # which the dead column beside it is blended from
    for _, invalid in both_ways(kernels, Excerpt(meta, stored, 0, 0), recipe, 0, 0, (1, 5)):
        assert invalid.tolist() == [[False, False, True, True, False]]
