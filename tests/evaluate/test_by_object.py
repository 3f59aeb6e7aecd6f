"""The score by object."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import elnas
from tests.helpers import cli, refused, write_tiff

KEYS = ("pieces", "found", "confused", "missed", "false")


def test_a_worked_example():
    labels = np.zeros((8, 20), np.uint8)
    for left, key in ((1, 1), (6, 1), (11, 2), (16, 2)):
        labels[1:4, left : left + 3] = key
    ids = labels.copy()
    ids[1, 1] = 2  # outvoted
    ids[1:4, 6:8] = 2  # confused
    ids[1:3, 11:14] = 0  # missed
    ids[6, 2] = ids[5:7, 9:11] = 1  # false
    write_tiff("labels.tif", labels)
    write_tiff("map.tif", ids)
    found = cli("evaluate map.tif labels.tif --background 0 --json")["by_object"]
    assert [found[key] for key in KEYS] == [4, 2, 1, 1, 2]
    assert [[row[key] for key in KEYS] for row in found["per_class"]] == [
        [2, 1, 1, 0, 2],
        [2, 1, 0, 1, 0],
    ]
    assert elnas.score(ids, labels, background=0, min_pixels=2).by_object.false == 1
    assert cli("evaluate map.tif labels.tif --json")["by_object"] is None
    assert "--background" in refused("evaluate map.tif labels.tif --min-pixels 2")


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), first_tested=st.integers(0, 8))
def test_the_counts_equal_those_of_a_loop_over_scipys_objects(seed, first_tested):
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, 0, 1, 2], (7, 6)).repeat(2, 0).repeat(2, 1)
    ids = np.where(rng.random(labels.shape) < 0.4, rng.choice([0, 0, 1, 2], labels.shape), labels)
    tested = np.zeros(labels.shape, bool)
    tested[first_tested:] = True

    objects, count = ndimage.label((ids > 0) & tested)
    voted = np.zeros_like(ids)
    expected = dict.fromkeys(KEYS, 0)
    for mask in (objects == key for key in range(1, count + 1)):
        voted[mask] = np.bincount(ids[mask]).argmax()
        expected["false"] += not labels[mask].any()
    for key in (1, 2):
        pieces = ndimage.label(labels == key)[0]
        for number in np.unique(pieces[tested & (pieces > 0)]):
            votes = voted[(pieces == number) & tested]
            expected["pieces"] += 1
            if (votes > 0).mean() < 0.5:
                expected["missed"] += 1
            else:
                is_right = np.bincount(votes[votes > 0]).argmax() == key
                expected["found" if is_right else "confused"] += 1
    score = elnas.score(ids, labels, split=np.where(tested, 3, 1), background=0)
    assert score.by_object.model_dump(exclude={"per_class"}) == expected
