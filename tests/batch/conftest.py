from pathlib import Path

import pytest

from tests.batch.tiles import cut, mixed_scene
from tests.helpers import UTM, write_tiff
from tests.toys import toy_model


@pytest.fixture
def scene():
    """`whole.tif`, its six `tiles` and `model.onnx` of radius 2; gives the cube and the labels."""
    cube, labels = mixed_scene()
    toy_model(Path("model.onnx"))
    write_tiff("whole.tif", cube, **UTM)
    cut(cube)
    return cube, labels
