import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from elnas.errors import ElnasError
from elnas.runtime.backends.onnx_runtime import CUDA, OrtBackend
from elnas.runtime.model.card import CARD_KEY
from tests.helpers import mapped, refused


def test_a_damaged_file_maps_right_or_is_refused(toy):
    whole, rng, clean, refusals = (
        Path("model.onnx").read_bytes(),
        np.random.default_rng(0),
        mapped(toy[0]),
        0,
    )
    for trial in range(120):
        content, place = bytearray(whole), rng.integers(len(whole))
        content[place] ^= 1 << rng.integers(8)
        Path("bad.onnx").write_bytes(content if trial % 2 else whole[:place])
        try:
            assert np.array_equal(mapped(toy[0], "bad.onnx"), clean)
        except ElnasError as error:
            refusals += "bad.onnx" in str(error)
    assert refusals > 110


def rewritten(change):
    model = onnx.load("model.onnx")
    change(model)
    onnx.save(model, "model.onnx")


def test_a_foreign_file_is_called_so(toy):
    rewritten(lambda model: model.ClearField("metadata_props"))
    assert "without a model card" in refused("infer scene.npy --engine model.onnx")


def test_a_newer_card_asks_for_an_upgrade(toy):
    def bump(model):
        (entry,) = (item for item in model.metadata_props if item.key == CARD_KEY)
        entry.value = json.dumps({**json.loads(entry.value), "version": 99})

    rewritten(bump)
    assert "version 99" in refused("infer scene.npy --engine model.onnx")


def test_a_file_that_another_tool_rewrote_still_opens(toy):
    clean = mapped(toy[0])
    rewritten(lambda model: setattr(model, "doc_string", "reviewed"))
    assert np.array_equal(mapped(toy[0]), clean)


@pytest.mark.skipif(CUDA in onnxruntime.get_available_providers(), reason="there is a provider")
def test_a_gpu_that_is_asked_for_must_be_there(toy):
    with pytest.raises(ElnasError, match="no CUDA provider"):
        OrtBackend(Path("model.onnx").read_bytes(), "model.onnx", cuda=True)
