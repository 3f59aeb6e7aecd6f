import numpy as np
import pytest
from scipy.special import softmax

from elnas.features.front import fit_front_end
from elnas.features.novelty import fit_novelty
from elnas.features.temperature import fit_inverse_temperature
from elnas.scene.sampling.samples import Windows, thin, unplaced
from tests.toys import toy_samples


@pytest.mark.parametrize("kind", ["bands", "pca", "mnf", "mixed"])
@pytest.mark.parametrize("radius", [0, 2])
def test_features_do_not_depend_on_the_light(kind, radius):
    windows = toy_samples(radius).train
    front = fit_front_end(windows, kind, 5)
    assert front(windows.values).reshape(-1, front.matrix.shape[1]).var(0).mean() == pytest.approx(
        1, abs=1e-3
    )
    assert np.allclose(front(0.6 * windows.values), front(windows.values), atol=1e-3)


def test_mnf_finds_the_smooth_direction_where_pca_finds_the_loud_one():
    rng = np.random.default_rng(0)
    smooth, loud = rng.normal(size=(200, 1, 1, 1)), rng.normal(size=(200, 3, 3, 1))
    values = smooth * [1, 1, 0, 0, 0] + loud * [0, 0, 9, 9, 9] + rng.normal(0, 0.1, (200, 3, 3, 5))
    windows = Windows(
        values.astype(np.float32), np.ones((200, 3, 3), bool), np.zeros(200, int), unplaced(200)
    )
    for kind, source in (("mnf", smooth[:, 0, 0, 0]), ("pca", loud[:, 1, 1, 0])):
        first = fit_front_end(windows, kind, 1, normalise=False)(windows.centres)[:, 0]
        assert abs(np.corrcoef(first, source)[0, 1]) > 0.98


def test_known_pixels_lie_below_the_novelty_threshold_and_others_above():
    samples = toy_samples(per_class=60)
    novelty = fit_novelty(samples)
    assert np.mean(novelty(samples.val.centres) > 1) < 0.05
    assert (novelty(samples.val.centres[:, ::-1]) > 1).all()


def test_the_temperature_that_made_the_labels_is_found():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (4000, 5))
    targets = rng.multinomial(1, softmax(0.4 * logits, axis=1)).argmax(1)
    assert fit_inverse_temperature(logits, targets)[0] == pytest.approx(0.4, abs=0.03)


def test_thinning_spares_small_classes():
    targets = np.repeat([0, 1, 2], [1000, 50, 3])
    assert np.bincount(targets[thin(targets, 83, np.random.default_rng(0))]).tolist() == [40, 40, 3]
