"""The task benchmark's baselines, on a scene whose classes differ only in texture."""

import numpy as np
import pytest

from benchmarks import task_baselines, tasks


def stripes_and_speckle(seed):
    """Two classes with the same two spectra in equal shares."""
    rng = np.random.default_rng(seed)
    ids = np.where(np.arange(48) < 24, 3, 7)[None].repeat(48, 0)
    is_bright = np.where(ids == 3, np.arange(48)[:, None] // 4 % 2, rng.integers(2, size=ids.shape))
    return np.array([[1, 2, 3], [3, 3, 1]])[is_bright] + rng.normal(0, 0.05, (48, 48, 3)), ids


def score(baseline):
    cube, ids = stripes_and_speckle(1)
    return tasks.macro_f1(baseline([stripes_and_speckle(0)], [cube]), [(cube, ids)])


@pytest.mark.parametrize("name", task_baselines.SPECTRAL)
def test_single_spectra_cannot_tell_textures_apart(name):
    assert score(task_baselines.SPECTRAL[name]) < 60


def test_the_texture_forest_tells_textures_apart():
    pytest.importorskip("skimage")
    assert score(task_baselines.texture_forest) > 90


def test_the_cnn_tells_textures_apart(monkeypatch):
    monkeypatch.setattr(task_baselines, "STEPS", 40)
    assert score(task_baselines.dilated_cnn) > 90
