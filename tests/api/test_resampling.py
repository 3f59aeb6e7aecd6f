"""Scenes from another sensor than the model's."""

from pathlib import Path

import numpy as np
import pytest
import spectral
from hypothesis import given
from hypothesis import strategies as st

import elnas
from elnas.runtime.backends.native.library import available_kernels
from elnas.scene.base import Grid, Metadata
from elnas.scene.options import ReadOptions
from elnas.scene.values.responses import Sensor, resampling_matrix
from tests.helpers import cli, ids_of, refused, write_envi
from tests.scene.products import listed

OWN = np.arange(450.0, 750, 6)
LABELS = np.tile(np.arange(18, dtype=np.uint8) // 6 + 1, (12, 1))
QUICK = {"model": "mkl", "radius": 1, "max_per_class": 20}


def spectrum(centres, fwhm=0.0, phase=0.0, period=90):
    """A wave, as Gaussian bands of this width measure it: they damp it by a known factor."""
    damping = np.exp(-2 * (np.pi * fwhm / 2.35482 / period) ** 2)
    return 3 + damping * np.sin(2 * np.pi * centres / period + phase)


def scene(name, centres, blank=(), extra=""):
    rng = np.random.default_rng(0)
    phases = (LABELS + rng.normal(0, 0.1, LABELS.shape))[:, :, None]
    cube = spectrum(centres, phase=phases) * rng.uniform(0.9, 1.1, phases.shape)
    cube += np.random.default_rng(len(centres)).normal(0, 0.01, cube.shape)
    cube[:, :, blank] = np.nan
    cube[0, 0] = np.nan
    return write_envi(name, cube.astype(np.float32), extra=listed("wavelength", centres) + extra)


@pytest.fixture
def model():
    fitted = elnas.fit(scene("own.img", OWN), LABELS, **QUICK)
    fitted.save("model.onnx")
    return fitted


@given(
    step=st.floats(1, 8), start=st.floats(380, 390), width=st.floats(8, 40), seed=st.integers(0, 9)
)
def test_gaussian_bands_measure_what_the_formula_says(step, start, width, seed):
    centres = np.random.default_rng(seed).permutation(np.arange(start, 830, step))
    source = Sensor(centres, np.full(len(centres), step))
    matrix = resampling_matrix(source, Sensor(OWN, np.full(len(OWN), width)))
    assert spectrum(centres, step) @ matrix == pytest.approx(spectrum(OWN, width), abs=1e-3)


def test_gaussian_resampling_is_within_two_percent_of_spectral_pythons():
    source = Sensor(np.arange(400.0, 800, 2), np.full(200, 2.0))
    target = Sensor(OWN, np.full(len(OWN), 10.0))
    theirs = spectral.BandResampler(source.wavelengths, OWN, source.fwhm, target.fwhm)
    values = spectrum(source.wavelengths)
    assert values @ resampling_matrix(source, target) == pytest.approx(theirs(values), rel=0.02)


def test_bands_that_nearly_coincide_do_not_amplify_noise():
    centres = np.concatenate([np.arange(440.0, 620, 10), np.arange(590.1, 760, 10)])
    assert np.linalg.norm(resampling_matrix(Sensor(centres), Sensor(OWN)), axis=0).max() < 1.1


@pytest.mark.parametrize("centres", [OWN + 2.5, np.arange(800.0, 400, -9.5)])
def test_another_sensor_is_refused_or_resampled_in_files_and_streams(model, centres):
    expected = model.predict("own.img")
    scene("other.img", centres)
    assert "--resample" in refused("infer other.img --engine model.onnx")
    cli("infer other.img --engine model.onnx --resample")
    assert np.array_equal(np.maximum(ids_of("other.map.tif"), 0), expected)
    lines = model.stream(elnas.open("other.img").read(), header="other.hdr", resample=True)
    assert np.array_equal(list(lines), expected)


def test_an_empty_band_is_bridged_and_a_gap_is_refused_with_its_wavelengths(model):
    expected = model.predict("own.img")
    assert np.array_equal(model.predict(scene("x.img", OWN + 2.5, [9]), resample=True), expected)
    scene("x.img", OWN[:-5] + 2.5, range(10, 16))
    message = refused("infer x.img --engine model.onnx --resample")
    assert "--drop-bands 516-540nm,726-744nm" in message
    narrower = elnas.fit("own.img", LABELS, drop_bands="516-540nm,726-744nm", **QUICK)
    assert (narrower.predict("x.img", resample=True) == expected).mean() > 0.98
    assert model.predict("x.img", resample=True, fill_bands=True)[1:].all()


def test_a_scene_without_wavelengths_is_mapped_with_a_warning_but_not_resampled(model, caplog):
    np.save("bare.npy", elnas.open("own.img").read())
    assert np.array_equal(model.predict("bare.npy"), model.predict("own.img"))
    assert caplog.text.count("no wavelengths to check") == 1
    assert "bare.npy has none" in refused("infer bare.npy --engine model.onnx --resample")


def test_a_list_may_mix_sensors():
    scene("a.img", OWN)
    scene("b.img", np.arange(501.0, 900, 7))
    np.save("labels.npy", LABELS)
    Path("list.csv").write_text("scene,labels\na.img,labels.npy\nb.img,labels.npy\n")
    command = "run list.csv -o out --model mkl --radius 0 --max-per-class 20 --workers 1 --folds 2"
    assert "--resample" in refused(command)
    metrics = cli(command, "--resample --json")
    assert len(metrics["cross_validation"]["folds"]) == 2
    assert cli("info out/model.onnx --json")["wavelengths_nm"] == [498, 744]
    assert np.array_equal(ids_of("out/maps/b.tif")[1:], LABELS[1:])


def test_bands_are_dropped_by_number_and_by_wavelength():
    meta = Metadata(Grid(1, 1), len(OWN), np.dtype("f4"), (Path("x"),), OWN)
    options = ReadOptions(drop_bands="1, 460-470nm, 0.5-0.505 um, 601nm, 2000nm")
    assert options.dropped_in(meta) == {0, 2, 3, 9, 25}


@pytest.mark.skipif(not available_kernels(), reason="the native engine is not built")
@pytest.mark.parametrize("family", ["network", "machine"])
@pytest.mark.parametrize("empty", [(), range(30, 45)])
def test_the_native_engine_folds_the_matrix_in_and_gives_the_same_scores(family, empty):
    options = QUICK if family == "machine" else {"radius": 1, "effort": 0.05, "max_per_class": 20}
    elnas.fit(scene("own.img", OWN), LABELS, **options).save("model.onnx")
    scene("other.img", np.arange(440.0, 760, 4), empty)
    asked = {"fill_bands": True, "resample": True, "confidence": True, "novelty": True}
    expected = elnas.load("model.onnx", backend="onnxruntime").predict("other.img", **asked)
    found = elnas.load("model.onnx", backend="native").predict("other.img", **asked)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)
