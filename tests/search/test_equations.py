"""Worked by hand. The order of operations is none, skip, ir3, ir5, spectral, spatial, se."""

import math

import pytest
import torch

from elnas.search import equations

# Softmax weights of 0.1, 0.4, 0.1, 0.1, 0.1, 0.1, 0.1; of 1/7 each; of 0.05, 0.1, 0.65, 0.05, ...
ALPHA = torch.tensor([[1, 4, 1, 1, 1, 1, 1], [1] * 7, [1, 2, 13, 1, 1, 1, 1]]).log()


def test_7_importance_is_the_weight_off_the_skip():
    assert equations.edge_importance(ALPHA).tolist() == pytest.approx([0.6, 6 / 7, 0.9])


def test_8_certainty_is_one_less_the_entropy():
    entropy = -(13 / 18 * math.log(13 / 18) + 5 / 18 * math.log(1 / 18))
    expected = [0, 0, 1 - entropy / math.log(6)]
    assert equations.selection_certainty(ALPHA).tolist() == pytest.approx(expected, abs=1e-6)


def test_8_counts_only_the_operations_that_an_edge_may_take():
    alpha = torch.tensor([1, 9, 0, 0, 1, 0, 1.0]).log()
    assert equations.selection_certainty(alpha).item() == pytest.approx(0, abs=1e-6)


def test_9_scores_are_products_of_scaled_criteria():
    assert equations.min_max(torch.tensor([0.6, 0.8, 0.9])).tolist() == pytest.approx([0, 2 / 3, 1])
    assert equations.edge_scores(ALPHA).tolist() == pytest.approx([0, 0, 1], abs=1e-5)
    assert equations.edge_scores(ALPHA[:1]).tolist() == [1]
    assert equations.edge_scores(ALPHA[[2, 2]]).tolist() == [1, 1]


def test_10_scales_the_skip_alone():
    assert equations.regularise_skip(torch.full((7,), 2.0), 0.25).tolist() == [
        2,
        0.5,
        2,
        2,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize(("skips", "delta"), [(0, 0.6916), (1, 0.8058), (2, 0.7593), (5, 0.1777)])
def test_11_is_a_bell_over_the_skip_count(skips, delta):
    assert equations.skip_factor(skips) == pytest.approx(delta, abs=1e-4)


def test_13_is_the_absolute_gap():
    assert equations.generalisation_loss(torch.tensor(0.2), torch.tensor(0.5)) == pytest.approx(0.3)


def test_14_is_the_log_of_the_summed_exponentials():
    assert equations.beta_decay(ALPHA) == pytest.approx(math.log(10 * 7 * 20) / 3)


def test_15_weights_the_terms_and_rests_at_their_inverse():
    terms = torch.tensor([0.5, 4.0])
    assert equations.search_loss(torch.tensor(1.0), terms, torch.zeros(2)) == pytest.approx(5.5)
    log_variances = terms.log().requires_grad_()
    (loss := equations.search_loss(torch.tensor(1.0), terms, log_variances)).backward()
    assert loss.item() == pytest.approx(3 + math.log(2))
    assert log_variances.grad.tolist() == pytest.approx([0, 0], abs=1e-6)


def test_the_expected_cost_sums_prices_under_the_weights():
    prices = torch.tensor([0, 0, 4, 6, 1, 1, 2.0])
    assert equations.expected_cost(ALPHA[:2], prices) == pytest.approx(1.4 + 2)
