"""Fill is nodata in files, streams and training, unless the data is centred or it was labelled."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

from elnas.runtime.backends.onnx_runtime import OrtBackend
from elnas.runtime.mapper import Mapper
from elnas.runtime.streaming import classify_lines
from elnas.scene.opening import open_scene
from elnas.scene.options import ReadOptions
from elnas.scene.sampling.patches import LabelledPixels, read_training_windows
from tests.helpers import QUICK_RUN, UTM, cli, ids_of, mapped, write_envi, write_tiff
from tests.toys import toy_model, toy_samples, toy_scene

BORDER = np.add.outer(np.arange(24), 2 * np.arange(30)) < 16  # slanted, over the first class only
FILLS = {"zeros": 0, "marker": -9999, "ceiling": 65535, "negative": -np.linspace(5, 400, 12)}


def with_border(cube, fill):
    return np.where(BORDER[:, :, None], fill, cube).astype(np.float32)


@pytest.mark.parametrize("fill", FILLS)
def test_a_border_is_nodata_and_in_no_area(toy, fill):
    np.save("x.npy", with_border(toy[0], FILLS[fill]))
    summary = cli("infer x.npy --engine model.onnx --unknown --json")["maps"][0]["summary"]
    assert np.array_equal(ids_of("x.map.tif") < 0, BORDER)
    assert summary["nodata"] == BORDER.sum()


@given(fill=st.sampled_from(list(FILLS)), tile=st.integers(1, 30), batch=st.integers(1, 9))
def test_any_tile_and_a_stream_give_the_map_of_declared_nodata(toy, fill, tile, batch):
    cube = with_border(toy[0], FILLS[fill])
    expected = mapped(with_border(toy[0], np.nan))
    assert np.array_equal(mapped(cube, tile=tile), expected)
    with Mapper(OrtBackend(Path("model.onnx").read_bytes(), "model.onnx")) as mapper:
        lines = classify_lines(mapper, cube, open_scene(cube).meta, batch=batch)
        assert np.array_equal(list(lines), expected)


def test_a_dead_camera_is_nodata_under_calibration(toy):
    bands = toy_samples().bands.model_copy(update={"calibrated": True})
    toy_model(Path("calibrated.onnx"), bands_used=bands)
    write_envi("dark.img", np.full((2, 30, 12), 100, np.uint16))
    write_envi("white.img", np.full((2, 30, 12), 101, np.uint16))
    raw = toy[0] + 100
    raw[10:] = 0
    found = mapped(raw, "calibrated.onnx", ReadOptions(dark="dark.hdr", white="white.hdr"))
    assert found[:10].all()
    assert not found[10:].any()


def test_packed_values_below_zero_are_measurements(toy):
    offsets = "data offset values = {" + ", ".join(["9000"] * 12) + "}\n"
    packed = write_envi("x.img", toy[0].astype(np.int16) - 9000, extra=offsets)
    assert np.array_equal(mapped(packed), mapped(toy[0]))


def with_alpha(cube):
    write_tiff("x.tif", cube, **UTM)
    with rasterio.open("x.tif", "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], ColorInterp.alpha]


def test_an_alpha_band_is_a_mask(toy):
    with_alpha(np.dstack([toy[0], np.where(BORDER, 0, 65535).astype(np.uint16)]))
    assert cli("info x.tif --json")["bands"] == 12
    assert np.array_equal(mapped(Path("x.tif")), mapped(with_border(toy[0], np.nan)))


def test_a_measured_band_that_gdal_calls_alpha_stays_a_band(toy):
    write_tiff("x.tif", (toy[0][:, :, :4] // 20).astype(np.uint8), **UTM)
    assert cli("info x.tif --json")["bands"] == 4


def test_a_mask_over_whole_numbers_is_nodata(toy):
    with rasterio.open(write_tiff("x.tif", toy[0], **UTM), "r+") as file:
        file.write_mask(~BORDER)
    assert np.array_equal(mapped(Path("x.tif")) == 0, BORDER)


def test_the_reference_alpha_scene_has_24_bands_and_a_clear_border(reference):
    with open_scene(reference / "faults/geotiff_alpha_band/scene.tif") as scene:
        assert scene.shape == (96, 72, 24)
        assert np.isnan(scene.read()).all((0, 2)).sum() == 24


def training_windows(cube, labels):
    places = np.argwhere(labels > 0)
    pick = LabelledPixels(cube, ReadOptions(), labels.shape, places, labels[labels > 0])
    return read_training_windows([pick], 1)


@pytest.mark.parametrize("fill", FILLS)
def test_labels_that_overlap_a_border_train_as_if_it_were_declared(fill):
    cube, labels = toy_scene()
    windows, bands = training_windows(with_border(cube, FILLS[fill]), labels)
    declared_windows, declared_bands = training_windows(with_border(cube, np.nan), labels)
    assert len(windows) == (~BORDER).sum()
    assert np.array_equal(windows.values, declared_windows.values)
    assert bands == declared_bands


def test_a_class_that_a_border_buries_does_not_become_the_fill():
    cube, labels = toy_scene()
    labels = labels.copy()
    labels[:2, :2] = 9
    windows, _ = training_windows(with_border(cube, 0), labels)
    assert 9 not in windows.targets


@pytest.mark.parametrize(("label", "option"), [(9, ""), (0, "--background 0")])
@pytest.mark.trains
def test_labelled_zeros_are_a_class_and_other_fill_is_not(label, option):
    cube, labels = toy_scene()
    np.save("x.npy", with_border(cube, 0))
    np.save("y.npy", np.where(BORDER, label, labels))
    cli("run x.npy y.npy -o out", QUICK_RUN, option)
    assert (mapped(with_border(cube, 0), "out/model.onnx")[BORDER] == label).mean() > 0.9
    write_tiff("z.tif", with_border(cube, -9999))
    assert (
        cli("infer z.tif --engine out/model.onnx -o z.npy --json")["maps"][0]["summary"]["nodata"]
        == BORDER.sum()
    )


@pytest.mark.parametrize("shift", ["mean", "decibels"])
def test_centred_data_has_no_fill(shift):
    cube, labels = toy_scene()
    cube = cube - (cube.mean((0, 1)) if shift == "mean" else 9000.0)
    windows, bands = training_windows(cube, labels)
    assert (len(windows), bands.fill_kinds) == (labels.size, ())
    assert bands.model_copy(update={"fill": None}).fill_kinds == ()  # as in a version 1 card
