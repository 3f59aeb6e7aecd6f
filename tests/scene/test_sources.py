"""Arrays and open scenes stand wherever a path does."""

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.scene.formats.arrays import OpenHints
from elnas.scene.opening import input_files, open_raster, open_scene, source_name

CUBE = np.arange(4 * 5 * 4, dtype=np.uint16).reshape(4, 5, 4)


def test_an_array_has_its_bands_last_unless_only_first_fits():
    with open_scene(CUBE, bands=4) as scene:
        np.testing.assert_array_equal(scene.read(), CUBE)
    with open_scene(CUBE, grid=(5, 4)) as scene:
        np.testing.assert_array_equal(scene.read(), CUBE.transpose(1, 2, 0))
    assert (source_name(CUBE), input_files(CUBE)) == ("array", [])


def test_masked_values_are_missing():
    with open_raster(np.ma.masked_equal([[1, 2], [9, 3]], 9), OpenHints("map")) as scene:
        np.testing.assert_array_equal(scene.read()[:, :, 0], [[1, 2], [np.nan, 3]])


def test_an_open_scene_is_borrowed(tmp_path):
    np.save(path := tmp_path / "cube.npy", CUBE)
    with open_scene(str(path)) as scene:
        open_scene(scene).close()
        np.testing.assert_array_equal(scene.read(), CUBE)
        assert (source_name(scene), input_files(scene)) == ("cube.npy", [path])


def test_other_types_are_refused():
    with pytest.raises(ElnasError, match="got int"):
        open_scene(3)
