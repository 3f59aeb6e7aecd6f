import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

from elnas.evaluate.compare import holm, mcnemar, protocol_shift
from elnas.evaluate.metrics import Pixels, calibration_error, confusion, headline, reliability


def pixels(truth, predicted, confidence=None, block=None):
    zeros = np.zeros(len(truth), int)
    given = [np.asarray(zeros if part is None else part) for part in (confidence, block)]
    return Pixels(np.asarray(truth), np.asarray(predicted), *given, zeros)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 1000))
def test_scores_agree_with_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), np.array([1, 10, 14, 300])
    truth = rng.choice(classes, 60)
    predicted = np.where(rng.random(60) < 0.6, truth, rng.choice([-1, 5, *classes], 60))
    found = headline(pixels(truth, predicted))
    assert found.oa == pytest.approx(sk.accuracy_score(truth, predicted))
    assert found.aa == pytest.approx(sk.balanced_accuracy_score(truth, predicted))
    assert found.kappa == pytest.approx(sk.cohen_kappa_score(truth, predicted))
    assert found.macro_f1 == pytest.approx(
        sk.f1_score(truth, predicted, labels=np.unique(truth), average="macro")
    )
    expected = sk.confusion_matrix(truth, predicted, labels=classes)
    assert np.array_equal(confusion(pixels(truth, predicted), classes)[:, :-1], expected)


def test_the_interval_is_as_wide_as_the_blocks_are_few():
    block = np.repeat(np.arange(100), 50)
    low, high = headline(pixels(np.ones(5000, int), block % 2, block=block)).intervals["oa"]
    assert (low, high) == pytest.approx(
        stats.binom.interval(0.95, 100, 0.5) / np.float64(100), abs=0.015
    )


def test_calibration_error_on_worked_numbers():
    bins = reliability(pixels([1] * 5, [1, 1, 1, 2, 2], [0.9, 0.9, 0.9, 0.9, 0.5]))
    assert calibration_error(bins) == pytest.approx(0.8 * 0.15 + 0.2 * 0.5)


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
