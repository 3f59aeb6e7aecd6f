"""`train --from`: names, checks, and the score before and after."""

from pathlib import Path

import numpy as np
import pytest

from elnas.network.checkpoint import load_model
from tests.helpers import cli, ids_of, refused
from tests.toys import toy_scene

GENOTYPE = '{"format": "elnas-genotype", "version": 1, "radius": 1, "width": 16}'
QUICK = "--effort 0.1 --max-per-class 30"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The content of a model whose classes 1, 3 and 7 are crop, soil and weed."""
    folder = tmp_path_factory.mktemp("earlier")
    scene, labels, names, genotype = (folder / name for name in ("s.npy", "l.npy", "n.csv", "g"))
    np.save(scene, toy_scene()[0])
    np.save(labels, toy_scene()[1])
    names.write_text("id,name\n1,crop\n3,soil\n7,weed\n")
    genotype.write_text(GENOTYPE)
    options = ["--class-names", names, "--genotype", genotype, "-o", folder / "old.pt"]
    cli("train", scene, labels, *options, QUICK)
    return (folder / "old.pt").read_bytes()


@pytest.fixture
def flight(trained):
    """`old.pt`, and a flight with six patches of a new class 2; gives its true map."""
    Path("old.pt").write_bytes(trained)
    cube, truth = toy_scene(seed=1)
    cube[:8] = cube[:8, :1, ::-1] + (cube[:8] % 50)
    truth[:8] = 2
    few = np.zeros_like(truth)
    for left in range(1, 30, 5):
        few[2:4, left : left + 2] = 2
    np.save("flight.npy", cube)
    np.save("few.npy", few)
    return truth


def test_a_new_class_is_learned_and_scored_before_and_after(flight):
    found = cli("train flight.npy few.npy --from old.pt -o new.pt --effort 0.3 --json")
    for pixels in ("held_out", "trained_on"):
        assert found[pixels]["before"]["oa"] == 0
        assert found[pixels]["after"]["oa"] > 0.9
        assert found[pixels]["after"]["pixels"] == 24
    assert found["trained_on"]["after"]["leakage"]["verdict"] != "leak-free"
    cli("infer flight.npy --engine new.pt -o map.tif")
    assert np.mean(ids_of("map.tif") == flight) > 0.9
    assert load_model(Path("new.pt"))[1].provenance.adapted_from == "old.pt"
    assert not list(Path().glob(".new*"))


def test_the_printed_scores_say_which_pixels_they_are_on(flight):
    printed = cli("train flight.npy few.npy --from old.pt -o new.pt --folds 0", QUICK)
    assert "Before, trained on" in printed
    assert "After, trained on" in printed
    assert "No pixel was held out" in printed


def test_a_splits_test_pixels_are_the_held_out_ones(flight):
    np.save("split.npy", (np.load("few.npy") > 0) * np.where(np.arange(30) < 20, 1, 3))
    found = cli("train flight.npy few.npy --from old.pt -o new.pt --split split.npy --json", QUICK)
    assert found["trained_on"]["after"]["pixels"] == 16
    assert found["held_out"]["after"]["pixels"] == 8


def test_labels_with_other_ids_are_matched_by_name(flight):
    cube, truth = toy_scene(seed=1)
    np.save("flight.npy", cube)
    np.save("few.npy", np.select([truth == 7, truth == 1], [1, 2]))
    Path("names.csv").write_text("id,name\n1,Weed\n2,crop\n")
    cli("train flight.npy few.npy --class-names names.csv --from old.pt -o new.pt --folds 0", QUICK)
    names = {item.id: item.name for item in load_model(Path("new.pt"))[1].classes}
    assert names == {1: "crop", 3: "soil", 7: "weed"}
    cli("infer flight.npy --engine new.pt -o map.tif")
    assert np.mean(ids_of("map.tif") == truth) > 0.9


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda cube: cube / 10_000, "--scale"),
        (lambda cube: np.where(np.arange(12) == 4, np.nan, cube), "empty"),
        (lambda cube: cube[:, :, :9], "9"),
    ],
)
def test_a_scene_that_infer_refuses_is_not_adapted_to(flight, change, advice):
    np.save("flight.npy", change(np.load("flight.npy")))
    message = refused(f"train flight.npy few.npy --from old.pt -o new.pt {QUICK}")
    assert advice in message
    assert "--fill-bands" not in message


@pytest.mark.parametrize(
    "options",
    [
        "--preset paper --from old.pt",
        "--preset paper --genotype g.json",
        "--folds 2 --genotype g.json",
    ],
)
def test_an_option_that_train_would_ignore_is_refused(flight, options):
    Path("g.json").write_text(GENOTYPE)
    message = refused(f"train flight.npy few.npy -o new.pt {options}")
    assert f"{options.split()[0]} has no effect" in message


def test_overwriting_a_model_removes_its_exports(flight):
    command = f"train flight.npy few.npy --from old.pt -o new.pt --folds 0 {QUICK}"
    cli(command)
    cli("export new.pt --fp16")
    cli(command, "--seed 1 --overwrite")
    assert not list(Path().glob("new*.onnx"))


def test_what_it_does_to_the_old_data_is_shown(flight):
    cube, truth = toy_scene(seed=1)
    np.save("flight.npy", cube)
    np.save("few.npy", np.where(truth == 7, 3, truth))  # the new labels call the weed soil
    command = "train flight.npy few.npy --from old.pt -o new.pt --effort 0.5 --folds 0 --overwrite"
    old = cli(command, "--json")["old_data"]
    soil = next(row for row in old["shares"] if row["name"] == "soil")
    assert soil["before"] == pytest.approx(1 / 3, abs=0.08)
    assert soil["after"] - soil["before"] == pytest.approx(old["changed"])
    assert f"{old['changed']:.0%} get another class" in cli(command)
