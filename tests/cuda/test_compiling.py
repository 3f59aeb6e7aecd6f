"""The real NVRTC, which needs no GPU. scripts/check-installs.sh tries JetPack 6's too."""

import pytest

from elnas.errors import ElnasError
from elnas.runtime.backends.cuda.compiler import Compiler
from elnas.runtime.backends.cuda.program import converter_source
from tests.cuda.compile_for import local_bytes, source_of
from tests.cuda.models import indian_pines_file
from tests.native.conftest import missing
from tests.native.models import dilated_model, random_network, small_machine


@pytest.fixture(autouse=True)
def nvrtc():
    try:
        Compiler()
    except ElnasError as error:
        missing(str(error))


@pytest.mark.parametrize("architecture", ["sm_87", "sm_110"])
def test_the_default_model_and_the_converter_stay_in_registers(architecture):
    assert local_bytes(source_of(indian_pines_file()), architecture) == 0
    assert local_bytes(converter_source(), architecture) == 0


@pytest.mark.parametrize("width", [16, 64])
def test_dilated_layers_stay_in_registers(width):
    assert local_bytes(source_of(dilated_model(1, width).file), "sm_87") == 0


def test_other_models_compile_without_warnings():
    for file in (random_network(0).file, small_machine("polynomial", 0.5, 1)[2]):
        assert local_bytes(source_of(file), "sm_87") < 1024


def test_an_unknown_architecture_is_an_error():
    with pytest.raises(ElnasError, match="cannot compile for sm_1: "):
        Compiler().compile(converter_source(), "sm_1")
