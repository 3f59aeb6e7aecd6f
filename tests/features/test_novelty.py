"""Little of a training scene is unknown, and foreign materials still are."""

import numpy as np
import pytest
from scipy import ndimage

import elnas
from tests.toys import toy_scene

pytestmark = pytest.mark.trains

QUICK = {"model": "mkl", "max_per_class": 100}


def five_patches(labels, seed):
    rng = np.random.default_rng(seed)
    drawn = np.zeros_like(labels)
    for key in np.unique(labels[labels > 0]):
        inside = np.argwhere(ndimage.binary_erosion(labels == key, np.ones((3, 3))))
        for row, col in inside[rng.choice(len(inside), 5)]:
            drawn[row - 1 : row + 2, col - 1 : col + 2] = key
    return drawn


def is_unknown(model, cube, **options):
    return model.predict(cube, unknown=True, **options) == model.unknown_id


@pytest.mark.parametrize("seed", range(6))
def test_a_salami_slice_is_known_and_its_unlabelled_table_is_not(reference, seed):
    cube = elnas.open(reference / "scenes/salami/multispectral_day01.mat").read()
    strokes = elnas.open(reference / "tasks/salami_days/train_0.tif")[:, :, 0]
    is_slice = elnas.open(reference / "scenes/salami/annotation_day01.png").read().any(2)
    unknown = is_unknown(elnas.fit(cube, five_patches(strokes, seed), **QUICK), cube)
    assert unknown[is_slice].mean() <= 0.05
    assert unknown[~is_slice & cube.any(2)].mean() >= 0.85


def test_foreign_pieces_on_the_training_scene_stay_unknown(reference):
    cube = np.load(reference / "scenes/chicken/scene_0.npy")
    is_foreign = np.load(reference / "scenes/chicken/labels_0.npy") > 3
    drawn = elnas.open(reference / "tasks/chicken_drawn_0/train_0.tif")[:, :, 0]
    unknown = is_unknown(elnas.fit(cube, drawn * (drawn <= 3), **QUICK), cube)
    assert unknown.mean() <= 0.05
    assert unknown[is_foreign].mean() >= 0.85


def test_the_threshold_is_an_option():
    cube, labels = toy_scene()
    model = elnas.fit(cube, labels, **QUICK)
    novelty = model.predict(cube, novelty=True).novelty
    for threshold in (0.3, 2):
        assert np.array_equal(is_unknown(model, cube, max_novelty=threshold), novelty > threshold)
