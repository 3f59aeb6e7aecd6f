"""Shapes, the store and subsampled reads, against Shapely and brute force."""

from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from elnas.labelling import shapes
from elnas.labelling.store import CELL, Change, LabelStore, Patch, SceneLabels
from elnas.scene.opening import open_scene
from elnas.scene.subsampling import read_cutout
from tests.helpers import WRITERS, coded_cube, write_as

SHAPE = (45, 70)
CENTRES = shapely.points(np.indices(SHAPE)[::-1].transpose(1, 2, 0) + 0.5)
POINTS = st.tuples(st.floats(-20, 90), st.floats(-20, 65))


def on_scene(selection):
    top, left, mask = selection
    whole = np.zeros(SHAPE, bool)
    whole[top : top + mask.shape[0], left : left + mask.shape[1]] = mask
    return whole


@given(st.lists(POINTS, min_size=1, max_size=5), st.sampled_from([1, 3, 9, 27]))
def test_a_brush_covers_the_pixels_within_its_radius_of_the_path(points, size):
    path = np.floor([points[0], *points]) + 0.5
    distances = shapely.distance(CENTRES, shapely.linestrings(path))
    is_clear = np.abs(distances - size / 2) > 1e-6
    covered = on_scene(shapes.brush(points, size, SHAPE))
    assert np.array_equal(covered[is_clear], (distances < size / 2)[is_clear])


@given(st.lists(POINTS, min_size=3, max_size=3))
def test_a_polygon_covers_the_pixels_whose_centres_it_holds(points):
    outline = shapely.Polygon(points)
    is_clear = shapely.distance(CENTRES, outline.exterior) > 1e-6
    covered = on_scene(shapes.polygon(points, SHAPE))
    assert np.array_equal(covered[is_clear], shapely.contains(outline, CENTRES)[is_clear])


@given(st.integers(0, 1000))
def test_undo_and_redo_retrace_every_state_and_keep_the_index_right(seed):
    rng = np.random.default_rng(seed)
    labels = SceneLabels(SHAPE)
    store = LabelStore([labels], {}, None)
    states = [np.zeros(SHAPE, int)]
    for _ in range(5):
        states.append(states[-1].copy())
        patches = []
        for top, left, key in rng.integers((25, 40, 4), size=(2, 3)):
            mask = rng.random((20, 30)) < 0.5
            states[-1][top : top + 20, left : left + 30][mask] = key
            patches.append(Patch.of(0, top, left, mask, key))
        store.apply(Change("stroke", patches))
    for step, state in [(store.undo, s) for s in states[-2::-1]] + [(store.redo, states[1])]:
        step()
        assert np.array_equal(labels.ids, state)
        assert store.counts() == Counter(state[state > 0].tolist())
        for key in range(1, 4):
            rows, cols = np.nonzero(state == key)
            assert labels.cells[key] == Counter((rows // CELL * 3 + cols // CELL).tolist())


def test_a_single_pixel_stays_visible_when_zoomed_out():
    labels = SceneLabels(SHAPE)
    labels.write(43, 69, np.array([[7]]))
    reduced = labels.reduced((slice(8, 45, 8), slice(16, 70, 8)))
    assert reduced.shape == (5, 7)
    assert np.argwhere(reduced).tolist() == [[4, 6]]


@pytest.mark.parametrize("name", WRITERS)
def test_a_cutout_is_a_slice_of_the_cube_in_every_format(name, monkeypatch):
    monkeypatch.setattr("elnas.scene.subsampling.CHUNK_BYTES", 3000)
    cube = coded_cube(31, 33)
    with open_scene(write_as(name, cube), grid=(31, 33)) as scene:
        for step in (1, 3, 20):
            cutout = slice(2, 30, step), slice(5, 33, step)
            assert np.array_equal(read_cutout(scene, cutout), cube[cutout])
            assert np.array_equal(read_cutout(scene, cutout, [3, 0]), cube[cutout][:, :, [3, 0]])
