"""Scenes that show the same ground, and scenes that only look as if they did."""

import numpy as np
import pytest
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.warp import transform
from scipy.spatial.distance import cdist

from elnas.evaluate.leakage.overlaps import SceneLabels, find_overlaps
from elnas.evaluate.splits import TEST, TRAIN, SplitOptions
from elnas.evaluate.splits.folds import make_folds
from elnas.evaluate.splits.protocols import make_splits
from elnas.scene.base import Grid
from elnas.scene.labels.reading import Labels
from elnas.scene.options import ReadOptions
from tests.helpers import UTM
from tests.toys import toy_scene

ZONE_33 = CRS.from_string(UTM["crs"])


def scene_of(cube, labels=None, crs=None, place=None):
    ids = np.ones(cube.shape[:2], np.int32) if labels is None else labels.astype(np.int32)
    return SceneLabels(cube, ReadOptions(), Labels(ids, Grid(*ids.shape, crs, place)))


def tile(seed, left):
    return scene_of(*toy_scene(seed=seed), ZONE_33, UTM["transform"] * Affine.translation(left, 0))


def reached(first, second, radius):
    """Return the second scene's pixels whose windows overlap one of the first."""
    masks = [first.labels.ids >= 0, np.zeros(second.labels.ids.shape, bool)]
    return find_overlaps([first, second], radius).near(masks)[1]


@pytest.mark.parametrize(("gap", "columns"), [(0, 4), (3, 1), (4, 0)])
def test_a_tile_reaches_two_radii_into_its_neighbour(gap, columns):
    assert reached(tile(0, 0), tile(1, 30 + gap), 2).sum(1).tolist() == [columns] * 24


def test_a_neighbour_in_another_crs_is_found():
    zone_32 = CRS.from_epsg(32632)
    corners = UTM["transform"] * (np.array([30, 31, 30]), np.array([0, 0, 1]))
    x, y = transform(ZONE_33, zone_32, *corners)
    place = Affine(x[1] - x[0], x[2] - x[0], x[0], y[1] - y[0], y[2] - y[0], y[0])
    neighbour = scene_of(*toy_scene(seed=1), zone_32, place)
    assert reached(tile(0, 0), neighbour, 2).sum(1).tolist() == [4] * 24


@pytest.mark.parametrize("bands", [3, 12, 100])
@pytest.mark.parametrize("turn", [0, 1, 2])
def test_crops_that_share_a_row_are_found_however_they_are_stored(bands, turn):
    cube = toy_scene(rows=41, bands=bands)[0]
    lower = np.rot90(cube[20:], turn).astype(np.float32)
    rows = np.rot90(reached(scene_of(cube[:21]), scene_of(lower), 1), -turn).any(1)
    assert np.flatnonzero(rows).tolist() == [0, 1]
    assert not reached(scene_of(cube[:20]), scene_of(lower), 1).any()


@pytest.mark.parametrize("kind", ["fill", "saturated", "8-bit", "noise-free"])
def test_equal_values_that_are_no_measurement_raise_no_alarm(kind):
    def cube(seed):
        rng = np.random.default_rng(seed)
        if kind == "8-bit":
            return rng.normal(100, 1.5, (200, 200, 3)).astype(np.uint8)
        values = toy_scene(bands=60, seed=seed)[0]
        if kind == "fill":
            values[:5] = 0
            values[-1] = np.arange(60)
        elif kind == "saturated":
            values[:12, :, 1:] = 4095
        else:
            values[:] = toy_scene(bands=60)[0][0]
        return values

    assert not find_overlaps([scene_of(cube(1)), scene_of(cube(2))], 2).links


@pytest.mark.parametrize("step", [30, 20, 0])
def test_folds_and_splits_keep_tiles_apart_that_touch_overlap_or_coincide(step):
    tiles = [tile(number, number * step) for number in range(3)]
    maps = [item.labels.ids for item in tiles]
    shared = find_overlaps(tiles, 2)
    made = [*make_folds(maps, 2, shared=shared), make_splits(maps, SplitOptions(radius=2), shared)]
    assert len(made) == 4
    for fold in made:
        trained, tested = (
            np.vstack(
                [np.argwhere(s.roles == role) + np.array([0, i * step]) for i, s in enumerate(fold)]
            )
            for role in (TRAIN, TEST)
        )
        assert cdist(trained, tested, "chebyshev").min() > 4
        assert min(len(trained), len(tested)) > 100
