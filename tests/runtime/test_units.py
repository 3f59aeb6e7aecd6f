"""Any factor on a scene's values gives the right map, or a refusal whose advice works."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elnas.errors import ElnasError
from elnas.scene.options import ReadOptions
from tests.helpers import QUICK_RUN, cli, mapped, refused
from tests.toys import toy_scene

CUBE, LABELS = toy_scene()
LAKE = CUBE * np.where(LABELS == 7, 0.02, 1)[:, :, None]  # one class is as dark as water
TRAININGS = {
    "normalising": (CUBE, ""),
    "keeping brightness": (CUBE, "--keep-brightness"),
    "three bands": (CUBE[:, :, :3], ""),
    "centred": (CUBE - CUBE.mean((0, 1)), ""),
    "with a lake": (LAKE, "--keep-brightness"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    np.save(folder / "y.npy", LABELS)
    for index, (cube, options) in enumerate(TRAININGS.values()):
        np.save(folder / "x.npy", cube)
        cli(
            "run", folder / "x.npy", folder / "y.npy", "-o", folder / str(index), QUICK_RUN, options
        )
    return {name: folder / str(index) / "model.onnx" for index, name in enumerate(TRAININGS)}


def check_right_or_refused(cube, model, factor):
    scaled = cube * np.float32(factor)
    try:
        found = mapped(scaled, model, threads=1)
    except ElnasError as error:
        advised = float(re.search(r"trained on .* --scale (\S+)$", str(error))[1])
        found = mapped(scaled, model, ReadOptions(scale=advised), threads=1)
    assert (found == mapped(cube, model, threads=1)).mean() >= 0.85


@pytest.mark.parametrize("name", TRAININGS)
@given(exponent=st.floats(-5, 5) | st.floats(-1, 1))
@pytest.mark.trains
def test_any_factor_gives_the_right_map_or_advice_that_does(models, name, exponent):
    check_right_or_refused(TRAININGS[name][0], models[name], 10**exponent)


@pytest.mark.parametrize("factor", [1 / 250, 1 / 100, 1 / 60, 1 / 20, 0.2, 3, 20])
def test_a_version_1_network_has_no_gap(factor):
    stored = Path(__file__).parents[1] / "stored" / "v1"
    check_right_or_refused(np.load(stored / "scene.npy"), stored / "model.onnx", factor)


@pytest.mark.parametrize("factor", [0.1, 0.7, 1.3, 3])
@pytest.mark.trains
def test_other_light_is_mapped_by_a_model_that_tolerates_it(models, factor):
    assert (mapped(CUBE * np.float32(factor), models["normalising"]) == LABELS).mean() > 0.9


@pytest.mark.trains
def test_a_tile_of_the_darkest_class_is_mapped_and_land_as_dark_is_not(models):
    assert (mapped(LAKE[:, 22:], models["with a lake"]) == 7).all()
    with pytest.raises(ElnasError, match="--scale"):
        mapped(LAKE[:, :18] * 0.02, models["with a lake"])


@pytest.mark.parametrize("light", [0.05, 6])
@pytest.mark.trains
def test_a_scene_that_is_half_under_cloud_or_shadow_is_mapped(models, light):
    cube = CUBE * np.where(np.arange(24) < 12, light, 1)[:, None, None]
    assert (mapped(cube, models["keeping brightness"])[14:] == LABELS[14:]).mean() > 0.9


@pytest.mark.trains
def test_a_scale_of_1_affirms_the_units(models):
    model = models["keeping brightness"]
    np.save("x.npy", CUBE * 0.2)
    assert "--scale" in refused(f"infer x.npy --engine {model}")
    assert mapped(CUBE * 0.2, model, ReadOptions(scale=1)).all()


@pytest.mark.trains
def test_a_band_that_training_saw_clipped_is_not_empty():
    cube = CUBE.copy()
    cube[:, :10, 0] = 0
    np.save("x.npy", cube)
    np.save("y.npy", LABELS)
    cli("run x.npy y.npy -o out", QUICK_RUN)
    chip = cube[:, :10].copy()
    assert (mapped(chip, "out/model.onnx") == 1).all()
    chip[:, :, 5] = 0
    with pytest.raises(ElnasError, match=r"here: 6\. "):
        mapped(chip, "out/model.onnx")


@pytest.mark.trains
def test_a_band_that_is_as_dark_as_its_neighbours_is_not_empty(models):
    lake = LAKE[:, 22:].copy()
    lake[:, :, 5] = 0
    assert (mapped(lake, models["with a lake"]) == 7).all()


def test_export_does_not_advise_an_option_that_it_lacks(toy):
    toy[0][:, :, 3] = 0
    np.save("x.npy", toy[0])
    message = refused("export model.onnx --fp16 --scene x.npy")
    assert "--drop-bands 4" in message
    assert "--fill-bands" not in message
