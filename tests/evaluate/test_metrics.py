from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

from elnas.evaluate.scores.comparison import holm, mcnemar, protocol_shift
from elnas.evaluate.scores.metrics import Reliability, calibration_error
from elnas.evaluate.scores.score import score_arrays
from elnas.scene.schema import ClassInfo


def score(truth, predicted):
    classes = [ClassInfo(id=key, name="", color=(0, 0, 0)) for key in np.unique(truth[truth >= 0])]
    return score_arrays([np.atleast_2d(truth)], [np.atleast_2d(predicted)], classes)


def squares(classes, per_class, sides):
    """Return labels of separate squares in a row, and the number of each pixel's square."""
    count = classes * per_class
    numbers = np.full((max(sides), count * (max(sides) + 1)), -1)
    for number, side in zip(range(count), cycle(sides)):
        left = number * (max(sides) + 1)
        numbers[:side, left : left + side] = number
    return np.where(numbers >= 0, numbers // per_class + 1, -1), numbers


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 1000))
def test_scores_agree_with_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), np.array([1, 10, 14, 300])
    truth = rng.choice(classes, 60)
    predicted = np.where(rng.random(60) < 0.6, truth, rng.choice([-1, 5, *classes], 60))
    found = score(truth, predicted)
    assert found.oa == pytest.approx(sk.accuracy_score(truth, predicted))
    assert found.aa == pytest.approx(sk.balanced_accuracy_score(truth, predicted))
    assert found.kappa == pytest.approx(sk.cohen_kappa_score(truth, predicted))
    assert found.macro_f1 == pytest.approx(
        sk.f1_score(truth, predicted, labels=np.unique(truth), average="macro")
    )
    expected = sk.confusion_matrix(truth, predicted, labels=np.unique(truth))
    assert np.array_equal(np.array(found.confusion)[:, :-1], expected)


def test_the_interval_is_as_wide_as_the_objects_are_few():
    labels, numbers = squares(2, 50, [7])
    found = score(labels, np.where(numbers % 2, labels, 3 - labels))
    assert found.objects == 100
    assert found.intervals["oa"] == pytest.approx(
        stats.binom.interval(0.95, 100, 0.5) / np.float64(100), abs=0.015
    )


@pytest.mark.parametrize("side", [3, 5, 20])
def test_eighteen_perfect_squares_do_not_prove_a_perfect_model(side):
    labels, _ = squares(3, 6, [side])
    found = score(labels, labels)
    assert (found.objects, [item.objects for item in found.per_class]) == (18, [6] * 3)
    for low, high in found.intervals.values():
        assert (0.65 < low < 0.92, high) == (True, 1)


def test_a_large_field_counts_once_for_each_block():
    labels = np.repeat([[1] * 96 + [2] * 96], 64, axis=0)
    assert score(labels, labels).objects == 12


@pytest.mark.parametrize(("classes", "per_class", "accuracy"), [(3, 6, 0.9), (8, 3, 0.7)])
def test_intervals_cover_the_true_accuracy(classes, per_class, accuracy):
    rng = np.random.default_rng(0)
    labels, numbers = squares(classes, per_class, [2, 3, 5])
    covered = []
    for _ in range(60):
        is_right = rng.random(numbers.max() + 1) < accuracy
        found = score(labels, np.where(is_right[numbers], labels, labels % classes + 1))
        covered.append(
            [found.intervals[key][0] <= accuracy <= found.intervals[key][1] for key in ("oa", "aa")]
        )
    assert np.mean(covered, axis=0).min() >= 0.88


def test_a_score_near_chance_says_so():
    labels, numbers = squares(3, 6, [4])
    assert score(labels, numbers % 3 + 1).near_chance
    assert score(labels, np.ones_like(labels)).near_chance
    assert not score(labels, np.where(numbers % 6, labels, 0)).near_chance


def test_calibration_error_on_worked_numbers():
    reliability = Reliability()
    reliability.add(np.array([0.9, 0.9, 0.9, 0.9, 0.5, np.nan]), np.arange(6) < 3)
    assert calibration_error(reliability.bins()) == pytest.approx(0.8 * 0.15 + 0.2 * 0.5)


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_mcnemar_agrees_with_statsmodels(first, second):
    expected = reference_mcnemar([[0, first], [second, 0]]).pvalue
    assert mcnemar(first, second) == pytest.approx(expected, rel=1e-6, abs=1e-200)


@pytest.mark.parametrize("p", [[0.2], [0.04, 0.001, 0.03, 0.6, 0.03], [0.5, 0.9, 0.0]])
def test_holm_agrees_with_statsmodels(p):
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_rank_shifts():
    shift = protocol_shift({"a": 0.7, "b": 0.6, "c": 0.5}, [0.8, 0.7, 0.9])
    assert [(row.rank, row.other_rank) for row in shift.maps] == [(1, 2), (2, 3), (3, 1)]
    assert (shift.largest_shift, shift.mean_drop, shift.spearman) == pytest.approx((2, 0.2, -0.5))


def test_intervals_cover_a_nearly_perfect_score_too():
    rng = np.random.default_rng(0)
    labels, _ = squares(8, 2, [10])
    covered = []
    for _ in range(40):
        wrong = rng.random(labels.shape) < 0.01
        low, high = score(labels, np.where(wrong, labels % 8 + 1, labels)).intervals["oa"]
        covered.append(low <= 0.99 <= high)
    assert np.mean(covered) >= 0.8
