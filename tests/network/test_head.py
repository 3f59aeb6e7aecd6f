import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from elnas.features.window import Window
from elnas.network.head import pool_centres, window_shares


@given(seed=st.integers(0, 1000), radius=st.integers(0, 3), edge_stop=st.floats(0, 1))
def test_a_neighbour_weighs_as_its_path_along_the_row_and_down_the_column(seed, radius, edge_stop):
    rng = np.random.default_rng(seed)
    guide = rng.normal(size=(7, 7, 2))
    votes = rng.random((7, 7, 3))
    weights = np.zeros((7, 7))
    for row, col in np.ndindex(7, 7):
        if max(abs(row - 3), abs(col - 3)) <= radius:
            steps = (guide[row, col] - guide[row, 3], guide[row, 3] - guide[3, 3])
            distance = abs(row - 3) + abs(col - 3)
            weights[row, col] = np.exp(-0.4 * distance - edge_stop * np.square(steps).sum())
    window = Window(radius, 0.4, edge_stop)
    guide, votes = (torch.tensor(array[None]).float() for array in (guide, votes))
    expected = np.tensordot(weights, votes[0], 2)
    assert pool_centres(votes, guide, window)[0].numpy() == pytest.approx(expected, rel=1e-4)
    shares = window_shares(guide, window).reshape(7, 7).numpy()
    assert shares == pytest.approx(weights / weights.sum(), abs=1e-5)
