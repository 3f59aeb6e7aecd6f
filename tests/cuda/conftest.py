import pytest

from elnas.errors import ElnasError
from elnas.runtime.backends.cuda.toolchain import Toolchain
from tests.cuda.fake_driver import FakeDriver
from tests.native.conftest import built  # noqa: F401 (the native engine is the reference)


@pytest.fixture
def fake(monkeypatch):
    """The driver's double, as a discrete GPU. Whatever a test leaves allocated fails it."""
    driver = FakeDriver().install(monkeypatch)
    yield driver
    assert driver.leaks == {}


@pytest.fixture(params=["discrete", "integrated", pytest.param("real", marks=pytest.mark.gpu)])
def toolchain(request):
    """Both kinds of GPU on the double, and with `-m gpu` the real one."""
    if request.param != "real":
        request.getfixturevalue("fake").is_integrated = request.param == "integrated"
    try:
        return Toolchain.find()
    except ElnasError as error:
        pytest.skip(str(error))
