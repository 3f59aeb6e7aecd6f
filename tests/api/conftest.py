"""Models that are fitted once for all the API's tests."""

import pytest

import elnas
from tests.toys import toy_model, toy_scene

QUICK = {
    "nas": {"effort": 0.05, "ops": ["se"], "width": 16, "max_per_class": 40},
    "mkl": {"model": "mkl", "max_per_class": 20},
}
NAMES = {1: "corn", 3: "<b>soil</b> & [red]", 7: "=water"}


@pytest.fixture(scope="session")
def network():
    return elnas.fit(*toy_scene(), radius=1, class_names=NAMES, **QUICK["nas"])


@pytest.fixture(scope="session")
def machine():
    return elnas.fit(*toy_scene(), radius=1, class_names=NAMES, **QUICK["mkl"])


@pytest.fixture(scope="session")
def windowed(tmp_path_factory):
    """A model of radius 2 in which every pixel of the window counts."""
    return elnas.load(toy_model(tmp_path_factory.mktemp("windowed") / "model.onnx"))


@pytest.fixture(params=["network", "machine"])
def fitted(request):
    return request.getfixturevalue(request.param)
