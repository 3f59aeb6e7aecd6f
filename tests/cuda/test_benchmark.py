"""`benchmarks.cuda` runs to its end, and its torch rival computes the same. No speed is judged."""

from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import cuda
from benchmarks.torch_layers import FusedLayers
from elnas.runtime.backends.agreement import synthetic_pixels
from elnas.runtime.backends.native.backend import NativeBackend
from tests.cuda.models import indian_pines_file
from tests.native.models import random_network, small_machine
from tests.runtime.test_tensorrt import install_fakes
from tests.toys import toy_model


@pytest.mark.parametrize("version", ["10.3", "11.4"])
def test_it_prints_every_ratio(version, monkeypatch, capsys):
    driver = install_fakes(version, monkeypatch)
    monkeypatch.setattr(cuda, "LINE_RATE", 20)
    cuda.main([str(toy_model(Path("model.onnx"))), "--rows", "6", "--cols", "40", "--rounds", "1"])
    printed = capsys.readouterr().out
    assert printed.count(": engine / ") == 3
    assert "(p50)" in printed
    assert driver.leaks == {}


def test_the_torch_rival_equals_the_native_engine():
    files = [random_network(seed).file for seed in range(4)]
    for file in (*files, small_machine("gaussian", 0.5, 1)[2], indian_pines_file()):
        bands = file.card.bands
        rim = 2 * file.card.radius
        pixels = synthetic_pixels(bands, (1, 3 + rim, 5 + rim, len(bands.used)))
        expected = NativeBackend(file).run(pixels, probabilities=True)
        _, _, novelty, shares = FusedLayers(file, "cpu")(torch.from_numpy(pixels))
        assert np.abs(shares.numpy() - expected["probabilities"]).max() < 1e-3
        assert np.allclose(novelty, expected["novelty"], rtol=1e-3, atol=1e-3)
