"""Files that a release wrote, from a synthetic scene. They are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli


@pytest.fixture(autouse=True, params=["v1", "v2", "v3", "v3_dilated"])
def stored(request):
    shutil.copytree(Path(__file__).with_name(request.param), ".", dirs_exist_ok=True)


@pytest.mark.parametrize("model", ["model.pt", "model.onnx"])
def test_a_stored_model_gives_its_map(model):
    cli("infer scene.npy -o now.npy --confidence --engine", model)
    assert np.allclose(np.load("now.confidence.npy"), np.load("map.confidence.npy"), atol=1e-4)
    assert np.array_equal(np.load("now.npy"), np.load("map.npy"))


def test_a_stored_genotype_trains_on_a_stored_split():
    cli(
        "train scene.npy labels.npy --split split.tif --genotype genotype.json",
        "-o now.pt --effort 0.01",
    )
    now, then = (cli("info --json", name) for name in ("now.pt", "model.pt"))
    assert now["parameters"] == then["parameters"]
    assert now["provenance"]["split_hash"] == then["provenance"]["split_hash"]
