"""Folds for cross-validation, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from elnas.evaluate.splits import TEST, TRAIN, SplitOptions, folds, protocols
from elnas.evaluate.splits.folds import make_folds
from elnas.evaluate.splits.protocols import make_splits
from elnas.scene.labels.reading import read_labels
from tests.evaluate.test_splits import counts, random_fields


def least_distance(roles):
    trained, tested = (np.argwhere(roles == role) for role in (TRAIN, TEST))
    return cdist(trained, tested, "chebyshev").min(initial=99)


def check_folds(maps, made, radius):
    """Assert what folds promise, and return how often each labelled pixel is tested."""
    labels = np.concatenate([ids.ravel() for ids in maps])
    times_tested = np.zeros(len(labels), int)
    for fold in made:
        assert min(least_distance(split.roles) for split in fold) > 2 * radius
        roles = np.concatenate([split.roles.ravel() for split in fold])
        assert set(labels[roles == TRAIN]) == set(labels[labels >= 0])
        assert not roles[labels < 0].any()
        times_tested += roles == TEST
    assert times_tested.max() <= 1
    return times_tested[labels >= 0]


def fold_sizes(made, ids, key):
    return sorted(int(np.sum(split.roles[ids == key] == TEST)) for (split,) in made)


def survey_points():
    """40 points of land all over a scene, and 40 of water: 36 in a lake and 4 in a pond."""
    ids = np.full((120, 120), -1, np.int32)
    ids[4::15, 70::10] = 1
    ids[10:46:6, 10:46:6] = 2
    ids[100:110:6, 10:20:6] = 2
    return ids


@settings(max_examples=15)
@given(
    seed=st.integers(0, 10_000),
    radius=st.integers(0, 4),
    count=st.integers(2, 5),
    scenes=st.integers(1, 2),
    unit=st.sampled_from(["auto", "object", "chunk"]),
)
def test_folds_hold_against_brute_force(seed, radius, count, scenes, unit):
    maps = [random_fields(seed + number) for number in range(scenes)]
    made = make_folds(maps, radius, count, seed, unit)
    assert len(made) <= count
    check_folds(maps, made, radius)


def test_survey_points_are_shared_out_evenly():
    ids = survey_points()
    made = make_folds([ids], radius=4)
    assert check_folds([ids], made, 4).all()
    for key in (1, 2):
        assert 10 <= min(sizes := fold_sizes(made, ids, key)) <= max(sizes) <= 18


def test_a_disjoint_split_does_not_starve_a_class_of_survey_points():
    ids = survey_points()
    for seed in range(3):
        (split,) = make_splits([ids], SplitOptions(seed=seed))
        train, _, test = counts(ids, split.roles)[1]
        assert (train >= 6, test > 0) == (True, True)


def test_the_largest_unit_is_held_out():
    stripes = np.repeat([[1] * 20 + [2] * 20], 60, axis=0)
    fields = np.where(np.arange(60)[:, None] % 20 < 5, stripes, -1)
    for maps, folds_made, held_out in (
        ([stripes] * 4, 3, "whole scenes"),
        ([stripes] * 2, 2, "whole scenes"),
        ([fields], 3, "whole fields or objects"),
        ([stripes], 3, "far ends of fields that also train"),
    ):
        made = make_folds(maps, radius=2)
        assert (len(made), made[0][0].held_out) == (folds_made, held_out)
        assert check_folds(maps, made, 2).all()


def test_a_class_of_one_small_patch_always_trains_and_is_never_tested():
    ids = survey_points()
    ids[70:73, 30:33] = 3
    made = make_folds([ids], radius=4)
    assert fold_sizes(made, ids, 3) == [0, 0, 0]
    assert check_folds([ids], made, 4).sum() == 80


def test_labels_that_cannot_be_kept_apart_give_no_folds():
    assert make_folds([np.array([[1, 1, 2, 2]])], radius=4) == []


def test_a_seed_repeats_its_folds_and_another_gives_others(reference):
    ids = read_labels(reference / "scenes/potsdam/potsdam_labels.tif").ids
    first, again, other = (make_folds([ids], 4, seed=seed) for seed in (0, 0, 1))
    hashes = [{split.hash for (split,) in made} for made in (first, again, other)]
    assert (hashes[0] == hashes[1], hashes[0] & hashes[2]) == (True, set())
    assert check_folds([ids], first, 4).mean() > 0.95
    assert len({make_splits([ids], SplitOptions(seed=seed))[0].hash for seed in range(3)}) == 3


@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_grid_keeps_the_same_promises(monkeypatch, seed):
    for module in (folds, protocols):
        monkeypatch.setattr(module, "MAX_CELLS", 250)
    ids = random_fields(seed)
    ids[0, :2] = 8, 9  # two classes in one cell
    assert check_folds([ids], make_folds([ids], 2, seed=seed), 2).any()
    assert check_folds([ids], [make_splits([ids], SplitOptions(radius=2, seed=seed))], 2).any()
