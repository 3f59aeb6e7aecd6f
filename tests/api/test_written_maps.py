"""`Model.predict` with `output` writes what `elnas infer` writes."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import elnas
from elnas import ElnasError
from tests.helpers import UTM, cli, ids_of, write_envi, write_tiff
from tests.toys import toy_model, toy_scene

CUBE = toy_scene()[0]
LAYERS = {"confidence": True, "novelty": True, "probabilities": True, "png": True}


@pytest.fixture
def model():
    write_tiff("scene.tif", CUBE, **UTM)
    return elnas.load(toy_model(Path("model.onnx")))


def contents(folder="."):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("suffix", ["tif", "img", "npy"])
def test_the_files_equal_the_commands_byte_for_byte(model, suffix):
    np.save("mask.npy", CUBE[..., 0] % 5 > 0)
    flags = "--confidence --novelty --probabilities --png --min-confidence 0.9 --mask mask.npy"
    cli(f"infer scene.tif --engine model.onnx -o cli/m.{suffix} {flags}")
    options = {"min_confidence": 0.9, "mask": "mask.npy", **LAYERS}
    summary = model.predict("scene.tif", output=f"path/m.{suffix}", **options)
    with elnas.open("scene.tif") as scene:
        model.predict(scene, output=Path(f"open/m.{suffix}"), **options)
    assert len(contents("cli")) >= 6
    assert contents("path") == contents("open") == contents("cli")
    assert json.loads(summary.as_text()) == json.loads(Path(f"cli/m.{suffix}.json").read_text())


def test_an_array_is_written_and_counted(model):
    summary = model.predict(CUBE, output="m.tif", mask=CUBE[..., 0] % 5 > 0)
    ids = model.predict(CUBE, mask=CUBE[..., 0] % 5 > 0)
    assert np.array_equal(ids_of("m.tif").clip(0), ids)
    counts = [summary.nodata, *(item.pixels for item in summary.classes)]
    assert counts == np.unique(ids, return_counts=True)[1].tolist()


def test_an_existing_map_is_replaced_only_on_request_and_with_its_layers(model):
    model.predict("scene.tif", output="m.tif", confidence=True)
    before = contents()
    with pytest.raises(ElnasError, match=r"m\.tif exists. Pass overwrite=True"):
        model.predict(CUBE[:9], output="m.tif")
    with pytest.raises(ElnasError, match="bands"):
        model.predict(CUBE[..., :5], output="m.tif", overwrite=True)
    assert contents() == before
    assert model.predict(CUBE[:9], output="m.tif", overwrite=True).rows == 9
    assert not Path("m.confidence.tif").exists()


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        ("scene.tif", {"output": "scene.tif"}, "is an input"),
        ("x.raw", {"output": "x.img"}, r"x\.hdr is an input"),
        (CUBE, {"output": "mask.npy", "mask": "mask.npy"}, "is an input"),
        (CUBE, {"output": "mask.npy", "dark": "mask.npy", "white": "x.raw"}, "is an input"),
        (CUBE, {"output": "m.jpg"}, "the suffix names the format"),
        (CUBE, {"output": True}, "`output` must be a path"),
        (CUBE, {"png": True}, "`png` have no effect without `output`"),
    ],
)
def test_a_refusal_changes_no_file(model, scene, options, message):
    write_envi("x.raw", CUBE)
    np.save("mask.npy", CUBE[..., 0])
    before = contents()
    with pytest.raises(ElnasError, match=message):
        model.predict(scene, overwrite=True, **options)
    assert contents() == before


def test_the_layers_are_never_held_whole(model):
    cube = np.tile(CUBE, (400, 4, 1))
    model.predict(CUBE, output="imports.tif")
    tracemalloc.start()
    model.predict(cube, output="m.tif", probabilities=True, tile=128)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube[..., :3].size * 4 / 2
