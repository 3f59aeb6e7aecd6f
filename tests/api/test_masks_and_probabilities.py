"""`--mask` and `--probabilities`."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio

import elnas
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.opening import open_raster
from tests.helpers import UTM, cli, ids_of, refused, write_tiff
from tests.scene.products import ground_box, write_layer
from tests.toys import toy_scene

INFER = "infer scene.tif --engine model.onnx"
AREA = np.zeros((24, 30), bool)
AREA[4:12, 6:22] = True
COARSE = {"crs": UTM["crs"], "transform": UTM["transform"] * rasterio.Affine.scale(2)}
MASKS = {
    "area.tif": lambda name: write_tiff(name, AREA * np.uint8(255), **UTM),
    "coarse.tif": lambda name: write_tiff(name, AREA[::2, ::2] * np.uint8(4), **COARSE),
    "area.npy": lambda name: np.save(name, AREA),
    "area.gpkg": lambda name: write_layer(name, [ground_box(6, 4, 22, 12)], a=[1], b=[2]),
}


@pytest.fixture
def whole(toy):
    write_tiff("scene.tif", toy[0], **UTM)
    return elnas.load("model.onnx").predict("scene.tif")


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("invert", [False, True])
def test_masked_pixels_are_nodata_and_the_others_keep_their_class(whole, name, invert):
    MASKS[name](name)
    kept = invert != AREA
    cli(INFER, "-o m.tif --confidence --tile 5 --mask", name, "--invert-mask" if invert else "")
    assert np.array_equal(ids_of("m.tif"), np.where(kept, whole.astype(int), -1))
    assert np.array_equal(np.isnan(elnas.open("m.confidence.tif")[:, :, 0]), ~kept)
    summary = json.loads(Path("m.tif.json").read_text())
    assert summary["nodata"] == (~kept).sum()
    assert [c["pixels"] for c in summary["classes"]] == [
        (whole[kept] == i).sum() for i in (1, 3, 7)
    ]


def test_masked_clouds_do_not_count_as_novel(toy):
    cube = toy[0].copy()
    cube[AREA] = np.linspace(9000, 100, 12)
    np.save("cloudy.npy", cube)
    np.save("clouds.npy", AREA)
    command = "infer cloudy.npy --engine model.onnx --json --overwrite"
    shares = [
        cli(command, options)["maps"][0]["summary"]["novel_share"]
        for options in ("", "--mask clouds.npy --invert-mask")
    ]
    assert shares[1] < shares[0] - 0.1


def test_a_mask_in_python_may_be_an_array(whole):
    model = elnas.load("model.onnx")
    assert np.array_equal(model.predict("scene.tif", mask=AREA, invert_mask=True), whole * ~AREA)


def test_bad_masks_are_refused_and_a_mask_is_never_replaced(whole):
    np.save("none.npy", 0 * AREA)
    np.save("small.npy", AREA[1:])
    assert "--invert-mask" in refused(f"{INFER} --mask none.npy")
    assert "(23, 30)" in refused(f"{INFER} --mask small.npy")
    assert "without --mask" in refused(f"{INFER} --invert-mask")
    assert "input" in refused(f"{INFER} --mask none.npy -o none.npy --overwrite")


@pytest.mark.parametrize("suffix", ["tif", "img", "npy", "mat"])
def test_probabilities_have_a_band_for_each_class_and_go_with_their_map(suffix):
    cube, labels = toy_scene()
    model = elnas.fit(cube, labels, model="mkl", radius=2, max_per_class=10)
    model.save("model.onnx")
    cube[3, 4] = 0
    write_tiff("scene.tif", cube, **UTM)
    expected = model.predict(cube, probabilities=True, confidence=True)
    cli(INFER, f"-o m.{suffix} --probabilities --tile 7")
    with open_raster(f"m.probabilities.{suffix}", OpenHints("any")) as written:
        found = np.array(written.read())
    np.testing.assert_allclose(found, expected.probabilities, atol=1e-5)
    np.testing.assert_allclose(found.max(2), expected.confidence, atol=1e-4)
    assert np.isnan(found[3, 4]).all()
    if suffix == "tif":
        with rasterio.open("m.probabilities.tif") as file:
            assert file.descriptions == ("class 1", "class 3", "class 7")
            assert file.transform == UTM["transform"]
    cli(INFER, f"-o m.{suffix} --overwrite")
    assert not list(Path().glob("m.probabilities*"))
