"""A few pixels that happen to be free of overlap get no score, and rank no maps."""

import numpy as np
import pytest

from tests.helpers import cli, refused

LABELS = np.repeat(np.arange(1, 9, dtype=np.uint8), 20)[None].repeat(40, 0)


def write_files(free_rows, free_cols):
    """Training pixels lie all over, but for a corner."""
    roles = np.full(LABELS.shape, 3, np.uint8)
    roles[::3, ::3] = 1
    roles[:free_rows, :free_cols] = 3
    for name, values in {"labels": LABELS, "a": LABELS, "b": LABELS, "split": roles}.items():
        np.save(name, values)
    return "labels.npy --split split.npy --radius 1"


@pytest.mark.parametrize(("rows", "cols"), [(5, 25), (30, 70)], ids=["few pixels", "few classes"])
def test_a_figure_on_too_little_is_withheld(rows, cols):
    options = write_files(rows, cols)
    assert cli("evaluate a.npy --json", options)["leak_free"] is None
    assert "of the 8 classes" in refused(f"compare a.npy b.npy --labels {options}")
    assert cli("compare a.npy b.npy --all-pixels --json --labels", options)["pixels"] > 5000


def test_a_figure_on_enough_has_its_interval():
    options = write_files(10, 160)
    assert "free of overlap: Macro-F1 100.00 (95%: " in cli("evaluate a.npy", options)
    assert cli("compare a.npy b.npy --json --labels", options)["pixels"] == 1600
