import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.toys import toy_model, toy_scene

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real scenes, frozen splits and format samples."""
    folder = os.environ.get("ELNAS_REFERENCE_DATA")
    if not folder:
        pytest.skip("ELNAS_REFERENCE_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own folder and cache, and no TensorRT unless it asks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("ELNAS_TENSORRT", "none")


@pytest.fixture
def toy():
    """`scene.npy`, `labels.npy` and `model.onnx` in the working folder; gives cube and labels."""
    cube, labels = toy_scene()
    np.save("scene.npy", cube)
    np.save("labels.npy", labels)
    toy_model(Path("model.onnx"))
    return cube, labels
