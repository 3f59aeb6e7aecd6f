"""An added offset or a little less light gives the right map, or advice that does."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.errors import ElnasError
from tests.helpers import UTM, cli, ids_of, refused, write_tiff

pytestmark = pytest.mark.trains

SPECTRA = np.array(  # of forest, crop, soil and water, as Sentinel-2 stores them
    [
        [250, 450, 250, 700, 2100, 2600, 2750, 2900, 1300, 550],
        [550, 850, 650, 1250, 2900, 3500, 3650, 3800, 2200, 1200],
        [1000, 1350, 1700, 1950, 2150, 2300, 2400, 2500, 3200, 2700],
        [450, 550, 350, 300, 220, 200, 180, 170, 120, 100],
    ]
)
RNG = np.random.default_rng(0)
TRUTH = np.kron(RNG.integers(1, 5, (5, 4)), np.ones((12, 12), np.uint8)).astype(np.uint8)
LIGHT = RNG.uniform(0.85, 1.15, (*TRUTH.shape, 1))
CUBE = (SPECTRA[TRUTH - 1] * LIGHT + RNG.normal(0, 20, (*TRUTH.shape, 10))).astype(np.uint16)
QUICK = {"model": "mkl", "radius": 0, "max_per_class": 60}


@pytest.fixture(scope="module")
def model():
    return elnas.fit(CUBE, TRUTH, **QUICK)


def mapped_as_advised(model, cube):
    try:
        return model.predict(cube)
    except ElnasError as error:
        advice = dict(re.findall(r"\b(scale|offset)=(\S+\d|\d)", str(error)))
        return model.predict(cube, **{name: float(value) for name, value in advice.items()})


def test_the_refusal_names_the_offset_and_that_mends_it(model):
    model.save("model.onnx")
    write_tiff("new.tif", CUBE + 1000, **UTM)
    assert refused("infer new.tif --engine model.onnx").strip().endswith(": --offset -1000")
    cli("infer new.tif --engine model.onnx -o map.tif --offset -1000")
    assert np.array_equal(ids_of("map.tif"), TRUTH)


@given(exponent=st.sampled_from([0, 0, -4, 0.3]), offset=st.floats(-300, 5000))
def test_any_offset_under_any_factor_gives_the_right_map_or_advice_that_does(
    model, exponent, offset
):
    cube = ((CUBE + offset) * 10.0**exponent).astype(np.float32)
    assert np.mean(mapped_as_advised(model, cube) == TRUTH) >= 0.75 + 0.14 * (offset >= 0)


@pytest.mark.parametrize("where", ["band", "file", "GDAL's own", "with a factor"])
def test_a_declared_offset_is_applied(model, where):
    with rasterio.open(write_tiff("new.tif", CUBE + 1000, **UTM), "r+") as file:
        if where == "band":
            for band in file.indexes:
                file.update_tags(band, BOA_ADD_OFFSET="-1000")
        elif where == "file":
            file.update_tags(RADIO_ADD_OFFSET="-1000")
        else:
            file.scales = [1 if where == "GDAL's own" else 1e-4] * 10
            file.offsets = [-1000 * file.scales[0]] * 10
    assert np.array_equal(mapped_as_advised(model, "new.tif"), TRUTH)
    assert np.array_equal(model.predict("new.tif", scale=1), TRUTH)


def test_a_stream_is_refused_like_its_file(model):
    with pytest.raises(ElnasError, match="offset=-1000"):
        list(model.stream(CUBE + 1000))


@pytest.fixture(scope="module", params=[[3, 2, 1], slice(None)], ids=["3 bands", "13 bands"])
def floods(request, reference):
    """A real Sentinel-2 patch, and a model of it."""
    scene = elnas.open(reference / "scenes/floods/Spain_7370579_S2Hand.tif")
    cube = scene.read()[:, :, request.param].astype(np.float32)
    return cube, elnas.fit(cube, reference / "tasks/floods_drawn_0/train_0.tif", **QUICK)


@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 1000), (1, 300), (0.85, 0), (0.7, 0), (1.2, 0), (1e-4, 0.1)]
)
def test_a_real_patch_is_never_wrong_in_silence(floods, factor, offset):
    cube, model = floods
    found = mapped_as_advised(model, cube * np.float32(factor) + np.float32(offset))
    assert np.mean(found == model.predict(cube)) >= 0.88


@pytest.mark.parametrize("side", [16, 64, 128])
def test_every_healthy_tile_is_mapped(floods, side):
    cube, model = floods
    whole = model.predict(cube)
    for top in range(0, 512, 128):
        for left in range(0, 512, 64):
            tile = slice(top, top + side), slice(left, left + side)
            assert np.array_equal(model.predict(cube[tile]), whole[tile])


def test_a_version_2_model_has_no_ground_and_takes_the_option():
    stored = Path(__file__).parents[1] / "stored" / "v2"
    model = elnas.load(stored / "model.onnx")
    found = model.predict(np.load(stored / "scene.npy") + 1000.0, offset=-1000)
    assert np.array_equal(found, np.load(stored / "map.npy"))
