"""`evaluate`, `compare` and `audit` on maps that another tool made."""

import numpy as np
import pytest

from tests.helpers import cli, refused


@pytest.fixture
def truth(toy):
    """Row 0 trains and the others are tested, so row d lies d from training."""
    roles = np.full(toy[1].shape, 3)
    roles[0] = 1
    np.save("split.npy", roles)
    np.save("perfect.npy", toy[1])
    return toy[1]


def score(name, options=""):
    return cli(f"evaluate {name} labels.npy --split split.npy --json {options}")


def test_only_admissible_pixels_are_called_leak_free(truth):
    assert score("perfect.npy")["leakage"]["verdict"] == "unverified"
    assert score("perfect.npy", "--radius 0")["leakage"]["verdict"] == "leak-free"
    found = score("perfect.npy", "--radius 2")
    assert (found["leakage"]["verdict"], found["leakage"]["overlap_share"]) == ("leaks", 4 / 23)
    assert (found["pixels"], found["leak_free"]["pixels"]) == (23 * 30, 19 * 30)
    assert "17.4% of the test windows" in cli(
        "evaluate perfect.npy labels.npy --split split.npy --radius 2"
    )


def test_a_map_from_another_split_is_unverified(truth):
    cli("infer scene.npy --engine model.onnx -o ours.tif")
    found = score("ours.tif")["leakage"]
    assert (found["verdict"], found["radius"]) == ("unverified", 2)


def test_a_blank_border_counts_as_errors(truth):
    np.save("map.npy", np.pad(truth[:, 2:], ((0, 0), (2, 0))))
    assert [score("map.npy")[key] for key in ("oa", "coverage")] == pytest.approx([28 / 30] * 2)


@pytest.mark.parametrize("option", ["--id-offset 1", "--ranked-ids"])
def test_shifted_ids_are_pointed_out_and_mended(truth, caplog, option):
    np.save("map.npy", truth - 1 if "offset" in option else np.searchsorted([1, 3, 7], truth))
    assert score("map.npy")["oa"] == 0
    assert f"with {option}," in caplog.text
    assert score("map.npy", option)["oa"] == 1


def test_a_class_without_test_pixels_is_unscored(truth):
    roles = np.load("split.npy")
    np.save("split.npy", np.where(truth == 7, 1, roles))
    found = score("perfect.npy")
    assert (found["macro_f1"], found["per_class"][2]["f1"]) == (1, None)


def test_the_background_is_scored_apart(truth):
    np.save("labels.npy", belt := np.where(truth == 1, 0, truth))
    np.save("map.npy", np.where(np.arange(30) == 0, 3, belt))
    found = score("map.npy", "--background 0")["background"]
    assert (found["foreground_oa"], found["false_positive_rate"]) == (1, 0.1)


def test_maps_are_compared_on_one_common_subset(truth):
    for name, columns in (("a", [0, 1, 2]), ("b", [2, 3])):
        np.save(f"{name}.npy", np.where(np.isin(np.arange(30), columns), 7, truth))
    common = "compare a.npy b.npy --labels labels.npy --split split.npy"
    found = cli(
        common, "--radius 2 --versus perfect.npy --versus b.npy --versus-split split.npy --json"
    )
    (pair,) = found["pairs"]
    assert (found["pixels"], pair["only_first_right"], pair["only_second_right"]) == (570, 19, 38)
    assert (pair["odds_ratio"], pair["error_overlap"]) == (0.5, 0.25)
    assert found["shared"]["confusions"] == [{"truth": 1, "predicted": 7, "share": 1}]
    assert found["versus"]["spearman"] == pytest.approx(-1)
    assert "--all-pixels" in refused(f"{common} --radius 12")
    assert "a / b" in cli(common)


def test_the_probe_sees_a_drift_that_a_random_split_hides(toy, truth):
    drift = (
        np.arange(24)[:, None, None]
        * np.random.default_rng(0).uniform(-600, 600, (30, 12))[np.arange(30) // 10]
    )
    np.save("scene.npy", toy[0] + drift)
    roles = np.load("split.npy")
    roles[:5] = 1
    np.save("split.npy", roles)
    probe = cli("audit split.npy --labels labels.npy --scene scene.npy --radius 1 --json")["probe"]
    assert probe["random_twin"] >= probe["removed"] - 0.05
    assert probe["random_twin"] > 0.95
    assert probe["admissible"] <= probe["test"] <= probe["random_twin"]
