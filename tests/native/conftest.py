import os

import pytest

from elnas.runtime.backends.native.library import available_kernels
from tests.native.drivers import FOLDER, Driver

OWN = [pytest.param(kernels, id=kernels.name) for kernels in available_kernels()]

# A driver's build and its instruction set. "wide" has AVX-512's 16 lanes in plain vectors.
DRIVEN = [
    *(f"sanitised {kernels.name}" for kernels in available_kernels()),
    "wide portable",
    "neon NEON",
]


def missing(what):
    """Skip the test, or fail it where the engine is required, as in CI."""
    if os.environ.get("ELNAS_REQUIRE_ENGINE") == "1":
        pytest.fail(what)
    pytest.skip(what)


@pytest.fixture(scope="session", autouse=True)
def built():
    if not available_kernels():
        missing("the native engine is not built: make engine")


def driven(name):
    build, instruction_set = name.split()
    if not (FOLDER / build).is_file():
        missing(f"the {build} driver is not built: make drivers")
    driver = Driver(build)
    yield driver.kernels[instruction_set]
    driver.close()


@pytest.fixture(
    scope="session",
    params=[*OWN, *(pytest.param(name, marks=pytest.mark.driver) for name in DRIVEN)],
)
def kernels(request):
    """Every instruction set that this CPU has, and every driver's."""
    if isinstance(request.param, str):
        yield from driven(request.param)
    else:
        yield request.param


@pytest.fixture(scope="session")
def sanitised():
    """This CPU's fastest instruction set, under AddressSanitizer and UBSan."""
    yield from driven(DRIVEN[0])
