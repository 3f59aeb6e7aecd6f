"""Test vectors, read as a port would read them, and engines checked without ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from elnas.errors import ElnasError
from elnas.pipeline.engines import read_card
from elnas.runtime.backends import onnx_runtime_library
from elnas.runtime.backends.base import Prediction
from elnas.runtime.backends.checking import compare
from tests.helpers import cli, refused
from tests.runtime.test_tensorrt import install_fakes
from tests.toys import toy_model


def read_vectors(folder="vectors"):
    index = json.loads(Path(folder, "vectors.json").read_text())
    tensors = {
        item["name"]: np.fromfile(Path(folder, item["file"]), item["dtype"]).reshape(item["shape"])
        for item in index["inputs"] + index["outputs"]
    }
    return index, tensors


@pytest.mark.parametrize("mode", ["dense", "patch"])
@pytest.mark.parametrize("scene", ["", "--scene scene.npy"])
def test_another_runtime_gets_the_expected_outputs(toy, mode, scene):
    toy_model(Path("model.onnx"), mode=mode)
    assert cli("export model.onnx --test-vectors vectors --json", scene)["engine"] is None
    index, tensors = read_vectors()
    pixels = tensors.pop("pixels")
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    classes, confidence, novelty = session.run(list(tensors), {"pixels": pixels})
    assert (classes == tensors["classes"]).mean() >= index["least_same_class"]
    assert np.abs(confidence - tensors["confidence"]).mean() <= index["most_confidence_gap"]
    assert np.allclose(novelty, tensors["novelty"], rtol=1e-3, atol=1e-3)
    assert set(np.take(index["class_ids"], classes).ravel()) == {1, 3, 7}
    assert (np.clip(pixels.shape, index["min_shape"], index["max_shape"]) == pixels.shape).all()
    assert index["pixels_from"] == ("scene" if scene else "synthetic")
    assert np.isin(pixels, toy[0]).all() == bool(scene)


def test_vectors_replace_nothing_unasked(toy):
    cli("export model.onnx --test-vectors vectors")
    assert "--overwrite" in refused("export model.onnx --test-vectors vectors")
    assert "not a writable folder" in refused("export model.onnx --test-vectors scene.npy")
    cli("export model.onnx --test-vectors vectors --overwrite")


def test_vectors_come_with_a_new_engine_and_leave_a_built_one(toy, monkeypatch):
    fake = install_fakes("10.3", monkeypatch)
    assert cli("export model.onnx --test-vectors first --json")["engine"] == "model.trt"
    cli("export model.onnx --test-vectors second")
    assert fake.tensorrt.builds == 1
    assert Path("first/classes.raw").read_bytes() == Path("second/classes.raw").read_bytes()


def test_an_engine_is_built_checked_and_run_without_onnx_runtime(toy, monkeypatch, caplog):
    install_fakes("10.3", monkeypatch)
    monkeypatch.setattr(onnx_runtime_library, "load", lambda: pytest.fail("it would abort"))
    cli("export model.onnx")
    assert "agrees with the native engine" in caplog.text
    assert "on synthetic pixels only" in caplog.text
    card = Path("model.trt.json")
    card.write_text(card.read_text().replace('"checked": true', '"checked": false'))
    cli("infer scene.npy --engine model.trt")


def test_an_int8_engine_may_saturate_on_novel_pixels_but_not_err_on_others(toy):
    card = read_card(Path("model.onnx")).model_copy(update={"precision": "int8"})
    classes = np.arange(3000, dtype=np.int32) % 3
    novelty = np.linspace(0, 1.5, 3000)

    def with_wrong(pixels, novelty):
        expected = Prediction(classes, np.full(3000, 0.9), novelty)
        found = expected._replace(classes=np.where(pixels, (classes + 1) % 3, classes))
        return compare(expected, found, card, "It")

    assert with_wrong(novelty > 1, novelty).overall == 1
    for offset in (0, 10):  # also where every pixel is novel
        with pytest.raises(ElnasError, match="outside the int8 tolerance"):
            with_wrong(novelty < 0.1, novelty + offset)
