"""Distances, objects and work in strips, against SciPy and against whole maps."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from elnas.evaluate.edges import edge_mask
from elnas.evaluate.geometry import any_within, distance_to, number_objects
from elnas.scene.labels.raster import stripwise
from tests.evaluate.test_splits import random_fields
from tests.helpers import cli

SHAPES = st.tuples(st.integers(1, 40), st.sampled_from([1, 2, 17, 254, 255, 300]))


@given(shape=SHAPES, seed=st.integers(0, 1000))
def test_distances_agree_with_scipy(shape, seed):
    rng = np.random.default_rng(seed)
    mask = np.zeros(shape, bool)
    mask.flat[rng.integers(mask.size, size=rng.integers(1, 5))] = True
    assert np.array_equal(distance_to(mask), ndimage.distance_transform_cdt(~mask, "chessboard"))
    places = rng.integers(-8, 50, (30, 2))
    nearest = cdist(places, np.argwhere(mask), "chebyshev").min(1)
    assert np.array_equal(any_within(mask, places, 6), nearest <= 6)


@given(shape=SHAPES, seed=st.integers(0, 1000))
def test_objects_agree_with_scipy(shape, seed):
    ids = np.random.default_rng(seed).integers(0, 4, shape)
    expected = sum(4 * ndimage.label(ids == key, np.ones((3, 3)))[0] for key in range(4)) + ids
    found = number_objects(ids)
    pairs = set(zip(found.ravel(), expected.ravel(), strict=True))
    assert len(pairs) == found.max() + 1 == len(np.unique(expected))


def test_an_edge_lies_between_two_classes_and_not_beside_nodata():
    assert edge_mask(np.array([[0, 1, 1, 2, 2, 2]]), nodata=0).tolist() == [[0, 0, 1, 1, 0, 0]]


def test_results_do_not_depend_on_the_height_of_the_strips(monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.vstack([random_fields(seed) for seed in range(3)]).clip(0)
    np.save("labels.npy", labels)
    np.save("confidence.npy", rng.integers(0, 5, labels.shape) / 4)
    for name in "ab":
        np.save(name, np.where(rng.random(labels.shape) < 0.8, labels, labels[::-1]))

    def results():
        split = cli("split labels.npy -o s.tif --protocol random --train 1% --overwrite --json")
        given = "--split s.tif --radius 2 --json"
        score = cli("evaluate a.npy labels.npy --confidence confidence.npy", given)
        compared = cli("compare a.npy b.npy --labels labels.npy", given)
        return (
            split,
            cli("audit s.tif --labels labels.npy --radius 2 --json"),
            [score[key] for key in ("confusion", "leakage", "reliability")],
            (compared["pixels"], compared["pairs"][0]["p"], compared["shared"]["missed_by"]),
        )

    whole = results()
    monkeypatch.setattr(stripwise, "STRIP_PIXELS", 1)
    assert results() == whole
